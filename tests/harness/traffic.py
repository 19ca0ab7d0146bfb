"""Load for the fault tests and the soaks (see tests/fixtures/faults/README.md)."""

import json
import sys

from .paths import CHECKOUT, FIXTURES
from .peer import Peer
from .process import wait_until

HEALTHY_CALLERS = 5
# A request starts its deadline as it leaves the socket, just before the kernel stamps its arrival.
TRANSIT_MS = 1


class Traffic:
    """One process that calls a healthy peer and a silent one until the sandbox closes."""

    def __init__(self, sandbox, deadline_ms=300, gap_ms=10):
        self.deadline_ms, self.deadline = deadline_ms, f"{deadline_ms}ms"
        self.late_replies_ms = []
        self.echo, self.silent = Peer(sandbox, "witness"), Peer(sandbox, "silent")
        self.process = sandbox.spawn(
            sys.executable, "-IS", CHECKOUT / "tests/fixtures/faults/traffic.py", self.echo.port,
            self.silent.port, deadline_ms / 1000, gap_ms / 1000)

    def rules(self):
        """Every kind of deadline and guard. A guard that miscounts soon refuses a healthy call."""
        deadlines = dict.fromkeys(["connect", "response", "total", "read", "ack", "write"],
                                  self.deadline)
        return [
            {"name": "healthy", "match": {"exe": "python*", "to": self.echo}, **deadlines,
             "breaker": "on", "max_connections": HEALTHY_CALLERS + 1,
             "max_in_flight": HEALTHY_CALLERS + 1, "connect_rate": "1000/s",
             "request_rate": "5000/s"},
            {"name": "silent", "match": {"to": self.silent}, "response": self.deadline,
             "breaker": {"consecutive_failures": 6, "open_for": "100ms"}},
        ]

    def tally(self):
        """The callers' own account."""
        self.process.write_line("")
        return json.loads(self.process.stdout.next("the counts"))

    def counts(self):
        """How calls have ended so far. Raises if curfew has harmed any."""
        counts = self.tally()
        if harms := counts.pop("harms"):
            raise AssertionError(f"healthy calls were harmed: {harms}")
        for request, failed_ns in counts.pop("aborted")[len(self.late_replies_ms):]:
            self.late_replies_ms.append(self._confirm_late(request, failed_ns))
        return counts | {"late": len(self.late_replies_ms)}

    def _confirm_late(self, request, failed_ns):
        """A busy machine can make the healthy peer late. Only its own record excuses an abort."""
        (record,) = self.echo.process.stdout.wait(
            lambda lines: [line for line in lines if line.endswith(f" {request}")],
            f"the peer's record of {request!r}, which was aborted")
        arrived_ns, replied_ns = map(int, record.split()[:2])
        replied_ms, failed_ms = (replied_ns - arrived_ns) / 1e6, (failed_ns - arrived_ns) / 1e6
        if min(replied_ms, failed_ms) < self.deadline_ms - TRANSIT_MS:
            raise AssertionError(f"{request!r} was wrongly aborted: after it arrived, the peer had "
                                 f"replied by {replied_ms} ms, and it failed by {failed_ms} ms")
        return replied_ms

    def summary(self):
        counts = self.counts()
        replies = ", ".join(f"{reply:.0f}" for reply in self.late_replies_ms)
        return (f"{counts['healthy']:,} healthy calls, none harmed; {counts['late']} aborted that "
                f"the peer answered late{f' (after {replies} ms)' if replies else ''}; "
                f"{counts['ended']:,} hangs ended")

    def wait_more(self, ending, more=1):
        goal = self.counts()[ending] + more
        wait_until(lambda: self.counts()[ending] >= goal, f"{more} more {ending} calls")


def live_briefly(sandbox, peer, count, mode="processes", cgroup="main", timeout=60):
    """Run `count` processes that each make one healthy call to `peer`, and raise if any fails."""
    process = sandbox.spawn(FIXTURES / "brief-lives", peer.host, peer.port, mode, count,
                            cgroup=cgroup)
    if process.finish(timeout):
        raise AssertionError(f"a short-lived process was harmed: {process.stderr.text}")
    process.close_stdin()
    sandbox.processes.remove(process)
