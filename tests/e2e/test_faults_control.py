"""Callers that misuse the control socket."""

import contextlib
import json
import socket

from harness import footprint, wait_until
from harness.footprint import leaving_nothing
from support import DEADLINE, HOSTILE_NAME, Pair

MAX_CLIENTS, MAX_FOLLOWERS, LONGEST_REQUEST = 128, 64, 256


def answer_to(caller):
    with caller.makefile("rb") as answers:
        return json.loads(answers.readline())


def ask(daemon, request):
    with daemon.dial() as caller:
        with contextlib.suppress(ConnectionError):  # it has been refused already
            caller.sendall(request)
        return answer_to(caller)


def check_refusals(daemon):
    for request in [b"pause\0junk", b"\0pause", b"pause ", b"PAUSE", b"events\0", b"breaker",
                    b"breaker ", b"breaker open", b"breaker open main\0junk", b"breaker  main",
                    b"breaker open " + HOSTILE_NAME.replace(b"\n", b""),
                    b"x" * (LONGEST_REQUEST - 1)]:
        assert "error" in ask(daemon, request + b"\n"), request
    for size in LONGEST_REQUEST, 1 << 20:
        assert "one line" in ask(daemon, b"x" * size + b"\npause\n")["error"]
    assert "rules" in ask(daemon, b"status\npause\n")  # only the first line counts


def check_nonsense(daemon):
    """Each caller says no more, and is let go."""
    for request in [b"", b"\n", b"nonsense\n", b"\0\xff\xfe%s%n\n", b'{"command": "pause"}\n',
                    b"pau", b"[" * 100_000 + b"\n", b"x" * (8 << 20)]:
        with daemon.dial() as caller, contextlib.suppress(ConnectionError):
            caller.sendall(request)
            caller.shutdown(socket.SHUT_WR)
            while caller.recv(4096):
                pass


def check_slow_caller(daemon):
    with daemon.dial() as caller:
        for byte in b"status\r":
            caller.sendall(bytes([byte]))
            assert "error" in ask(daemon, b"?\n")
        caller.sendall(b"\n")
        assert "rules" in answer_to(caller)


def check_callers_at_once(daemon):
    """Each has its turn, though it has said all that it will."""
    with contextlib.ExitStack() as stack:
        callers = [stack.enter_context(daemon.dial()) for _ in range(20)]
        for caller in reversed(callers):
            caller.sendall(b"status\n")
            caller.shutdown(socket.SHUT_WR)
        assert all("rules" in answer_to(caller) for caller in callers)


def check_rude_callers(daemon):
    """They leave before the answer, will not hear it, or send descriptors along."""
    for request in b"status\n", b"events\n", b"pause":
        with daemon.dial() as caller:
            socket.send_fds(caller, [request], [caller.fileno()] * 100)
        with daemon.dial() as caller:
            caller.shutdown(socket.SHUT_RD)
            caller.sendall(request)


@contextlib.contextmanager
def crowded(daemon):
    with contextlib.ExitStack() as callers:
        def call(request):
            caller = callers.enter_context(daemon.dial())
            caller.sendall(request)
            return caller

        for _ in range(MAX_FOLLOWERS):
            assert "error" not in answer_to(call(b"events\n"))
        assert "following events already" in answer_to(call(b"events\n"))["error"]
        for number in range(3 * MAX_CLIENTS):
            call(b"pau")
            if number % 32 == 0:  # so that the listener's backlog never fills
                assert "error" in ask(daemon, b"?\n")
        newest = call(b"sta")
        for _ in range(8):  # these turn out older callers
            call(b"pau")
        assert "error" in ask(daemon, b"?\n")
        newest.sendall(b"tus\n")
        assert "rules" in answer_to(newest)
        yield


def test_no_caller_disturbs_the_daemon_or_leaves_anything(sandbox):
    pair = Pair(sandbox).govern(response=DEADLINE, breaker="on").connect().settle()
    pid = pair.curfew.process.pid
    before = footprint.descriptors(pid)

    def wait_all_gone():
        wait_until(lambda: footprint.descriptors(pid) <= before, "every caller to be dropped")

    with leaving_nothing(pair.curfew) as daemon:
        for check in (check_refusals, check_nonsense, check_slow_caller, check_callers_at_once,
                      check_rude_callers):
            check(daemon)
            wait_all_gone()
        with crowded(daemon):
            assert not daemon.status()["paused"]
            assert footprint.descriptors(pid) <= before + MAX_CLIENTS
            daemon.reload()
            pair.exchange()
            pair.assert_covered()
        wait_all_gone()
    assert len(daemon.process.stderr.lines) == 3, "more was said than ready, reloaded and done"
