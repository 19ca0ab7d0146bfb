"""The read deadline: how long a thread may block on one socket."""

import errno
import os
import signal
import socket
import time

import pytest

from support import (DEADLINE, DEADLINE_MS, IPV4, IPV6, MAPPED, REPLY, Pair, new_and_adopted,
                     outlast, wait_asleep)

each_blocker = pytest.mark.parametrize("kind, host", [
    ("blocking", IPV4), ("blocking", IPV6), ("poll", MAPPED), ("jvm", IPV4), ("python", IPV4)])


@new_and_adopted
@each_blocker
def test_h9_greeting_never_comes(sandbox, kind, host, adopted):
    """In a protocol where the server speaks first there is no request to time from."""
    pair = Pair(sandbox, kind, host)
    with pair.covering(adopted, read=DEADLINE):
        pair.connect().client.begin("recv", 1)
    pair.assert_ended_by("read")


@new_and_adopted
@pytest.mark.parametrize("kind", ["blocking", "jvm"])
def test_h1_acknowledged_query_then_hole(sandbox, kind, adopted):
    """The peer acknowledges a query and then vanishes, with the caller blocked in its read."""
    pair = Pair(sandbox, kind).cover(adopted, read=DEADLINE)
    pair.exchange()
    pair.ask()
    pair.server.drop_packets()
    pair.assert_ended_by("read")


@pytest.mark.parametrize("kind", ["jvm", "python"])
def test_runtime_with_a_longer_timeout_of_its_own(sandbox, kind):
    """With a timeout set, these runtimes wait in poll instead of in the receive call."""
    pair = Pair(sandbox, kind).cover(read=DEADLINE)
    pair.client.set_timeout(600_000_000)
    pair.assert_covered("read")


@pytest.mark.parametrize("flags", [0, socket.MSG_WAITALL], ids=["loop", "waitall"])
def test_reply_that_stalls_half_way(sandbox, flags):
    pair = Pair(sandbox, "python").cover(read=DEADLINE)
    pair.client.begin("recv", len(REPLY), int(flags))
    wait_asleep(pair.client.pid)
    pair.server.send(REPLY[:2])
    pair.assert_ended_by("read")


@pytest.mark.parametrize("flags", [0, socket.MSG_WAITALL], ids=["loop", "waitall"])
def test_trickle_keeps_a_read_alive(sandbox, flags):
    pair = Pair(sandbox, "python").cover(read=DEADLINE)
    pair.client.begin("recv", 12, int(flags))
    for _ in range(12):
        time.sleep(DEADLINE_MS / 5000)
        pair.server.send(b".")
    assert pair.client.result().data == b"." * 12
    pair.assert_covered("read")


@new_and_adopted
@pytest.mark.parametrize("call", ["read", "readv", "recvmsg"])
def test_every_receive_call_is_timed(sandbox, call, adopted):
    pair = Pair(sandbox, "python")
    with pair.covering(adopted, read=DEADLINE):
        pair.connect().client.begin("wait", call)
    pair.assert_ended_by("read")


@new_and_adopted
def test_poll_on_several_sockets_is_not_a_blocked_read(sandbox, adopted):
    pair = Pair(sandbox, "python")
    with pair.covering(adopted, read=DEADLINE):
        pair.connect_pool(2)
        pair.client.begin("pollall")
    outlast()
    assert pair.client.waiting and pair.curfew.stop() == []


def test_reader_that_is_killed_leaves_no_clock_running(sandbox):
    """The connection lives on in the parent, which is not reading."""
    pair = Pair(sandbox, "python").cover(read=DEADLINE)
    pair.client.fork()
    pair.client.process.suspend()
    pair.client.begin("recv", 1)
    wait_asleep(pair.client.pid)
    os.kill(pair.client.pid, signal.SIGKILL)
    outlast()
    assert pair.curfew.stop() == []


@pytest.mark.parametrize("kind", ["epoll", "go"])
def test_event_loops_are_not_blocked_readers(sandbox, kind):
    pair = Pair(sandbox, kind).cover(read=DEADLINE)
    pair.assert_spared()
    assert pair.curfew.stop() == []


@pytest.mark.parametrize("kind", ["blocking", "poll", "jvm", "python"])
def test_s13_read_ends_by_its_own_timeout(sandbox, kind):
    """A pool probes a connection with a very short read, then leaves it idle for long."""
    pair = Pair(sandbox, kind).cover(read=DEADLINE)
    pair.client.set_timeout(5000)
    assert pair.client.do("recv", 1).outcome == "timeout"
    pair.client.set_timeout(0)
    pair.assert_survives_idling()
    pair.assert_covered("read")


def test_s13_read_ends_by_eagain(sandbox):
    """A read that must not block finds nothing, and the connection is then left idle."""
    pair = Pair(sandbox, "python").cover(read=DEADLINE)
    assert pair.client.do("recv", 1, int(socket.MSG_DONTWAIT)).outcome == "timeout"
    pair.assert_survives_idling()
    pair.assert_covered("read")


def test_s13_read_ends_by_eintr(sandbox):
    """A signal interrupts a read, and the connection is then left idle."""
    pair = Pair(sandbox, "python").cover(read=DEADLINE)
    pair.client.begin("recv", 1)
    wait_asleep(pair.client.pid)
    pair.client.process.signal(signal.SIGUSR1)
    assert pair.client.result().failed_with(errno.EINTR)
    pair.assert_survives_idling()
    pair.assert_covered("read")


def test_a_socket_that_takes_a_closed_ones_place_is_timed(sandbox):
    """It gets the same descriptor, and mostly the same memory in the kernel."""
    pair = Pair(sandbox).attach(read=DEADLINE)
    for _ in range(5):
        pair.connect().exchange()
        pair.client.must("close")
    pair.connect().assert_covered("read")


def test_only_the_socket_being_read_is_timed(sandbox):
    pair = Pair(sandbox).attach(read=DEADLINE)
    idle, _ = pair.connect_pool(2)
    pair.assert_covered("read")
    outlast()
    pair.client.must("use", 0)
    pair.server = idle
    pair.exchange()
