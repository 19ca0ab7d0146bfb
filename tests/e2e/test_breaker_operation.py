"""Breakers as an operator meets them: overrides, counts, storms, and curfew's own failure."""

import json
import time

import pytest

from guard_support import BRITTLE, Stage, eventually, govern
from harness import invoke
from harness.prometheus import Page
from support import DEADLINE, NEVER, REPLY, REQUEST, assert_aborted, assert_fields, assert_refused


def test_overrides(sandbox):
    stage = Stage(sandbox, "orders db", breaker=BRITTLE)
    other = Stage(sandbox, "other", breaker="on")
    plain = Stage(sandbox, "plain", max_connections=9)
    daemon = govern(sandbox, stage, other, plain)

    stage.override("open")
    sent = sandbox.counter("IpOutRequests")
    stage.assert_connect_refused()
    assert sandbox.counter("IpOutRequests") == sent
    other.connect().exchange()
    daemon.reload()
    stage.assert_connect_refused()

    stage.override("close")
    for _ in range(2):
        stage.trip()
    stage.connect().exchange()
    stage.override("open")
    stage.assert_request_refused(stage.server)

    stage.override("auto")
    stage.trip()
    stage.assert_connect_refused()
    events = stage.wait_states("closed", "open", "closed", "open")
    assert [event["cause"] for event in events[:3]] == 3 * ["operator"]

    daemon.must("pause")
    stage.connect().exchange()
    daemon.must("resume")
    stage.assert_request_refused(stage.server)
    daemon.reload([stage.keys | {"breaker": "off", "max_connections": 9}, plain.keys])
    stage.connect().exchange()

    assert_refused(daemon.invoke("breaker", "open", "plain"), 1, "has no breaker")
    assert_refused(daemon.invoke("breaker", "open", "other"), 1, "no rule is named")
    assert_refused(daemon.invoke("breaker", "shut", "plain"), 2, "shut")
    assert_refused(daemon.invoke("breaker", "open"), 2, "an action and a rule")


def test_storm_is_summarised_and_each_outcome_has_a_count_of_its_own(sandbox):
    stage = Stage(sandbox, "main", response=DEADLINE, breaker=BRITTLE, max_connections=1)
    daemon = govern(sandbox, stage, metrics="127.0.0.1:9464")
    storm = stage.another().client
    start = time.monotonic()
    stage.connect()
    for _ in range(300):
        stage.assert_connect_refused(storm)
    stage.ask()
    assert_aborted(stage.client.result())
    for _ in range(700):
        stage.assert_connect_refused(storm)

    counts = {"timeouts": 1, "rejected": 300, "short_circuited": 700}
    for type_ in "rejected", "short_circuited":
        stage.wait_refusals(type_, counts[type_])
        assert len(stage.events(type_)) <= 1 + time.monotonic() - start
    assert len(stage.events("timeout")) == 1
    assert_fields(daemon.rule_status(), **counts)
    page = Page(sandbox)
    assert {name: page.total(f"curfew_{name}_total") for name in counts} == counts
    (row,) = json.loads(daemon.must("top", json=True).stdout.text)["dependencies"]
    assert_fields(row, breaker="open", **counts)
    assert ["main", "app", str(stage.listener), "open", "0", "0", "700", "300", "-"] in [
        line.split() for line in daemon.must("status").stdout.lines]


def test_frozen_curfew_stops_refusing_and_aborts_nothing_when_it_thaws(sandbox):
    stage = Stage(sandbox, "main", response=NEVER, breaker=BRITTLE)
    daemon = govern(sandbox, stage)
    pooled = stage.another().connect()
    pooled.exchange()
    with sandbox.frozen("curfew"):
        # A first connection, which gets no terms now.
        stage.trip()
        pooled.client.begin("call", len(REPLY), REQUEST)
        eventually(lambda: stage.dial().ok, "the lease to lapse")
        assert pooled.server.receive(len(REQUEST)) == REQUEST
    stage.wait_states("open")
    eventually(lambda: not stage.dial().ok, "refusals to resume")
    pooled.answer()
    daemon.process.kill()
    eventually(lambda: stage.dial().ok, "the hooks to go")


@pytest.mark.parametrize("flag, value, mention", [
    ("max_connections", "0", "whole number"), ("max_in_flight", "many", "whole number"),
    ("connect_rate", "100", "100/s"), ("request_rate", "5/fortnight", "not a rate"),
    ("fallback", "db:1", "IP address"), ("fallback", "127.0.0.1:1", "--breaker")])
def test_bad_flags(sandbox, flag, value, mention):
    process = invoke(sandbox, "run", f"--{flag.replace('_', '-')}", value, "--response", NEVER,
                     "--", "true")
    assert_refused(process, 2, mention)
