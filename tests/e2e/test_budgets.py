"""`budgets` in a policy, and the ladder within a rule, as `check` and the daemon treat them."""

import json
import re

import pytest

from check_support import check, diagnostics
from harness import Daemon, invoke, policy_text
from support import assert_fields

CHAIN = "[{rule: api, attempts: 2}, {rule: db}]"


def rules(**keys_by_name):
    return policy_text([{"name": name, "match": {"to": f":{port}"}} | keys
                        for port, (name, keys) in enumerate(keys_by_name.items(), 1)])


def budget(chain=CHAIN, total="5s"):
    return f"budgets:\n  - name: checkout\n    total: {total}\n    chain: {chain}\n"


def check_together(sandbox, *texts, **options):
    """Run one `check` on files that are named 0.yaml, 1.yaml and so on."""
    paths = [sandbox.directory / f"{number}.yaml" for number in range(len(texts))]
    for path, text in zip(paths, texts):
        path.write_text(text)
    return invoke(sandbox, "check", *paths, **options)


def verdicts(sandbox, *texts):
    process = check_together(sandbox, *texts, json=True)
    return process.status, [json.loads(line) for line in process.stdout.lines]


@pytest.mark.parametrize("api, db", [
    ({"total": "2s"}, {"response": "1500ms", "connect": "3s"}),
    ({"response": "2.5s"}, {"read": "2.5s"}),
    ({"response": "2s", "mode": "observe"}, {"total": "1s", "response": "500ms"}),
], ids=["usual", "exact", "observed"])
def test_budget_that_fits_passes(sandbox, api, db):
    report = check(sandbox, rules(api=api, db=db) + budget())
    assert report["diagnostics"] == []
    (verdict,) = report["budgets"]
    assert_fields(verdict, name="checkout", ok=True, total_us=5_000_000, split=None)


@pytest.mark.parametrize("api, db, column, words", [
    ({"total": "3s"}, {"response": "1s"}, 20, "can take 6s (total 3s x 2 attempts)"),
    ({"total": "1s"}, {"response": "1001ms"}, 46, "'api' above it gives up after 1s (total)"),
    ({"total": "2s", "response": "1s"}, {"total": "1.5s"}, 46, "gives up after 1s (response)"),
    ({"total": "2s"}, {"total": "9s", "response": "1s"}, 46, "can take 9s"),
    ({"total": "2s"}, {"response": "9s", "cancel": {"after": "8s"}}, 46, "cancel.after: "),
    ({"total": "2s"}, {"connect": "1s"}, 46, "can wait for ever"),
    ({"total": "2s", "mode": "ignore"}, {"response": "1s"}, 20, "{mode: enforce, total: 2s}"),
], ids=["top", "inversion", "sooner-key", "longer-key", "cancel", "unbounded", "ignored"])
def test_budget_that_does_not_fit_fails_with_a_split_that_passes(sandbox, api, db, column, words):
    status, (report,) = verdicts(sandbox, rules(api=api, db=db) + budget())
    assert (status, report["ok"], report["valid"]) == (1, False, True)
    (error,) = diagnostics(report, "error")
    assert_fields(error, line=9, column=column)
    assert words in error["message"]

    from_json, from_text = ({"api": dict(api), "db": dict(db)} for _ in range(2))
    for hop in report["budgets"][0]["split"]:
        from_json[hop.pop("rule")] |= {
            key.removesuffix("_us"): value if key == "mode" else f"{value}us"
            for key, value in hop.items()}
    for name, keys in re.findall(r"'(\w+)' {(.*?)}", error["message"]):
        from_text[name] |= dict(re.findall(r"(\w+)(?:\.after)?: ([^,]+)", keys))
    for mended in from_json, from_text:
        assert check(sandbox, rules(**mended) + budget())["diagnostics"] == []


def test_failure_is_told_as_compilers_do(sandbox):
    process = check_together(sandbox, rules(api={"total": "3s"}, db={"read": "1s"}) + budget())
    assert process.status == 1
    assert process.stderr.lines == [
        f"{sandbox.directory}/0.yaml:9:20: error: budget 'checkout': 'api' can take 6s (total 3s "
        "x 2 attempts), but the budget's total is 5s; this split of 5s fits: 'api' {total: 2.2s}, "
        "'db' {read: 1s}"]
    assert process.stdout.text.endswith("0.yaml: failed, 1 deadline out of order")


def test_longest_chain_gets_its_whole_split_or_none(sandbox):
    names = [f"{number:0128}" for number in range(32)]
    text = rules(**{name: {"response": "365d"} for name in names})
    status, (patient, hopeless) = verdicts(
        sandbox, text + budget(json.dumps(names)),
        text + budget(json.dumps([{"rule": name, "attempts": 100} for name in names])))
    assert status == 1
    assert re.findall(r"'(\d+)' {", patient["diagnostics"][0]["message"]) == names
    assert "allow fewer attempts" in hopeless["diagnostics"][0]["message"]
    assert hopeless["budgets"][0]["split"] is None


def test_malformed_budget_is_an_invalid_policy(sandbox):
    cases = {
        "budgets: {total: 5s}\n": "'budgets' must be a list",
        "budgets: [5s]\n": "a budget must be a map",
        "budgets: [{chain: [db]}]\n": "needs 'total'",
        "budgets: [{total: 5s}]\n": "needs 'chain'",
        "budgets: [{totl: 5s, chain: [db]}]\n": "did you mean 'total'",
        "budgets: [" + "{total: 5s, chain: [db]}," * 1001 + "]\n": "limit of 1,000 budgets",
        budget() + budget().removeprefix("budgets:\n"): "duplicate budget name",
        budget(total="5"): "needs a unit",
        budget("[]"): "1 to 32 hops",
        budget("db"): "1 to 32 hops",
        budget(str([f"hop{number}" for number in range(33)])): "1 to 32 hops",
        budget("[{attempts: 2}]"): "needs 'rule'",
        budget("[{rule: [db]}]"): "plain value",
        budget("[{rule: db, retries: 2}]"): "the keys are rule, attempts",
        budget("[db, db]"): "in this chain already",
        budget("[apu]"): "did you mean 'api'",
        budget("[elsewhere]"): "unknown rule 'elsewhere'",
    } | {budget(f"[{{rule: db, attempts: {count}}}]"): "takes 1 to 100"
         for count in ["0", "-1", "1.5", "two", "101", "9" * 30]}
    text = rules(api={"total": "2s"}, db={"response": "1s"})
    status, reports = verdicts(sandbox, *(text + case for case in cases))
    assert status == 2
    for report, words in zip(reports, cases.values(), strict=True):
        (error,) = report["diagnostics"]
        assert not report["valid"] and words in error["message"] and error["line"] >= 6


def test_chain_reaches_across_files_and_policies(sandbox):
    gateway, quick, slow = (rules(api={"total": "2s"}), rules(db={"response": "1s"}),
                            rules(db={"response": "3s"}))
    assert verdicts(sandbox, gateway + budget(), quick, quick)[0] == 0
    assert verdicts(sandbox, budget(), gateway, slow)[0] == 1
    assert invoke(sandbox, "check", sandbox.directory).status == 1
    assert verdicts(sandbox, gateway + budget(), slow, "rules: 3")[0] == 2
    # A policy's own rule comes before any other's.
    assert verdicts(sandbox, slow, gateway, quick + budget())[0] == 0
    status, reports = verdicts(sandbox, gateway + budget(), quick, slow)
    assert status == 2 and "rename one" in reports[0]["diagnostics"][0]["message"]


def test_cancel_must_come_before_the_deadline(sandbox):
    status, reports = verdicts(sandbox, *(rules(db=keys | {"cancel": "1s"}) for keys in [
        {"response": "1001ms"}, {"response": "1s"}, {"total": "1s", "response": "1s"},
        {"total": "500ms"}, {"response": "1s", "mode": "ignore"}]))
    assert status == 1
    assert [report["ok"] for report in reports] == [True, False, False, False, True]
    (error,) = reports[3]["diagnostics"]
    assert error["line"] == 4 and "total 500ms comes first" in error["message"]


def test_daemon_only_warns(sandbox):
    """Of a rule that it lacks too, since that may be in another host's policy."""
    daemon = Daemon(sandbox, rules(api={"total": "3s"}, db={"total": "1s", "cancel": "2s"})
                    + budget())
    assert "warning: budget 'checkout'" in daemon.process.stderr.text
    assert "warning: cancel 2s cannot act" in daemon.process.stderr.text
    reload = daemon.reload(rules(api={"total": "2s"}) + budget())
    assert "warning: this policy has no rule 'db'" in reload.stderr.text
    for invalid in rules(api={"total": "2s"}) + budget(total="5"), budget():
        daemon.write(invalid)
        assert daemon.invoke("reload").status == 2
