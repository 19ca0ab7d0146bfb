"""A daemon that makes events on demand."""

from harness import Client, Daemon, Peer, wait_until
from support import DEADLINE, IPV4, Pair

BATCH = 1000  # events that the kernel's buffer can hold


class Source:
    """A client whose every call is reported as slow, and a `pair` with a deadline and `keys`."""

    def __init__(self, sandbox, keys=None, host=IPV4, **options):
        peer = Peer(sandbox, "echo")
        self.pair = Pair(sandbox, host=host)
        self.daemon = self.pair.curfew = Daemon(sandbox, [
            {"name": "chatter", "match": {"to": peer}, "slow": "1us", "service": "chatter"},
            self.pair.rule(response=DEADLINE, **keys or {})], **options)
        self.log = self.daemon.process.stderr
        self._client = Client(sandbox)
        self._client.connect(peer)
        wait_until(lambda: self.daemon.rule_of(self._client), "the connection's rule")
        self._count = 0

    def emit(self, count=1):
        for done in range(0, count, BATCH):
            batch = min(BATCH, count - done)
            self._client.must("pingpong", batch)
            self._count += batch
            wait_until(lambda: self.daemon.rule_status("chatter")["slow"] == self._count,
                       f"{self._count} events to be counted")

    def time_out(self):
        """A healthy call goes through, and a hang is ended and counted."""
        self.pair.connect().exchange()
        self.pair.assert_cut()
        wait_until(lambda: self.daemon.rule_status()["timeouts"], "the abort to be counted")

    def wait_lost(self, count):
        wait_until(lambda: self.daemon.status()["events_lost"] == count, f"{count} lost events")
