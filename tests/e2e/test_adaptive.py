"""Deadlines that follow the peer. tests/unit/test_adaptive.c has what takes minutes."""

import time

from database_support import assert_failed
from guard_support import Plays, Watch, eventually
from harness import Daemon
from harness.databases import Postgres
from harness.sessions import PythonClient
from harness.web_client import WebClient
from harness.web_server import GoServer
from support import (DEADLINE, DEADLINE_MS, HTTP_REQUEST, NEVER, REPLY, REQUEST, assert_aborted,
                     outlast, run_all)

adaptations = Plays()
ADAPTIVE = {"adaptive": {"min": DEADLINE, "max": NEVER}}
MAX_US = 3600_000_000
REDIS_GET = b"*2\r\n$3\r\nGET\r\n$1\r\nk\r\n"
HTTP_204 = b"HTTP/1.1 204 No Content\r\n\r\n"


def call(stage, request=REQUEST, reply=REPLY, pause=0):
    stage.client.begin("call", len(reply), request)
    stage.server.receive(len(request))
    time.sleep(pause)
    stage.server.send(reply)
    assert stage.client.result().ok


def learn(stage, *exchange, pause=0):
    """Returns the deadline, in microseconds."""
    for _ in range(70):
        call(stage, *exchange, pause=pause)
    learnt = stage.guard()["response_us"]
    assert DEADLINE_MS * 1000 <= learnt < MAX_US
    return learnt


def assert_cut(stage, request, deadline_us):
    stage.ask(request)
    assert_failed(stage.client.result(), deadline_us // 1000)
    assert stage.wait_event("timeout")["timeout_us"] == deadline_us


@adaptations(response=ADAPTIVE)
def starts_at_max(stage):
    stage.connect().assert_spared()
    assert stage.guard()["response_us"] == MAX_US


@adaptations(response=ADAPTIVE)
def opaque(stage):
    learnt = learn(stage.connect())
    assert_cut(stage.connect(), REQUEST, learnt)


@adaptations(response=ADAPTIVE)
def http(stage):
    assert_cut(stage, HTTP_REQUEST, learn(stage.connect(), HTTP_REQUEST, HTTP_204))


@adaptations(kind="python", response=ADAPTIVE)
def tls_handshake_keeps_the_longest(stage):
    stage.connect().start_tls()
    learnt = learn(stage)
    stage.connect().client.begin("tls")
    outlast()
    stage.server.start_tls()
    assert stage.client.result().ok
    assert_cut(stage, REQUEST, learnt)


@adaptations(response=ADAPTIVE, commands={"KEYS": "2h"})
def commands_that_may_be_slow_keep_their_time_and_teach_nothing(stage):
    learnt = learn(stage.connect(), REDIS_GET, b"+OK\r\n")
    for request in (b"*2\r\n$4\r\nKEYS\r\n$1\r\n*\r\n",
                    b"*3\r\n$5\r\nBLPOP\r\n$1\r\nk\r\n$2\r\n60\r\n"):
        call(stage, request, b"*0\r\n", pause=2 * learnt / 1e6)
    assert_cut(stage, REDIS_GET, learnt)


@adaptations(response=ADAPTIVE)
def rises_with_the_peers_latency(stage):
    learnt = learn(stage.connect())
    call(stage, pause=0.51 * learnt / 1e6)
    assert stage.guard()["response_us"] > learnt


@adaptations(response=ADAPTIVE)
def outage_moves_nothing_and_a_slower_peer_is_found_out(stage):
    learnt = learn(stage.connect())

    def is_reprieved():
        stage.connect().ask()
        time.sleep(2 * learnt / 1e6)
        assert stage.guard()["response_us"] == learnt
        if stage.client.waiting:
            return True
        assert_aborted(stage.client.result())

    eventually(is_reprieved, "a call to be let run")
    stage.answer()
    assert stage.guard()["response_us"] == MAX_US
    assert len(stage.events("timeout", timeout_us=learnt)) == len(stage.events("timeout")) >= 5


@adaptations(response=ADAPTIVE, mode="observe")
def observing_reports_the_learnt_deadline(stage):
    learnt = learn(stage.connect())
    stage.ask()
    assert stage.wait_event("timeout", action="observed")["timeout_us"] == learnt
    stage.answer()


def test_adaptive_deadlines(sandbox):
    adaptations.perform(sandbox)


def test_real_clients_are_cut_at_the_learnt_deadline(sandbox):
    web, database = GoServer(sandbox, quiet=True), Postgres(sandbox)
    peers = {"go-h2c": web.sites["h2c"], "go": web.sites["h2_tls13"], "sql": database}
    daemon = Daemon(sandbox, [{"name": name, "match": {"to": peer}, "response": ADAPTIVE}
                              for name, peer in peers.items()])

    def hang_on_the_web(library, site):
        client = WebClient(sandbox, library)
        client.fetch(site.request(path="/" + 400 * "x", size=100), site.request(), rounds=70)
        return client.attempt(site.visible_hang())

    def hang_in_sql():
        session = PythonClient(sandbox).connect(database)
        session.must("repeat", 70)
        return session.do("query", database.sleep(60))

    jobs = {name: lambda name=name: hang_on_the_web(name, peers[name]) for name in ["go-h2c", "go"]}
    for name, result in run_all(jobs | {"sql": hang_in_sql}).items():
        assert_failed(result, DEADLINE_MS)
        watch = Watch(daemon, name)
        assert watch.wait_event("timeout")["timeout_us"] == watch.guard()["response_us"] < MAX_US
