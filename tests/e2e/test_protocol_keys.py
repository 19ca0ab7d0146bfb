"""`protocol`, `commands`, `transaction`, `cancel` and `replay`, in policies and as flags."""

import os

import pytest

from check_support import MATCH, check, diagnostics, located, positions
from database_support import CANCELLER, LIMIT, LIMIT_MS, Bed, assert_failed, private_file
from harness import Daemon, attach, invoke, policy_text
from harness.databases import NOBODY, Postgres, Redis
from support import DEADLINE, DEADLINE_MS, assert_refused, assert_timeouts, outlast

GOOD = {"match": {"to": "10.0.0.9:3306"}, "response": "2s"}

# A key with ^ before its mistake, and what the message must mention.
MISTAKES = {
    "protocol": ("protocol: ^postgress", "postgres"),
    "protocol-list": ("protocol: ^[redis, mysql]", "protocol"),
    "replay": ("replay: ^denny", "deny"),
    "transaction": ("transaction: ^5", "5s"),
    "commands-list": ("commands: ^[KEYS]", "commands"),
    "commands-duration": ("commands: {KEYS: ^2}", "2s"),
    "commands-repeated": ("commands: {KEYS: 1s, ^keys: 2s}", "keys"),
    "commands-empty-key": ("commands: {^'': 1s}", ""),
    "commands-path-without-slash": ("commands: {^GET reports: 1s}", "reports"),
    "commands-long-key": (f"commands: {{^/{'a' * 200}: 1s}}", "200"),
    "cancel-key": ("cancel: {after: 1s, ^credential: /a}", "credentials"),
    "cancel-duration": ("cancel: {after: ^1}", "1s"),
    "cancel-list": ("cancel: ^[1s]", "cancel"),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_mistake_is_located_and_explained(sandbox, case):
    marked, mention = MISTAKES[case]
    text, expected = located(f"{MATCH}    response: 3s\n    {marked}\n")
    errors = diagnostics(check(sandbox, text), "error")
    assert positions(errors) == expected, errors
    assert mention in errors[0]["message"]


def test_cancel_needs_after(sandbox):
    (error,) = diagnostics(check(sandbox, policy_text([GOOD | {"cancel": {}}])), "error")
    assert error["line"] == 4 and "after" in error["message"]


@pytest.mark.parametrize("count, is_ok", [(1000, True), (1001, False)])
def test_limit_on_commands(sandbox, count, is_ok):
    commands = {f"/path/{number}": "1s" for number in range(count)}
    assert check(sandbox, policy_text([GOOD | {"commands": commands}]))["ok"] == is_ok


# Keys that deserve one warning, and what that must mention.
DOUBTS = {
    "transaction-for-redis": ({"protocol": "redis", "transaction": "5s"}, "transaction"),
    "transaction-for-tls": ({"protocol": "tls", "transaction": "5s"}, "transaction"),
    "cancel-for-http": ({"protocol": "http", "cancel": {"after": "1s"}}, "cancel"),
    "commands-for-postgres": ({"protocol": "postgres", "commands": {"KEYS": "3s"}}, "commands"),
    "commands-for-opaque": ({"protocol": "opaque", "commands": {"KEYS": "3s"}}, "commands"),
    "mysql-without-credentials": ({"protocol": "mysql", "cancel": {"after": "1s"}}, "credentials"),
    "absent-credentials": ({"cancel": {"after": "1s", "credentials": "/absent.cnf"}}, "absent.cnf"),
}


@pytest.mark.parametrize("case", DOUBTS)
def test_doubtful_key_gets_a_warning(sandbox, case):
    keys, mention = DOUBTS[case]
    (warning,) = check(sandbox, policy_text([GOOD | keys]))["diagnostics"]
    assert (warning["severity"], warning["line"]) == ("warning", 4)
    assert mention in warning["message"]


def cancelling(path, **keys):
    return policy_text([GOOD | {"cancel": {"after": "1s", "credentials": path}} | keys])


@pytest.mark.parametrize("match", [{"to": ":3306"}, {"exe": "java"}], ids=["port", "no-to"])
def test_credentials_that_would_go_anywhere_get_a_warning(sandbox, match):
    policy = cancelling(private_file(sandbox, CANCELLER), match=match)
    (warning,) = check(sandbox, policy)["diagnostics"]
    assert warning["severity"] == "warning" and "credentials" in warning["message"]


@pytest.mark.parametrize("mode, owner", [(0o604, 0), (0o640, 0), (0o620, 0), (0o600, NOBODY)],
                         ids=["world", "group", "group-writable", "not-roots"])
def test_credentials_that_others_can_reach_are_an_error(sandbox, mode, owner):
    path = private_file(sandbox, CANCELLER)
    path.chmod(mode)
    os.chown(path, owner, 0)
    (error,) = check(sandbox, cancelling(path))["diagnostics"]
    assert error["severity"] == "error" and str(path) in error["message"]
    daemon = invoke(sandbox, "daemon", policy=sandbox.directory / "checked.yaml",
                    cgroup=sandbox.cgroup(), socket=sandbox.directory / "control.sock")
    assert daemon.status == 2 and "other secret" not in daemon.stderr.text


def test_check_needs_no_access_to_the_credentials(sandbox, unprivileged_curfew):
    policy = sandbox.directory / "policy.yaml"
    policy.write_text(cancelling(private_file(sandbox, CANCELLER)))
    process = sandbox.spawn(*unprivileged_curfew, "check", policy)
    assert process.finish() == 0 and "warning" not in process.stderr.text


def test_every_value_is_accepted_in_rules_and_defaults(sandbox):
    defaults = {"protocol": "auto", "transaction": "5s", "replay": "deny", "response": "2s",
                "cancel": {"after": "1s"},
                "commands": {"KEYS": "2s", "get /a/*": "30s", "/poll": "off", "POST": "2s"}}
    unused = {"transaction": "off", "cancel": "off", "commands": "off"}
    keys = [unused | {"protocol": protocol}
            for protocol in ["http", "http2", "tls", "redis", "mysql", "postgres", "opaque"]]
    keys += [{"replay": replay} for replay in ["auto", "allow", "deny"]]
    keys += [{"cancel": {"after": "1s", "credentials": private_file(sandbox, CANCELLER)}}]
    keys += [{"response": "off"} | unused | {key: defaults[key]} for key in unused]
    rules = [{"match": {"to": f"10.0.0.9:{port}"}} | rule for port, rule in enumerate(keys, 1)]
    assert check(sandbox, policy_text(rules, defaults))["diagnostics"] == []


def test_commands_are_inherited_unless_off(sandbox):
    bed = Bed(sandbox, Redis)
    bed.curfew = Daemon(sandbox, policy_text(
        [{"match": {"to": "127.0.0.1"}}, {"match": {"to": "127.0.0.2"}, "commands": "off"}],
        {"response": LIMIT, "commands": {"PING": DEADLINE}}))
    sessions = [bed.client.connect(bed.server.at(host), bed.server.driver)
                for host in ["127.0.0.1", "127.0.0.2"]]
    with bed.server.frozen():
        for session in sessions:
            session.begin("query", "PING")
        assert [bed.event_of(session)["timeout_us"] // 1000 for session in sessions] == [
            DEADLINE_MS, LIMIT_MS]


def test_cancel_and_transaction_are_inherited_unless_off(sandbox):
    bed = Bed(sandbox, Postgres)
    bed.curfew = Daemon(sandbox, policy_text(
        [{"match": {"to": "127.0.0.1"}},
         {"match": {"to": "127.0.0.2"}, "cancel": "off", "transaction": "off"}],
        {"response": "1h", "cancel": {"after": DEADLINE}, "transaction": LIMIT}))
    inheriting = bed.connect()
    exempt = bed.client.connect(bed.server.at("127.0.0.2"), bed.server.driver)
    for session in exempt, inheriting:
        session.query("BEGIN")
        session.begin("query", bed.server.sleep(60))
    assert_failed(inheriting.result(), DEADLINE_MS)
    bed.curfew.wait_events(2)
    outlast(DEADLINE_MS / 2)
    assert {event["kind"]: event["local"] for event in bed.curfew.events} == dict.fromkeys(
        ["cancel", "transaction"], inheriting.local)
    assert exempt.waiting


def test_flags_take_effect(sandbox):
    bed = Bed(sandbox, Postgres)
    curfew = attach(sandbox, bed.client, protocol="postgres", transaction=DEADLINE, replay="allow")
    bed.connect().query("BEGIN")
    assert_timeouts(curfew, "transaction")


@pytest.mark.parametrize("flag, value, mention", [
    ("protocol", "postgress", "postgres"), ("replay", "denny", "deny"), ("transaction", "5", "5s"),
])
def test_wrong_flag_is_refused(sandbox, flag, value, mention):
    process = invoke(sandbox, "run", "--response", "1s", f"--{flag}", value, "--", "true")
    assert_refused(process, 2, mention)
