"""Replies that race the deadline, and deadlines that come in crowds."""

import collections
import contextlib
import errno
import os
import random
import signal

import pytest

from harness import Client, Peer, attach, wait_until
from support import DEADLINE, DEADLINE_MS, REQUEST, Pair, assert_aborted, assert_timeouts, outlast

RACE_DEADLINE_MS = 2
RACES = 1500


@pytest.mark.parametrize("kind, deadline", [
    ("blocking", "response"), ("epoll", "response"), ("go", "response"), ("blocking", "read")])
def test_replies_race_the_deadline(sandbox, kind, deadline):
    """Every call ends in its own whole reply, or in an abort after its own full deadline.

    A second request is queued behind each racing one, so that it leaves the moment the reply is
    read. An abort meant for the first would hit it early, and a late reply would not match it.
    """
    peer = Peer(sandbox, "timed-echo")
    client = Client(sandbox, kind)
    curfew = attach(sandbox, client, to=peer, **{deadline: f"{RACE_DEADLINE_MS}ms"})
    jitter = random.Random(0)
    delay_us = RACE_DEADLINE_MS * 1000
    races = collections.Counter()
    aborts = 0

    def survived(result, request):
        if result.ok:
            assert result.data == request
        else:
            assert_aborted(result, RACE_DEADLINE_MS)
            assert result.data == b""
        return result.ok

    client.connect(peer)
    for number in range(RACES):
        racer = b"%d racer %d" % (max(0, delay_us + jitter.randint(-40, 40)), number)
        follower = b"0 follower %d" % number
        for request in [racer, follower]:
            client.begin("call", len(request), request)
        first, second = client.result(), client.result()

        won = survived(first, racer)
        races[won] += 1
        delay_us += 10 if won else -10  # homes in on the delay at which either may win
        if not won:
            assert not second.ok and second.data == b""
        if not won or not survived(second, follower):
            aborts += 1
            client.connect(peer)

    assert min(races[True], races[False]) >= RACES // 10, races
    curfew.wait_events(aborts)
    curfew.stop()
    assert_timeouts(curfew, deadline, count=aborts, deadline_ms=RACE_DEADLINE_MS)


def hang_a_crowd(client, peer, size):
    shortest_ns, *endings = client.must("crowd", peer.host, peer.port, size, REQUEST).data.split()
    assert endings == [b"%d=%d" % (errno.ECONNABORTED, size)]
    assert int(shortest_ns) >= DEADLINE_MS * 1_000_000


def test_thousands_expire_at_once(sandbox):
    peer = Peer(sandbox, "silent")
    client = Client(sandbox, "python")
    curfew = attach(sandbox, client, to=peer, response=DEADLINE)
    hang_a_crowd(client, peer, 3000)
    events = assert_timeouts(curfew, "response", count=3000)
    assert len({event["local"] for event in events}) == 3000


def test_no_expiry_is_lost_to_a_full_ring_buffer(sandbox):
    """While curfew is stopped each timer repeats itself, which overflows the ring."""
    peer = Peer(sandbox, "silent")
    client, healthy = Client(sandbox, "python"), Pair(sandbox)
    curfew = healthy.curfew = attach(sandbox, client, healthy.client, to=[peer, healthy.listener],
                                     response=DEADLINE)
    healthy.connect().exchange()
    hang_a_crowd(client, peer, 1)  # so that the kernel knows this peer's rule
    curfew.process.suspend()
    client.begin("crowd", peer.host, peer.port, 5000, REQUEST)
    wait_until(lambda: sandbox.run("ss", "-Hti", "dport", peer.port).count("bytes_sent") == 5000,
               "every request to be sent")
    outlast(1000)
    healthy.exchange()
    curfew.process.resume()
    assert client.result().data.split()[1:] == [b"%d=5000" % errno.ECONNABORTED]
    healthy.exchange()
    healthy.assert_nothing_left()


def test_expiries_are_served_in_deadline_order(sandbox):
    """They pile up while curfew is stopped. Adoption settles each socket's rule before that."""
    pair = Pair(sandbox)
    servers = pair.connect_pool(20)
    pair.attach(response=DEADLINE).curfew.process.suspend()
    order = random.Random(0).sample(range(20), 20)
    for slot in order:
        pair.client.must("use", slot)
        pair.client.must("send", REQUEST)
    outlast()
    pair.curfew.process.resume()
    events = assert_timeouts(pair.curfew, "response", count=20)
    assert [event["local"] for event in events] == [
        str(servers[slot].client_address) for slot in order]


@pytest.fixture
def full_pipe():
    reader, writer = os.pipe2(os.O_NONBLOCK)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(writer, bytes(4096))
    os.set_blocking(writer, True)
    yield writer
    os.close(reader)
    os.close(writer)


def test_stdout_that_nobody_reads_delays_no_abort(sandbox, elsewhere, full_pipe):
    """Not even the first in a new namespace, for which curfew must open a netlink socket."""
    client = Client(sandbox, "python")
    attach(sandbox, client, to=":3306", response=DEADLINE, spawn={"stdout": full_pipe})
    for place in [sandbox, elsewhere]:
        client.must("netns", place.netns_path)
        hang_a_crowd(client, Peer(place, "silent", port=3306), 500)


def test_stdout_that_nobody_reads_does_not_prevent_ctrl_c(sandbox, full_pipe):
    pair = Pair(sandbox).cover(response=DEADLINE, spawn={"stdout": full_pipe})
    assert_aborted(pair.client.call(REQUEST))
    pair.curfew.process.signal(signal.SIGINT)
    assert pair.curfew.process.wait() == 0
