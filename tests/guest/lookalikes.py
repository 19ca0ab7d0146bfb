"""Healthy traffic that looks like a hang. It goes on beside the other tests, to share the wait."""

from harness import Client

STREAM_REQUEST = b"GET / HTTP/1.1\r\n\r\n"
STREAM_START = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: tick\n\n"
CALL = f"call 1 {b'0'.hex()}"
STALE_CHECK = "recv 1"


class Lookalikes:
    """Three clients of one kind: a `pool`, one that is `paused`, and an `uploader` held back."""

    def __init__(self, host, kind):
        def dial(rule):
            return f"connect {host.peer(rule).host} {host.peer(rule).port}"

        self.uploader = host.connected(kind, "unhurried")
        self.uploader.begin("upload", 16 << 20)

        self.paused = host.connected(kind, "pool")
        self.paused.begin("call", 7, b"1000000")
        host.guest.run(f"kill -STOP {self.paused.pid}")

        self.pool = Client(host.place, kind)
        self.script = [
            "use 1", dial("pool"),  # never used
            "use 2", dial("pool"), CALL,  # idle
            "use 3", dial("pool"), "timeout 5000", STALE_CHECK, "timeout 0",
            # The stream's first event comes after every deadline.
            "use 0", dial("stream"), f"call {len(STREAM_START)} {STREAM_REQUEST.hex()}",
            "use 1", CALL, "use 2", CALL, "use 3", CALL]
        self.pool.process.write_line("\n".join(self.script))
        self.pool.begin("call", 1, b"3600000000")

    def failures(self):
        """Waits for the pool's script to end. The hang that follows is its next result."""
        results = [(command, self.pool.result()) for command in self.script]
        return [(command, result) for command, result in results
                if result.outcome != ("timeout" if command == STALE_CHECK else "ok")]
