"""What the tests share: the usual deadline, a client paired with a peer, and the usual checks."""

import contextlib
import errno
import json
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import Client, Daemon, Listener, attach, footprint, invoke, wait_until

# Long enough for a healthy reply on a busy machine, and longer than a delayed ACK.
DEADLINE_MS = 300
DEADLINE = f"{DEADLINE_MS}ms"
# For tests in which a retransmission, or curfew's own start, must fit inside the deadline.
LONG_DEADLINE_MS = 1200
LONG_DEADLINE = f"{LONG_DEADLINE_MS}ms"
# For a deadline that must be set, and must not pass.
NEVER = "1h"

REQUEST = b"ping"
REPLY = b"pong"
HTTP_REQUEST = b"GET / HTTP/1.1\r\nHost: test\r\n\r\n"
HTTP_REPLY = b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n" + REPLY
MORE_THAN_BUFFERS_HOLD = 32 << 20

# A quote, a backslash, a line break, a terminal's "set title", 8-bit CSI and invalid UTF-8.
HOSTILE_NAME = b'a"\\\n\x1b]0;x\x07\xc2\x9b\xff%sz'
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]

IPV4, IPV6, MAPPED = "127.0.0.1", "::1", "::ffff:127.0.0.1"
KINDS = ["blocking", "poll", "epoll", "uring", "go", "jvm", "python"]

each_kind = pytest.mark.parametrize("kind", KINDS)
each_caller = pytest.mark.parametrize(
    "kind, host",
    [(kind, IPV4) for kind in KINDS] + [("blocking", IPV6), ("go", IPV6), ("epoll", MAPPED)])
each_family = pytest.mark.parametrize("host", [IPV4, IPV6, MAPPED])
new_and_adopted = pytest.mark.parametrize("adopted", [False, True], ids=["new", "adopted"])


def outlast(deadline_ms=DEADLINE_MS):
    """Let the deadline pass twice over. That nothing happens can only be shown by waiting."""
    time.sleep(2 * deadline_ms / 1000)


def run_all(jobs):
    """Call named functions at once, and return their results, or fail with every error."""
    with ThreadPoolExecutor(len(jobs)) as pool:
        futures = {name: pool.submit(job) for name, job in jobs.items()}
    failures = [f"{name}:\n" + "".join(traceback.format_exception(future.exception())[-3:])
                for name, future in futures.items() if future.exception()]
    assert not failures, "\n".join(failures)
    return {name: future.result() for name, future in futures.items()}


def wait_asleep(pid):
    """Wait until every thread sleeps. After a send, that means the client is in its read."""
    def asleep():
        try:
            threads = Path(f"/proc/{pid}/task").iterdir()
            return all(b"State:\tS" in (thread / "status").read_bytes() for thread in threads)
        except (FileNotFoundError, ProcessLookupError):  # a thread has just ended
            return False

    wait_until(asleep, f"process {pid} to block")


def wait_window_closed(sandbox):
    wait_until(lambda: "persist" in sandbox.run("ss", "-Htno"), "the peer's window to close")


def in_private_mounts(script):
    """A prefix that runs a shell script in a mount namespace of its own."""
    return ["unshare", "--mount", "sh", "-ec", script, "sh"]


def only_child(pid):
    def children():
        return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()

    (child,) = wait_until(children, f"process {pid} to fork")
    return int(child)


def assert_fields(record, **expected):
    assert {key: record.get(key) for key in expected} == expected


def assert_aborted(result, deadline_ms=DEADLINE_MS, errnos=(errno.ECONNABORTED,)):
    assert result.failed_with(*errnos), result
    assert result.elapsed_ns >= deadline_ms * 1_000_000, f"aborted early: {result}"


def assert_timeouts(curfew, kind, count=1, deadline_ms=DEADLINE_MS, action="aborted"):
    """Check that curfew has reported these timeouts and nothing else, and return them."""
    events = curfew.wait_events(count)
    assert len(events) == count, events
    for event in events:
        assert_fields(event, event="timeout", kind=kind, action=action,
                      timeout_us=deadline_ms * 1000)
        assert event["elapsed_us"] >= event["timeout_us"]
    return events


def assert_refused(process, status, *mentions):
    """Check for the exit status, and for one line of explanation that holds these words."""
    assert process.finish() == status, process.stderr.text
    assert len(process.stderr.lines) == 1, process.stderr.text
    assert process.stdout.lines == []
    for mention in mentions:
        assert mention in process.stderr.text


def assert_retired(curfew, kind, deadline_ms, count=1, action="aborted"):
    """Check that curfew has reported these retirements and nothing else, and return them."""
    events = curfew.wait_events(count)
    assert len(events) == count, events
    for event in events:
        assert_fields(event, event="retired", kind=kind, action=action)
        assert event["elapsed_us"] >= event["timeout_us"] >= deadline_ms * 1000
    return events


def list_sockets(sandbox, pid, **options):
    process = invoke(sandbox, "sockets", pid=pid, json=True, **options)
    assert process.status == 0, process.stderr.text
    return json.loads(process.stdout.text)["sockets"]


def cut(sandbox, pid, **options):
    process = invoke(sandbox, "cut", pid=pid, json=True, **options)
    assert process.status == 0, process.stderr.text
    return [json.loads(line) for line in process.stdout.lines]


class Pair:
    """A client, the listener that it dials, and `server`, the listener's end of the connection."""

    def __init__(self, sandbox, kind="blocking", host=IPV4, client=None, listener=None):
        self.sandbox = sandbox
        self.client = client or Client(sandbox, kind)
        self.listener = listener or Listener(sandbox, host)
        self.server = None
        self.curfew = None

    def connect(self):
        self.server = self.listener.connect(self.client)
        return self

    def redial(self, address=None):
        """Python only: connect the socket that the client already has."""
        address = address or self.listener
        self.client.must("redial", address.host, address.port)
        self.server = self.listener.accept()
        return self

    def connect_pool(self, size):
        """Open a connection in each of the client's first slots, and return the server ends."""
        servers = []
        for slot in range(size):
            self.client.must("use", slot)
            servers.append(self.connect().server)
        return servers

    def start_tls(self):
        self.client.begin("tls")
        self.server.start_tls()
        assert self.client.result().ok

    def attach(self, **options):
        """Cover the client, by default with a rule that names the listener."""
        self.curfew = attach(self.sandbox, self.client, **{"to": self.listener} | options)
        return self

    def rule(self, **keys):
        """A rule for a policy, by default one that names the listener."""
        return {"name": "main", "match": {"to": self.listener}} | keys

    def govern(self, **keys):
        """Start a daemon whose policy is that one rule."""
        self.curfew = Daemon(self.sandbox, [self.rule(**keys)])
        return self

    def reload(self, **keys):
        """Replace the daemon's policy with that one rule."""
        self.curfew.reload([self.rule(**keys)])
        return self

    def settle(self):
        """Wait until the daemon has chosen a rule for the client's one connection."""
        wait_until(lambda: self.curfew.rule_of(self.client), "the connection's rule")
        return self

    def cover(self, adopted=False, **options):
        """Attach and connect; for an adopted connection, in the other order."""
        with self.covering(adopted, **options):
            return self.connect()

    @contextlib.contextmanager
    def covering(self, adopted, **options):
        """Attach before the block; or, for adoption, after it, once the client has settled."""
        if not adopted:
            self.attach(**options)
        yield
        if adopted:
            wait_asleep(self.client.pid)
            self.attach(**options)

    def ask(self, request=REQUEST):
        """Begin a call. The server reads and acknowledges the request, and says nothing."""
        self.client.begin("call", len(REPLY), request)
        assert self.server.receive(len(request)) == request
        self.server.acknowledge()

    def hang(self, request=REQUEST):
        """As `ask`, and wait until the client is blocked."""
        self.ask(request)
        wait_asleep(self.client.pid)

    def send_one_way(self):
        """Send a message that is read and acknowledged, and that the client wants no reply to."""
        self.client.must("send", REQUEST)
        assert self.server.receive(len(REQUEST)) == REQUEST
        self.server.acknowledge()

    def answer(self):
        """Reply to the call in progress, which must succeed."""
        assert self.client.waiting, self.client.result()
        self.server.send(REPLY)
        result = self.client.result()
        assert (result.outcome, result.data) == ("ok", REPLY), result
        return result

    def exchange(self, request=REQUEST):
        self.ask(request)
        self.answer()

    def assert_ended_by(self, kind, deadline_ms=DEADLINE_MS):
        """The call in progress is aborted, not early, and is the one event. Returns the event."""
        assert_aborted(self.client.result(), deadline_ms)
        return assert_timeouts(self.curfew, kind, deadline_ms=deadline_ms)[0]

    def assert_covered(self, kind="response", deadline_ms=DEADLINE_MS, request=REQUEST):
        """A hang now is ended, and nothing was before: what survived was being watched."""
        self.ask(request)
        return self.assert_ended_by(kind, deadline_ms)

    def assert_cut(self):
        """A hang now is ended, whatever curfew has reported before."""
        self.ask()
        assert_aborted(self.client.result())

    def assert_survives_idling(self, deadline_ms=DEADLINE_MS):
        outlast(deadline_ms)
        self.exchange()

    def assert_spared(self, request=REQUEST):
        """A call that takes much longer than the deadline still gets its reply."""
        self.ask(request)
        outlast()
        self.answer()

    def assert_nothing_left(self):
        """curfew forgets the connection when it is closed, and then ends without a trace."""
        with footprint.leaving_nothing(self.curfew):
            self.client.must("close")
            footprint.wait_forgotten(self.curfew.process.pid)
