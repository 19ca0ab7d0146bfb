"""Packets are not the stream: loss, duplicates, reordering, NAT and unusual sockets."""

import re
import socket
import time

import pytest

from harness import PATIENCE, Endpoint, Listener, Peer, wait_until
from support import (DEADLINE, DEADLINE_MS, IPV4, LONG_DEADLINE, LONG_DEADLINE_MS, REPLY, REQUEST,
                     Pair, assert_timeouts, cut, each_family, new_and_adopted, outlast)

TCP_THIN_LINEAR_TIMEOUTS = 16
TCP_FASTOPEN_CONNECT = 30
FASTOPEN_WITHOUT_COOKIES = 0x607  # client and server, on every listener


@pytest.mark.parametrize("deadline", ["response", "ack"])
def test_retransmission_does_not_restart_the_clock(sandbox, deadline):
    """The first six retransmissions come 200 ms apart, and would each put the deadline off."""
    pair = Pair(sandbox, "python")
    pair.client.set_option(socket.IPPROTO_TCP, TCP_THIN_LINEAR_TIMEOUTS, 1)
    pair.cover(**{deadline: "600ms"}).server.drop_packets()
    pair.client.begin("call", len(REPLY), REQUEST)
    event = pair.assert_ended_by(deadline, 600)
    assert 1 <= event["retransmits"] <= 6
    assert event["bytes_sent"] == len(REQUEST)


def test_lost_request_that_is_resent_in_time(sandbox):
    pair = Pair(sandbox).cover(response=LONG_DEADLINE, ack=LONG_DEADLINE)
    pair.server.drop_packets()
    pair.client.must("send", REQUEST)
    pair.server.pass_packets()
    pair.client.begin("recv", len(REPLY))
    pair.server.receive(len(REQUEST))
    pair.answer()
    assert sandbox.counter("TcpRetransSegs") > 0
    pair.assert_survives_idling(LONG_DEADLINE_MS)
    assert pair.curfew.stop() == []


def test_resent_reply_does_not_answer_the_next_request(sandbox):
    """The server never hears that its reply arrived, and repeats it during the next call."""
    pair = Pair(sandbox).cover(response=LONG_DEADLINE)
    pair.ask()
    pair.server.drop_packets()
    pair.answer()
    pair.client.begin("call", len(REPLY), REQUEST)
    assert pair.assert_ended_by("response", LONG_DEADLINE_MS)["bytes_received"] == len(REPLY)
    assert sandbox.counter("TcpExtDelayedACKLost") > 0  # counts duplicate segments


def test_reply_that_arrives_out_of_order(sandbox):
    """The tail comes first and is never shown again; the resent head lies behind it."""
    head, tail = b"h" * 1000, b"tail"
    pair = Pair(sandbox).cover(response=LONG_DEADLINE)
    with sandbox.firewall("input", f"tcp sport {pair.listener.port} meta length > 1000 drop"):
        pair.client.begin("call", len(head + tail), REQUEST)
        pair.server.receive(len(REQUEST))
        pair.server.send(head)
        pair.server.send(tail)
        wait_until(lambda: sandbox.counter("TcpExtTCPOFOQueue"), "the tail to be queued")
    assert pair.client.result().data == head + tail
    pair.assert_survives_idling(LONG_DEADLINE_MS)
    pair.assert_covered(deadline_ms=LONG_DEADLINE_MS)


@pytest.mark.parametrize("deadline", ["response", "ack", "write"])
def test_request_dropped_by_the_local_firewall(sandbox, deadline):
    pair = Pair(sandbox).cover(**{deadline: DEADLINE})
    pair.exchange()
    with sandbox.firewall("output", f"tcp dport {pair.listener.port} drop"):
        pair.client.begin("call", len(REPLY), REQUEST)
        pair.assert_ended_by(deadline)


def test_syn_dropped_by_the_local_firewall(sandbox):
    pair = Pair(sandbox).attach(connect=DEADLINE)
    with sandbox.firewall("output", f"tcp dport {pair.listener.port} drop"):
        pair.client.begin("connect", pair.listener.host, pair.listener.port)
        pair.assert_ended_by("connect")


def test_sequence_numbers_wrap(sandbox):
    size = 5 << 30
    peer = Peer(sandbox, "silent")
    pair = Pair(sandbox, listener=peer).attach(response=LONG_DEADLINE, write=LONG_DEADLINE)
    pair.client.connect(peer)
    pair.client.begin("upload", size)
    pair.client.begin("call", len(REPLY), REQUEST)
    assert pair.client.result(timeout=4 * PATIENCE).ok
    assert pair.assert_ended_by("response", LONG_DEADLINE_MS)["bytes_sent"] == size + len(REQUEST)


@pytest.fixture
def behind_nat(sandbox):
    """A pair, and the virtual address by which its client reaches the listener."""
    pair = Pair(sandbox)
    virtual = Endpoint("127.0.0.9", 3306)
    rule = f"ip daddr {virtual.host} tcp dport {virtual.port} dnat ip to {pair.listener}"
    with sandbox.firewall("output", rule, chain_type="nat"):
        yield pair, virtual


def dial(pair, address):
    pair.client.connect(address)
    pair.server = pair.listener.accept()


@new_and_adopted
def test_nat_rule_matches_the_dialled_address(behind_nat, adopted):
    pair, virtual = behind_nat
    with pair.covering(adopted, to=virtual, response=DEADLINE):
        dial(pair, virtual)
    pair.exchange()
    assert pair.assert_covered()["remote"] == str(virtual)
    pair.assert_nothing_left()


def test_nat_rule_ignores_the_translated_address(behind_nat):
    pair, virtual = behind_nat
    dial(pair.attach(response=DEADLINE), virtual)
    pair.assert_spared()
    assert pair.curfew.stop() == []


def bound_to_device(sandbox, host):
    pair = Pair(sandbox, "python", host)
    pair.client.set_option(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo\0")
    return pair


@each_family
@new_and_adopted
def test_socket_bound_to_a_device(sandbox, host, adopted):
    pair = bound_to_device(sandbox, host).cover(adopted, response=DEADLINE)
    pair.exchange()
    pair.assert_covered()
    pair.assert_nothing_left()


def test_cut_socket_bound_to_a_device(sandbox):
    pair = bound_to_device(sandbox, IPV4).connect()
    pair.hang()
    assert len(cut(sandbox, pair.client.pid, to=pair.listener)) == 1
    assert pair.client.result().outcome == "error"


@new_and_adopted
def test_mptcp_is_skipped_and_counted(sandbox, adopted):
    """Aborting one subflow would not end the call, and could lose data."""
    pair = Pair(sandbox, "python", listener=Listener(sandbox, protocol=socket.IPPROTO_MPTCP))
    pair.client.must("protocol", socket.IPPROTO_MPTCP)
    pair.cover(adopted, response=DEADLINE, read=DEADLINE)
    pair.client.begin("call", len(REPLY), REQUEST)
    outlast()
    pair.answer()
    pair.server.close()  # a subflow lasts until both ends have closed
    pair.assert_nothing_left()
    assert pair.curfew.events == []
    assert re.search(r"\b1 MPTCP|MPTCP\D*\b1\b", pair.curfew.process.stderr.lines[-1])


@pytest.fixture
def fast_open(sandbox):
    sandbox.sysctl("net.ipv4.tcp_fastopen", FASTOPEN_WITHOUT_COOKIES)
    pair = Pair(sandbox, "python").attach(connect=DEADLINE, response=DEADLINE, ack=DEADLINE)
    yield pair
    assert sandbox.counter("TcpExtTCPFastOpenActive") == 1
    pair.assert_nothing_left()


def send_in_the_syn(pair):
    pair.client.must("fastopen", pair.listener.host, pair.listener.port, REQUEST)
    pair.client.begin("recv", len(REPLY))
    pair.server = pair.listener.accept()
    assert pair.server.receive(len(REQUEST)) == REQUEST


def test_fast_open_request_that_hangs(fast_open):
    start = time.monotonic()
    send_in_the_syn(fast_open)
    assert fast_open.client.result().outcome == "error"
    assert time.monotonic() - start >= DEADLINE_MS / 1000
    assert_timeouts(fast_open.curfew, "response")


def test_fast_open_request_that_is_answered(fast_open):
    send_in_the_syn(fast_open)
    fast_open.answer()
    fast_open.assert_survives_idling()
    fast_open.assert_covered()


def test_fast_open_connect_sends_no_syn_until_the_first_write(fast_open):
    """No clock runs while the connection is only promised."""
    fast_open.client.set_option(socket.IPPROTO_TCP, TCP_FASTOPEN_CONNECT, 1)
    fast_open.client.connect(fast_open.listener)
    outlast()
    fast_open.client.begin("call", len(REPLY), REQUEST)
    fast_open.assert_ended_by("response")
