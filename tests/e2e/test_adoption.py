"""Connections that were open, or already hung, before curfew started."""

import socket
import time

import pytest

from harness import Client, Connection, Endpoint, Listener, Peer, attach, invoke
from support import (DEADLINE, DEADLINE_MS, HTTP_REQUEST, IPV4, REPLY, REQUEST, Pair,
                     assert_aborted, assert_timeouts, each_caller, list_sockets, outlast)

with_and_without_keepalive = pytest.mark.parametrize("keepalive", [0, 1], ids=["", "keepalive"])


@each_caller
def test_h1_hung_before_curfew_starts(sandbox, kind, host):
    """A query was acknowledged and the peer vanished; the wait counts from the query."""
    pair = Pair(sandbox, kind, host).connect()
    pair.exchange()
    pair.hang()
    pair.server.drop_packets()
    event = pair.attach(response=DEADLINE).assert_ended_by("response")
    assert (event["pid"], event["remote"]) == (pair.client.pid, str(pair.listener))


def test_h3_go_http_hung_before_curfew_starts(sandbox):
    """No thread is blocked on the socket: only its having sent last shows the hang."""
    pair = Pair(sandbox, "go")
    pair.client.begin("get", f"http://{pair.listener}/")
    pair.listener.accept().receive_until(b"\r\n\r\n")
    pair.attach(response=DEADLINE).assert_ended_by("response")


def test_wait_counts_from_the_request_not_from_the_attach(sandbox):
    pair = Pair(sandbox).connect()
    pair.hang()
    time.sleep(1)
    assert pair.attach(response=DEADLINE).assert_ended_by("response")["elapsed_us"] >= 990_000


def test_hang_that_is_not_yet_due_is_never_ended_early(sandbox):
    """The kernel dates the requests only to the tick, so try several points in a tick."""
    peer = Peer(sandbox, "silent")
    clients = [Client(sandbox) for _ in range(8)]
    for client in clients:
        client.connect(peer)
        client.begin("call", 1, REQUEST)
        time.sleep(0.0013)
    curfew = attach(sandbox, *clients, to=peer, response="2s")
    for client in clients:
        assert_aborted(client.result(), 2000)
    assert_timeouts(curfew, "response", count=8, deadline_ms=2000)


def test_reply_after_the_attach_overrules_the_snapshot(sandbox):
    pair = Pair(sandbox).connect()
    pair.hang()
    pair.attach(response="2s").answer()
    time.sleep(2.2)
    pair.exchange()
    assert pair.curfew.stop() == []


@each_caller
def test_s1_idle_before_curfew_starts(sandbox, kind, host):
    """One pooled connection was never used and one was answered; both are covered from now on."""
    pair = Pair(sandbox, kind, host)
    unused, _ = pair.connect_pool(2)
    pair.exchange()
    pair.attach(response=DEADLINE, ack=DEADLINE).assert_survives_idling()
    pair.client.must("use", 0)
    pair.server = unused
    pair.exchange()
    pair.assert_covered()


def quick_callers(sandbox, keepalive):
    """Clients of a peer so fast that requests and replies share a scheduler tick."""
    for name in ["time", "intvl"]:
        sandbox.sysctl(f"net.ipv4.tcp_keepalive_{name}", 1)
    peer = Peer(sandbox, "timed-echo")
    clients = [Client(sandbox, "python") for _ in range(4)]
    for client in clients:
        client.set_option(socket.SOL_SOCKET, socket.SO_KEEPALIVE, keepalive)
        client.connect(peer)
    return peer, clients


def let_keepalive_run(keepalive):
    time.sleep(1.3 if keepalive else DEADLINE_MS / 1000)


@with_and_without_keepalive
def test_request_in_the_same_tick_as_the_last_reply_is_a_hang(sandbox, keepalive):
    """The hung clients are not blocked in a read, so the socket's state is all the evidence."""
    peer, clients = quick_callers(sandbox, keepalive)
    for client in clients:
        client.begin("call", 1, b"0")
        client.begin("send", b"600000000")
        assert client.result().ok and client.result().ok
    let_keepalive_run(keepalive)
    curfew = attach(sandbox, *clients, to=peer, response=DEADLINE)
    assert_timeouts(curfew, "response", count=len(clients))


@with_and_without_keepalive
def test_reply_in_the_same_tick_as_its_request_is_idle(sandbox, keepalive):
    peer, clients = quick_callers(sandbox, keepalive)
    for client in clients:
        assert client.call(b"0").ok and client.call(b"0").ok
    let_keepalive_run(keepalive)
    curfew = attach(sandbox, *clients, to=peer, response=DEADLINE)
    outlast()
    assert all(client.call(b"0").ok for client in clients)
    assert curfew.stop() == []


def test_s6_wide_rule_spares_an_older_sender_even_with_a_blocked_thread(sandbox):
    """A log shipper may keep a thread reading, only to notice when its peer goes."""
    pair = Pair(sandbox).connect()
    pair.hang()
    pair.attach(to=None, response=DEADLINE)
    outlast()
    pair.answer()
    pair.assert_covered(request=HTTP_REQUEST)


@pytest.mark.parametrize("closer", ["client", "server", "reset"])
def test_adopted_connection_that_closes_is_forgotten(sandbox, closer):
    pair = Pair(sandbox).cover(adopted=True, response=DEADLINE)
    pair.client.must("send", REQUEST)
    pair.server.receive(len(REQUEST))
    {"client": lambda: pair.client.must("close"),
     "server": pair.server.close,
     "reset": pair.server.abandon}[closer]()
    outlast()
    assert pair.curfew.stop() == []


@pytest.mark.parametrize("when, backlog, listener", [
    ("after", 8, "open"), ("before", 8, "open"), ("before", 8, "closed"), ("before", 0, "open"),
    ("before", 0, "closed")])
def test_accepted_connection_is_never_touched(sandbox, when, backlog, listener):
    """A server that has replied and waits for more has also sent last, and is also blocked."""
    rule = {"to": ":1-65535", "response": DEADLINE, "read": DEADLINE}
    service = Endpoint(IPV4, 45000)  # among the ephemeral ports, so the number is no clue
    pair = Pair(sandbox, "python")
    if when == "after":
        pair.attach(**rule)
    pair.client.must("listen", service.host, service.port, backlog)
    caller = sandbox.socket()
    caller.connect((service.host, service.port))
    pair.server = Connection(caller)
    pair.client.must("accept")
    if listener == "closed":
        pair.client.must("unlisten")
    pair.hang()
    if when == "before":
        pair.attach(**rule)
    outlast()
    pair.answer()
    assert pair.curfew.stop() == []


def test_socket_shared_with_an_unselected_process_is_left_alone(sandbox):
    pair = Pair(sandbox, "python").connect()
    pair.client.fork()
    pair.client.must("send", REQUEST)
    pair.server.receive(len(REQUEST))
    pair.attach(response=DEADLINE)
    outlast()
    pair.client.begin("recv", len(REPLY))
    pair.server.send(REPLY)
    assert pair.client.result().data == REPLY
    assert pair.curfew.stop() == []


def test_shared_socket_is_taken_when_a_selected_thread_blocks_on_it(sandbox):
    pair = Pair(sandbox, "python").connect()
    pair.client.fork()
    pair.hang()
    pair.attach(response=DEADLINE).assert_ended_by("response")


def test_busy_connection_is_adopted_unharmed(sandbox):
    """Packets race the snapshot: calls are in full flow while curfew starts."""
    peer = Peer(sandbox, "timed-echo")
    client = Client(sandbox)
    client.connect(peer)
    for _ in range(1000):
        client.begin("call", 4, b"1000")
    curfew = attach(sandbox, client, to=peer, response=DEADLINE, ack=DEADLINE)
    assert all(client.result().ok for _ in range(1000))
    outlast()
    assert_aborted(client.call(b"600000000"))
    assert_timeouts(curfew, "response")


def test_call_that_this_hosts_firewall_has_been_dropping(sandbox):
    pair = Pair(sandbox).connect()
    with sandbox.firewall("output", f"tcp dport {pair.listener.port} drop"):
        pair.client.begin("call", len(REPLY), REQUEST)
        outlast(2 * DEADLINE_MS)
        (entry,) = list_sockets(sandbox, pair.client.pid)
        assert entry["waiting"] == "ack"
        pair.attach(ack=DEADLINE).assert_ended_by("ack")


def test_thousands_of_inherited_descriptors_come_down_to_their_connections(sandbox):
    """Enough for the survey to fold its list several times on the way."""
    listener = Listener(sandbox)
    listener.sock.listen(1000)
    script = ('for i in {1..500}; do exec {fd}<>/dev/tcp/$0/$1; done; '
              'for i in {1..30}; do sleep 1h & done; echo $!; wait')
    parent = sandbox.spawn("bash", "-c", script, listener.host, listener.port)
    child = parent.stdout.next("the workers")
    held = list_sockets(sandbox, parent.pid)
    assert len(held) == len({entry["local"] for entry in held}) == 500
    assert {entry["pid"] for entry in held} == {parent.pid}
    assert "left 500 connections" in invoke(sandbox, "cut", pid=child, to=listener).stderr.text
