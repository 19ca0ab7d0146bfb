"""Changing the policy, or pausing it, under open connections and calls in flight."""

import json
import time

import pytest

from harness import FIXTURES, Client, Daemon, Listener, Peer, wait_until
from harness.footprint import holdings, leaving_nothing, wait_no_more_than
from support import (DEADLINE, DEADLINE_MS, LONG_DEADLINE, LONG_DEADLINE_MS, NEVER, REQUEST, Pair,
                     assert_aborted, assert_fields, assert_retired, assert_timeouts, outlast)

UNRELATED = {"match": {"to": ":1"}, "response": "1ms"}
INVALID = "rules:\n  - match: {to: ':1'}\n    respons: 1s\n"


def outlast_long_deadline():
    outlast(LONG_DEADLINE_MS * 0.6)


@pytest.mark.parametrize("means", ["command", "signal"])
def test_reload_reaches_an_open_connection(sandbox, means):
    pair = Pair(sandbox).govern(response=NEVER).connect()
    pair.exchange()
    pair.curfew.write([UNRELATED, pair.rule(name="renamed", response=DEADLINE)])
    if means == "command":
        pair.curfew.reload()
        pair.curfew.process.stderr.wait_for("reloaded")
    else:
        assert "reloaded" in pair.curfew.hang_up()
    assert_fields(pair.assert_covered(), rule="renamed", policy=f"{pair.curfew.policy}:5")


@pytest.mark.parametrize("deadline", ["response", "total", "read"])
@pytest.mark.parametrize("new", [NEVER, "1ms"], ids=["longer", "shorter"])
def test_call_in_flight_keeps_its_deadline(sandbox, deadline, new):
    pair = Pair(sandbox).govern(**{deadline: LONG_DEADLINE}).connect().settle()
    pair.hang()
    pair.reload(**{deadline: new}).assert_ended_by(deadline, LONG_DEADLINE_MS)


@pytest.mark.parametrize("began", ["before-the-verdict", "before-the-daemon"])
def test_call_keeps_the_first_deadline_that_it_was_given(sandbox, began):
    pair = Pair(sandbox)
    seconds = 5  # time enough for a daemon to start, on a busy machine
    if began == "before-the-daemon":
        pair.connect().hang()
        pair.govern(response=f"{seconds}s")
    else:
        pair.govern(response=f"{seconds}s").curfew.process.suspend()
        pair.connect().hang()
        pair.curfew.process.resume()
    pair.settle().reload(response="1ms").assert_ended_by("response", seconds * 1000)


def test_dial_in_flight_keeps_its_deadline(sandbox):
    pair = Pair(sandbox, listener=Peer(sandbox, "no-syn")).govern(connect=LONG_DEADLINE)
    pair.client.begin("connect", pair.listener.host, pair.listener.port)
    wait_until(lambda: "SYN-SENT" in sandbox.run("ss", "-Htn"), "the dial to begin")
    pair.settle().reload(connect="1ms").assert_ended_by("connect", LONG_DEADLINE_MS)


def test_deadline_is_kept_through_many_reloads_and_only_for_that_call(sandbox):
    pair = Pair(sandbox).govern(response=NEVER).connect().settle()
    pair.ask()
    for deadline in ["1ms", "2ms", "3ms", DEADLINE]:
        pair.reload(response=deadline)
    outlast()
    pair.answer()
    pair.assert_covered()


def test_next_call_gets_the_longer_deadline(sandbox):
    pair = Pair(sandbox).govern(response=DEADLINE).connect()
    pair.exchange()
    pair.reload(response=LONG_DEADLINE).assert_covered(deadline_ms=LONG_DEADLINE_MS)


@pytest.mark.parametrize("before", [{"connect": NEVER}, UNRELATED, {"mode": "ignore"}],
                         ids=["tracked", "unmatched", "ignored"])
def test_added_deadline_counts_from_the_start_of_the_call(sandbox, before):
    pair = Pair(sandbox).govern(**before).connect()
    pair.hang()
    time.sleep(1)
    assert pair.reload(response=DEADLINE).assert_ended_by("response")["elapsed_us"] >= 990_000


def test_added_deadline_is_not_early(sandbox):
    pair = Pair(sandbox).govern(connect=NEVER).connect()
    pair.hang()
    pair.reload(response=LONG_DEADLINE).assert_ended_by("response", LONG_DEADLINE_MS)


def test_added_rule_does_not_take_having_sent_last_for_a_hang(sandbox):
    pair = Pair(sandbox).govern(**UNRELATED).connect()
    pair.send_one_way()
    pair.reload(response=DEADLINE).assert_survives_idling()
    pair.assert_covered()


@pytest.mark.parametrize("after", [{"ack": NEVER}, UNRELATED, {"mode": "ignore"}],
                         ids=["deadline", "rule", "ignored"])
def test_call_is_let_go_when_its_deadline_is_removed(sandbox, after):
    pair = Pair(sandbox).govern(response=LONG_DEADLINE).connect()
    pair.ask()
    pair.reload(**after)
    outlast_long_deadline()
    pair.answer()
    assert pair.curfew.stop() == []


def test_change_to_observe_spares_a_call_in_flight(sandbox):
    pair = Pair(sandbox).govern(response=LONG_DEADLINE).connect()
    pair.ask()
    pair.reload(response=LONG_DEADLINE, mode="observe")
    assert_timeouts(pair.curfew, "response", deadline_ms=LONG_DEADLINE_MS, action="observed")
    pair.answer()


def assert_observed_then_aborted(pair, start_enforcing):
    pair.connect().ask()
    assert_timeouts(pair.curfew, "response", action="observed")
    assert pair.client.waiting
    start_enforcing()
    assert_aborted(pair.client.result())
    assert_fields(pair.curfew.wait_events(2)[1], event="timeout", kind="response", action="aborted")


def test_change_to_enforce_ends_an_overdue_call(sandbox):
    pair = Pair(sandbox).govern(response=DEADLINE, mode="observe")
    assert_observed_then_aborted(pair, lambda: pair.reload(response=DEADLINE))


@pytest.mark.parametrize("deadline", ["idle", "max_age"])
def test_shorter_lifetime_applies_at_once(sandbox, deadline):
    pair = Pair(sandbox).govern(**{deadline: NEVER}).connect()
    pair.exchange()
    assert_retired(pair.reload(**{deadline: DEADLINE}).curfew, deadline, DEADLINE_MS)


@pytest.mark.parametrize("deadline", ["idle", "max_age"])
def test_longer_lifetime_applies_at_once(sandbox, deadline):
    pair = Pair(sandbox).govern(**{deadline: LONG_DEADLINE}).connect()
    pair.reload(**{deadline: NEVER})
    outlast_long_deadline()
    pair.exchange()
    assert pair.curfew.stop() == []


def test_invalid_policy_leaves_the_old_one_in_force(sandbox):
    pair = Pair(sandbox).govern(response=DEADLINE).connect()
    daemon = pair.curfew
    daemon.write(INVALID)
    complaint = f"{daemon.policy}:3:5: error:"
    refused = daemon.invoke("reload")
    assert refused.status == 2 and complaint in refused.stderr.text
    daemon.process.stderr.wait_for(complaint)
    daemon.process.stderr.wait_for("reload failed")
    assert "respons" in daemon.status()["reload_error"]
    assert any(line.startswith("!") for line in daemon.must("status").stdout.lines)
    pair.assert_covered()
    assert pair.reload(response=DEADLINE).curfew.status()["reload_error"] is None


@pytest.mark.parametrize("damage", ["invalid", "emptied", "removed"])
def test_signal_with_a_damaged_file_changes_nothing(sandbox, damage):
    pair = Pair(sandbox).govern(response=DEADLINE)
    pair.curfew.write(INVALID if damage == "invalid" else "")
    if damage == "removed":
        pair.curfew.policy.unlink()
    assert "reload failed" in pair.curfew.hang_up()
    pair.connect().assert_covered()


def test_counts_follow_a_rules_name(sandbox):
    pair = Pair(sandbox).govern(response=DEADLINE).connect()
    pair.assert_covered()
    pair.curfew.reload([UNRELATED | {"name": "new"}, pair.rule(response=NEVER)])
    assert [(rule["name"], rule["timeouts"]) for rule in pair.curfew.status()["rules"]] == [
        ("new", 0), ("main", 1)]


def test_reloads_never_harm_healthy_traffic_or_leave_a_gap(sandbox):
    """The rules swap places each time. A mix of two policies would give a call the 1 us trap."""
    echo, silent = Peer(sandbox, "echo", 200), Peer(sandbox, "silent")
    rules = [{"name": "healthy", "match": {"to": echo}, "response": "10s", "total": "20s"},
             {"name": "trap", "match": {"to": ":1"}, "response": "1us"},
             {"name": "hung", "match": {"to": silent, "cmdline": "*epoll"}, "response": "10ms"}]
    daemon = Daemon(sandbox, rules)
    pooled, dialler, victim = Client(sandbox), Client(sandbox, "go"), Client(sandbox, "epoll")
    pooled.connect(echo)
    wait_until(lambda: daemon.rule_of(pooled), "the connection's rule")
    before = holdings(daemon.process.pid)
    for turn in range(30):
        pooled.begin("pingpong", 100)
        for client, peer, calls in [(dialler, echo, 30), (victim, silent, 2)]:
            for _ in range(calls):
                client.begin("connect", peer.host, peer.port)
                client.begin("call", len(REQUEST), REQUEST)
        daemon.reload(rules[turn % 3:] + rules[:turn % 3])
        assert pooled.result().ok and all(dialler.result().ok for _ in range(60))
        for _ in range(2):
            assert victim.result().ok
            assert_aborted(victim.result(), 10)
    events = assert_timeouts(daemon, "response", count=60, deadline_ms=10)
    assert {event["rule"] for event in events} == {"hung"}
    with leaving_nothing(daemon):
        for client in pooled, dialler, victim:
            client.process.kill()
        wait_no_more_than(before, daemon.process.pid)


@pytest.mark.parametrize("before", [{"connect": NEVER}, UNRELATED], ids=["tracked", "unmatched"])
def test_dry_run_says_what_would_be_cut_and_changes_nothing(sandbox, before):
    hung = Pair(sandbox).govern(**before).connect()
    daemon = hung.curfew
    idle = Pair(sandbox, listener=hung.listener).connect()
    patient, watched = Pair(sandbox).connect(), Pair(sandbox).connect()
    idle.exchange()
    for pair in [hung, patient, watched]:
        pair.hang()
    outlast()
    in_force = daemon.status()["rules"]
    daemon.write([hung.rule(name="new", response=DEADLINE), patient.rule(response=NEVER),
                  watched.rule(name="watched", response=DEADLINE, mode="observe")])
    (event,) = map(json.loads, daemon.must("reload", dry_run=True, json=True).stdout.lines)
    assert_fields(event, event="timeout", kind="response", action="observed", rule="new",
                  pid=hung.client.pid, local=str(hung.server.client_address))
    assert str(hung.listener) in daemon.must("reload", dry_run=True).stdout.text
    assert daemon.status()["rules"] == in_force
    hung.answer()
    hung.assert_spared()
    assert daemon.stop() == []


def test_dry_run_lists_ten_thousand_and_counts_the_rest(sandbox):
    sandbox.sysctl("net.core.somaxconn", 1 << 14)
    listener = Listener(sandbox)
    listener.sock.listen(1 << 14)
    sandbox.spawn(FIXTURES / "crowd", listener.host, listener.port, 10_003).stdout.next()
    daemon = Daemon(sandbox, [UNRELATED])
    daemon.write([{"match": {"to": listener}, "idle": "1ms"}])
    preview = daemon.must("reload", dry_run=True)
    assert len(preview.stdout.lines) == 10_000
    assert "would cut 10003 connections" in preview.stderr.lines[-1]


def test_dry_run_spares_a_call_that_would_keep_its_deadline(sandbox):
    pair = Pair(sandbox).govern(response=NEVER).connect().settle()
    pair.hang()
    pair.curfew.write([pair.rule(response="1ms")])
    assert pair.curfew.must("reload", dry_run=True, json=True).stdout.lines == []


def test_dry_run_of_an_invalid_policy_is_not_a_failed_reload(sandbox):
    daemon = Daemon(sandbox, [UNRELATED])
    daemon.write(INVALID)
    refused = daemon.invoke("reload", dry_run=True)
    assert refused.status == 2 and f"{daemon.policy}:3:5: error:" in refused.stderr.text
    assert daemon.status()["reload_error"] is None


def test_pause_outlasts_a_reload_and_resume_ends_overdue_calls(sandbox):
    pair = Pair(sandbox).govern(response=DEADLINE)
    daemon = pair.curfew
    daemon.must("pause")
    daemon.must("pause")
    daemon.reload()
    assert daemon.status()["paused"]
    assert any(line.startswith("!") and "pause" in line.lower()
               for line in daemon.must("status").stdout.lines)
    assert_observed_then_aborted(pair, lambda: daemon.must("resume"))
    assert not daemon.status()["paused"]


def test_pause_spares_a_call_in_flight(sandbox):
    pair = Pair(sandbox).govern(response=LONG_DEADLINE).connect()
    pair.ask()
    pair.curfew.must("pause")
    assert_timeouts(pair.curfew, "response", deadline_ms=LONG_DEADLINE_MS, action="observed")
    pair.answer()


def test_resume_leaves_an_observing_rule_observing(sandbox):
    pair = Pair(sandbox).govern(response=DEADLINE, mode="observe").connect()
    pair.curfew.must("pause")
    pair.curfew.must("resume")
    pair.assert_spared()
    assert {event["action"] for event in pair.curfew.wait_events(2)} == {"observed"}
