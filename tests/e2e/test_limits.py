"""Bulkheads and rate limits: exact counts that never leak."""

import collections
import errno
import time

from guard_support import ABORTED, REFUSED, Plays, Stage, eventually, govern
from harness import CURFEW, Client, Daemon, Peer, attach, flags
from support import (DEADLINE, HTTP_REPLY, HTTP_REQUEST, NEVER, REQUEST, Pair, assert_aborted,
                     assert_fields)

limits = Plays()


def endings(burst, count):
    """What became of a burst's calls, once that many have ended."""
    burst.stdout.wait(lambda lines: len(lines) >= count, f"{count} calls to end")
    return collections.Counter(burst.stdout.lines)


@limits(max_connections=2)
def connections_come_free_however_they_end(stage):
    stage.connect()
    for end in (lambda pair: pair.client.must("close"), lambda pair: pair.client.process.kill(),
                lambda pair: pair.server.abandon()):
        pair = stage.another().connect()
        stage.assert_connect_refused(stage.another().client)
        end(pair)
        stage.wait_counts(connections=1)
    stage.wait_refusals("rejected", 3, kind="max_connections", action="refused")
    stage.wait_counts(rejected=3, short_circuited=0, breaker=None)


@limits(max_connections=1, connect=DEADLINE, response=DEADLINE, replay="allow")
def failed_connects_and_timeouts_take_no_place(stage):
    stage.listener.drop_packets()
    assert_aborted(stage.dial(), errnos=(errno.ECONNABORTED, errno.ETIMEDOUT))
    stage.listener.pass_packets()
    stage.client.must("use", 1)
    stage.connect().ask()
    assert_aborted(stage.client.result())
    stage.listener.sock.close()
    for slot in 2, 3:
        stage.client.must("use", slot)
        stage.assert_connect_refused()
    stage.wait_counts(connections=0, in_flight=0, rejected=0)


@limits(kind="python", max_connections=1)
def forked_child_shares_the_count(stage):
    stage.connect().client.fork()
    stage.client.must("use", 1)
    stage.assert_connect_refused()
    stage.wait_counts(connections=1, rejected=1)


@limits(max_in_flight=1)
def calls_come_free_however_they_end(stage):
    for end in (Pair.answer, lambda pair: pair.client.process.kill(),
                lambda pair: pair.server.close(), lambda pair: pair.server.abandon()):
        pair = stage.another().connect()
        pair.ask()
        stage.assert_request_refused(stage.connect().server)
        end(pair)
        stage.wait_counts(in_flight=0)
    stage.connect().exchange()
    stage.wait_refusals("rejected", 4, kind="max_in_flight", action="refused")


@limits(max_in_flight=2)
def pipeline_counts_whole_and_until_its_last_byte(stage):
    stage.connect().client.must("send", 3 * HTTP_REQUEST)
    stage.server.receive(3 * len(HTTP_REQUEST))
    stage.wait_counts(in_flight=3)
    for part, left in (HTTP_REPLY + HTTP_REPLY[:-1], 2), (HTTP_REPLY[-1:], 1), (HTTP_REPLY, 0):
        stage.server.send(part)
        stage.client.must("recv", len(part))
        stage.wait_counts(in_flight=left, rejected=0)


@limits(request_rate="3/1h")
def request_rate(stage):
    stage.connect()
    for _ in range(3):
        stage.exchange()
    stage.assert_request_refused(stage.server)
    stage.wait_refusals("rejected", 1, kind="request_rate")


@limits(request_rate="3/1h")
def pipeline_beyond_the_rate_passes_and_uses_it_up(stage):
    pipeliner = stage.another().connect()
    pipeliner.client.must("send", 5 * HTTP_REQUEST)
    pipeliner.server.receive(5 * len(HTTP_REQUEST))
    stage.assert_request_refused(stage.connect().server)


@limits(connect_rate="10/s")
def rate_comes_back_with_time(stage):
    start, admitted = time.monotonic(), 0
    while admitted < 15:
        admitted += stage.dial().ok
        time.sleep(0.01)
    assert time.monotonic() - start >= 0.5


@limits(mode="observe", max_connections=1, max_in_flight=1)
def observing_refuses_nothing(stage):
    stage.connect().exchange()
    stage.another().connect().ask()
    stage.exchange()
    for kind in "max_connections", "max_in_flight":
        stage.wait_refusals("rejected", 1, kind=kind, action="observed")
    stage.wait_counts(connections=2, in_flight=1)


def test_limits(sandbox):
    limits.perform(sandbox)


def test_counts_are_exact_in_the_first_burst_of_new_and_forked_processes(sandbox):
    stages = {key: Stage(sandbox, key, **{key: value}) for key, value in {
        "max_connections": 7, "connect_rate": "7/1h", "max_in_flight": 7, "request_rate": "7/1h",
    }.items()}
    govern(sandbox, *stages.values())
    for key, stage in stages.items():
        if "connect" in key:
            assert endings(stage.burst(16, 3), 48) == {"ok": 7, REFUSED: 41}
        else:
            assert endings(stage.burst(16, 3, "ping"), 41) == {ABORTED: 41}
        stage.wait_counts(connections=7, in_flight=7 * ("connect" not in key), rejected=41)
    for stage in stages.values():
        stage.wait_refusals("rejected", 41)
    (sandbox.cgroup() / "cgroup.kill").write_text("1")
    for stage in stages.values():
        stage.wait_counts(connections=0, in_flight=0)


def test_each_service_has_its_own_count_from_the_first_connect(sandbox):
    """These rules look at the process, and take the service's name from it."""
    stage = Stage(sandbox, "main", "python")
    rule = stage.rule(max_connections=1)
    stage.curfew = Daemon(sandbox, [
        {"match": {"to": stage.listener, "exe": "go-client"}, "mode": "ignore"}, rule])
    stage.connect()
    stage.another().connect()
    exempt = stage.another("go")
    assert len(exempt.connect_pool(2)) == 2
    newcomer = Client(sandbox, "python")
    stage.wait_counts(connections=1, rejected=0)
    newcomer.fork()
    stage.assert_connect_refused(newcomer)
    assert sorted(guard["rejected"] for guard in stage.guards()) == [0, 1]


def test_counts_outlast_reloads_and_pauses(sandbox):
    stage = Stage(sandbox, "main", max_connections=2, max_in_flight=1)
    early = [stage.another().connect() for _ in range(3)]
    daemon = govern(sandbox, stage)
    early[0].ask()
    stage.wait_counts(connections=3, in_flight=1)
    stage.assert_connect_refused()

    daemon.reload([{"match": {"to": ":1"}, "connect": NEVER}, stage.keys | {"max_connections": 4}])
    stage.wait_counts(connections=3, in_flight=1, rejected=1)
    stage.assert_request_refused(stage.connect().server)

    daemon.must("pause")
    stage.connect().exchange()
    stage.another().connect()
    daemon.must("resume")
    stage.wait_counts(connections=5, in_flight=1)
    stage.assert_connect_refused(Client(sandbox))

    stage.name = "renamed"
    daemon.reload([stage.keys | {"name": "renamed"}])
    stage.wait_counts(connections=5, in_flight=1, rejected=0)
    daemon.reload([stage.rule(name="renamed", response=NEVER)])
    stage.connect().exchange()
    eventually(lambda: not daemon.status()["guards"], "the guards to go")
    daemon.reload([stage.keys | {"name": "renamed"}])
    stage.wait_counts(connections=5, in_flight=1)
    early[0].answer()
    (sandbox.cgroup() / "cgroup.kill").write_text("1")
    stage.wait_counts(connections=0, in_flight=0)


def test_reloads_amid_calls_refuse_nothing_and_leak_nothing(sandbox):
    peer = Peer(sandbox, "echo")
    rule = {"match": {"to": peer}, "service": "app", "max_connections": 3, "max_in_flight": 2,
            "breaker": {"consecutive_failures": 1}}
    daemon = Daemon(sandbox, [rule | {"name": "a"}])
    clients = [Client(sandbox) for _ in range(3)]
    for client in clients:
        client.connect(peer)
    for name in "abaabba":
        for client, work in zip(clients, [("pingpong", 800), ("pingpong", 800), ("churn", 150)]):
            client.begin(*work)
        daemon.reload([rule | {"name": name}])
        assert [client.result().error for client in clients] == ["", "", ""]
    (guard,) = daemon.status()["guards"]
    assert_fields(guard, connections=3, in_flight=0, breaker="closed")
    assert daemon.stop() == []


def test_flags_of_run(sandbox):
    stage = Stage(sandbox, "main")
    stage.client = Client(sandbox, "python", prefix=[
        CURFEW, "run", *flags(to=stage.listener, max_connections=2, max_in_flight=1), "--"])
    _, second = stage.connect_pool(2)
    stage.client.must("use", 2)
    stage.assert_connect_refused()
    stage.client.must("use", 0)
    stage.client.must("send", REQUEST)
    stage.client.must("use", 1)
    stage.assert_request_refused(second)
    for words in "max_connections 2, max_in_flight 1", "1 call refused: over max_in_flight":
        stage.client.process.stderr.wait_for(words)


def test_flags_of_attach(sandbox):
    stage = Stage(sandbox, "main", standby="127.0.0.1")
    stage.curfew = attach(sandbox, stage.client, to=stage.listener, breaker=True,
                          fallback=stage.standby, connect_rate="20/h", request_rate="20/h")
    for _ in range(20):
        stage.trip()
    assert stage.dial().ok
    stage.server = stage.standby.accept()
    for _ in range(20):
        stage.exchange()
    stage.assert_request_refused(stage.server)
    assert [(event["event"], event.get("kind")) for event in stage.curfew.stop()] == [
        ("breaker", None), ("short_circuited", "fallback"), ("rejected", "request_rate")]
