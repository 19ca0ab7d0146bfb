"""`curfew check`: errors and where they are, warnings, and limits."""

import json
import os

import pytest

from check_support import MATCH, check, diagnostics, located, positions
from harness import CURFEW, invoke, policy_text

GOOD = {"match": {"to": ":3306"}, "response": "1s"}

# A policy with ^ before its mistake, and what the message must mention.
MISTAKES = {
    "rule-key": (MATCH + "    ^respones: 1s\n", "response"),
    "dashed-key": (MATCH + "    ^max-age: 1h\n", "max_age"),
    "selector": ("rules:\n  - match: {exe: a, ^cmdlin: '*b*'}\n    ack: 1s\n", "cmdline"),
    "top-key": ("^default: {ack: 1s}\n" + MATCH, "defaults"),
    "selector-outside-match": (MATCH + "    ^exe: java\n", "match"),
    "mode": (MATCH + "    mode: ^observ\n", "observe"),
    "bare-number": (MATCH + "    response: ^150\n", "150ms"),
    "unit": (MATCH + "    response: ^150mx\n", "150mx"),
    "zero": (MATCH + "    response: ^0s\n", "0s"),
    "negative": (MATCH + "    response: ^-1s\n", "-1s"),
    "list-for-value": (MATCH + "    response: ^[1s]\n", "response"),
    "keepalive-fraction": (MATCH + "    keepalive: ^1500ms\n", "second"),
    "keepalive-long": (MATCH + "    keepalive: ^10h\n", "9h"),
    "repeated-key": (MATCH + "    ack: 1s\n    ^ack: 2s\n", "ack"),
    "repeated-name": ("rules:\n  - {name: db, match: {exe: a}, ack: 1s}\n"
                      "  - ^name: db\n    match: {exe: b}\n    ack: 1s\n", "db"),
    "empty-match": ("rules:\n  - ack: 1s\n    ^match: {}\n", "match"),
    "no-match": ("rules:\n  - ^ack: 1s\n", "match"),
    "empty-list": ("rules:\n  - ack: 1s\n    match: {exe: ^[]}\n", "exe"),
    "empty-value": ("rules:\n  - ack: 1s\n    match: {exe: ^''}\n", "exe"),
    "port": ("rules:\n  - ack: 1s\n    match: {to: [':1', ^':70000']}\n", "70000"),
    "prefix": ("rules:\n  - ack: 1s\n    match: {to: ^10.0.0.0/33}\n", "33"),
    "pid": ("rules:\n  - ack: 1s\n    match: {pid: ^12x}\n", "12x"),
    "name-in-defaults": ("defaults: {^name: a}\n" + MATCH, "name"),
    "version": ("version: ^2\n" + MATCH, "version"),
    "rules-not-a-list": ("^rules: {match: {exe: a}}\n", "rules"),
    "unknown-alias": (MATCH + "    response: ^*quick\n", "quick"),
    "tab": ("rules:\n^\t- match: {exe: a}\n", "tab"),
    "after-wide-characters": ("rules:\n  - {service: crème, match: {exe: a}, ack: ^1}\n", "1s"),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_mistake_is_located_and_explained(sandbox, case):
    marked, mention = MISTAKES[case]
    text, expected = located(marked)
    errors = diagnostics(check(sandbox, text), "error")
    assert positions(errors) == expected, errors
    assert mention in errors[0]["message"]


@pytest.mark.parametrize("start, newline", [("", "\n"), ("\ufeff", "\r\n")], ids=["lf", "bom-crlf"])
def test_every_error_is_reported(sandbox, tmp_path, start, newline):
    text, expected = located("defaults: {ack: ^20}\n" + MATCH + "    ^respons: 1s\n"
                             "  - match: {^exec: a, to: ^':0x'}\n    mode: ^watch\n")
    path = tmp_path / "policy.yaml"
    path.write_bytes((start + text.replace("\n", newline)).encode())
    process = invoke(sandbox, "check", path)
    assert process.status == 2
    assert [line.split(" error: ")[0] for line in process.stderr.lines if " error: " in line] == [
        f"{path}:{line}:{column}:" for line, column in expected]


@pytest.mark.parametrize("content", [
    b"", b"just words", b"- a\n- list\n", b"rules: [", b"rules: []\n\0", b"rules: [\xff]\n",
    b"rules: &self [*self]\n", b"x-a: &a {<<: *a}\n", b"? [a]\n: b\n", b"rules: [~]\n",
    (MATCH + "---\n" + MATCH).encode(), b'rules: [{match: {exe: "a\\0b"}, ack: 1s}]\n',
], ids=ascii)
def test_what_is_no_policy_is_refused(sandbox, content):
    assert not check(sandbox, content)["ok"]


def test_diagnostics_cannot_drive_a_terminal(sandbox, tmp_path):
    path = tmp_path / "policy.yaml"
    path.write_text(MATCH + '    "\\e]0;x\\a\\n%sz": 1s\n')
    process = invoke(sandbox, "check", path)
    assert process.status == 2 and "%sz" in process.stderr.text
    assert all(line.isprintable() for line in process.stderr.lines)


def test_each_file_gets_a_report_and_needs_no_root(sandbox, unprivileged_curfew):
    good, bad, absent = paths = [sandbox.directory / name for name in ["good", "bad", "absent"]]
    good.write_text(policy_text([GOOD]))
    bad.write_text("rules: 7\n")
    process = sandbox.spawn(*unprivileged_curfew, "check", "--json", bad, absent, good)
    assert process.finish() == 2
    reports = {report["policy"]: report for report in map(json.loads, process.stdout.lines)}
    assert [reports[str(path)]["ok"] for path in paths] == [True, False, False]
    assert reports[str(good)] == {"policy": str(good), "ok": True, "rules": 1, "diagnostics": []}
    assert reports[str(bad)]["diagnostics"][0]["file"] == str(bad)


@pytest.mark.parametrize("second, is_ok", [
    (policy_text([GOOD | {"name": "b", "match": {"exe": "b"}}], {"ack": "20000ms"}), True),
    (policy_text([GOOD | {"name": "b", "match": {"exe": "b"}}], {"ack": "21s"}), False),
    (policy_text([GOOD | {"name": "a", "match": {"exe": "b"}}]), False),
], ids=["same-default", "different-default", "same-name"])
def test_files_of_a_directory_must_agree(sandbox, tmp_path, second, is_ok):
    (tmp_path / "1.yaml").write_text(policy_text([GOOD | {"name": "a"}], {"ack": "20s"}))
    (tmp_path / "2.yaml").write_text(second)
    errors = diagnostics(check(sandbox, tmp_path), "error")
    assert [error["file"] for error in errors] == ([] if is_ok else [str(tmp_path / "2.yaml")])


def pair_of_rules(first, second, mode="enforce"):
    return [GOOD | {"name": "early", "match": first, "mode": mode},
            GOOD | {"name": "late", "match": second}]


# Rules whose last deserves one warning, and what that must mention.
DOUBTS = {
    "same-match": (pair_of_rules({"exe": "a"}, {"exe": "a"}), "early"),
    "fewer-keys": (pair_of_rules({"exe": "a"}, {"exe": "a", "to": ":1"}), "early"),
    "wider-network": (pair_of_rules({"to": "10.0.0.0/8"}, {"to": "10.1.0.0/16:80"}), "early"),
    "wider-range": (pair_of_rules({"to": ":80-90"}, {"to": [":81", "db.test:90"]}), "early"),
    "wider-glob": (pair_of_rules({"exe": "py*"}, {"exe": "python3.11"}), "early"),
    "parent-cgroup": (pair_of_rules({"cgroup": "/a"}, {"cgroup": "/a/b"}, "ignore"), "early"),
    "observer-hides": (pair_of_rules({"exe": "a"}, {"exe": "a"}, "observe"), "observ"),
    "observer-hides-part": (pair_of_rules({"to": ":1"}, {"to": ":1-9"}, "observe"), "observ"),
    "observer-crosses": (pair_of_rules({"exe": "a"}, {"to": ":1"}, "observe"), "observ"),
    "list-without-brackets": ([GOOD | {"match": {"exe": "java, node"}}], "[java, node]"),
    "ipv6-without-brackets": ([GOOD | {"match": {"to": "::1:6379"}}], "[::1]:6379"),
    "response-above-total": ([GOOD | {"total": "900ms"}], "total"),
    "idle-above-max-age": ([GOOD | {"idle": "2h", "max_age": "1h"}], "max_age"),
    "slow-above-response": ([GOOD | {"slow": "2s"}], "slow"),
    "no-deadline": ([{"match": {"exe": "a"}}], "deadline"),
    "microseconds": ([GOOD | {"response": "150us"}], "150ms"),
    "short-ack": ([GOOD | {"ack": "100ms"}], "200"),
    "short-write": ([GOOD | {"write": "100ms"}], "200"),
    "plain-cmdline": ([GOOD | {"match": {"cmdline": "orders.jar"}}], "*"),
    "unknown-user": ([GOOD | {"match": {"user": "no-such-user"}}], "no-such-user"),
}


@pytest.mark.parametrize("case", DOUBTS)
def test_doubtful_rule_gets_a_warning(sandbox, case):
    rules, mention = DOUBTS[case]
    (warning,) = check(sandbox, policy_text(rules))["diagnostics"]
    assert (warning["severity"], warning["line"]) == ("warning", 3 + len(rules))
    assert mention in warning["message"]


def test_exe_that_is_a_link_gets_a_warning(sandbox, tmp_path):
    (tmp_path / "link").symlink_to(CURFEW)
    (tmp_path / "policy").write_text(policy_text([GOOD | {"match": {"exe": tmp_path / "link"}}]))
    process = invoke(sandbox, "check", tmp_path / "policy")
    assert process.status == 0
    assert f"{tmp_path}/policy:4:" in process.stderr.wait_for(" warning: ")
    assert os.path.realpath(CURFEW) in process.stderr.text


@pytest.mark.parametrize("rules", [
    pair_of_rules({"exe": "a", "to": ":1"}, {"exe": "a"}),
    pair_of_rules({"to": "10.1.0.0/16"}, {"to": "10.0.0.0/8"}),
    pair_of_rules({"to": ":80"}, {"to": [":80", ":81"]}),
    pair_of_rules({"cgroup": "/a"}, {"cgroup": "/ab"}),
    pair_of_rules({"exe": "a"}, {"exe": "b"}, "observe"),
    pair_of_rules({"to": ":1-9"}, {"to": ":10"}, "observe"),
    [{"match": {"exe": "a"}, "mode": "ignore"}],
    [GOOD | {"total": "2s", "slow": "1ms", "idle": "1m", "max_age": "1h", "ack": "1s"}],
], ids=["narrow-first", "small-network-first", "longer-list", "sibling-cgroup", "other-exe",
        "other-port", "ignore", "in-order"])
def test_sound_policy_gets_no_warning(sandbox, rules):
    assert check(sandbox, policy_text(rules))["diagnostics"] == []


def many_rules(count):
    return policy_text([{"match": {"to": f":{n + 1}"}, "ack": "1s"} for n in range(count)])


def padded(size):
    return (policy_text([GOOD]) + "#").ljust(size, "#")


def nested(depth):
    return policy_text([GOOD]) + "x-deep: " + "[" * depth + "]" * depth + "\n"


def laughs(seed, template):
    """Nine levels of anchors, each ten times the one before."""
    levels = [f"x-{n}: &a{n} " + template.format(", ".join([f"*a{n - 1}"] * 10))
              for n in range(1, 10)]
    return "\n".join([f"x-0: &a0 {seed}", *levels, "rules: [{match: {exe: *a9}, ack: 1s}]\n"])


LONG_TEXT = f"x-text: &a {'a' * 100_000}\nrules: [{{match: {{cmdline: [{'*a, ' * 200}]}}}}]\n"

EXCESSES = {
    "size": (lambda: padded((1 << 20) + 1), "1 MiB"),
    "rules": (lambda: many_rules(10_001), "10,000"),
    "depth": (lambda: nested(33), "32"),
    "great-depth": (lambda: nested(400_000), "32"),
    "laughs": (lambda: laughs("ha", "[{}]"), "alias"),
    "merged-laughs": (lambda: laughs("{ack: 1s}", "{{<<: [{}]}}"), "alias"),
    "long-text": (lambda: LONG_TEXT, "alias"),
}


@pytest.mark.parametrize("case", EXCESSES)
def test_excess_is_refused_in_one_line(sandbox, case):
    make, mention = EXCESSES[case]
    (error,) = diagnostics(check(sandbox, make()), "error")
    assert mention.replace(",", "") in error["message"].replace(",", "")


def test_policy_at_each_limit_passes(sandbox):
    for text, rules in [(padded(1 << 20), 1), (many_rules(10_000), 10_000), (nested(31), 1)]:
        report = check(sandbox, text)
        assert (report["diagnostics"], report["rules"]) == ([], rules)


def test_large_defaults_and_tag_lines_are_valid(sandbox):
    """Read afresh by every rule, the merges would take minutes."""
    merges = [f"x-{n}: &a{n} {{<<: [{f'*a{n - 1}, ' * 10}]}}" for n in range(1, 6)]
    lines = [*(f"%TAG !t{n}! t" for n in range(2000)), "---", "x-0: &a0 {after: 9s}", *merges,
             "defaults:", f"  response: {'0' * 9000}2s",
             "  cancel: {<<: [{<<: *a0, after: 1s}, *a5]}",
             "rules:", *(f"- match: {{to: ':{n + 1}'}}" for n in range(5000))]
    report = check(sandbox, "\n".join(lines))
    assert (report["diagnostics"], report["rules"]) == ([], 5000)
    (error,) = diagnostics(check(sandbox, "\n".join(lines).replace("after: 1s", "x: 1")), "error")
    assert "unknown key 'x'" in error["message"]


def test_size_limit_is_for_all_files_together(sandbox, tmp_path):
    for name in ["1.yaml", "2.yaml"]:
        (tmp_path / name).write_text(padded(600_000))
    (error,) = diagnostics(check(sandbox, tmp_path), "error")
    assert "1 MiB" in error["message"]


def test_endless_file_is_refused(sandbox):
    assert invoke(sandbox, "check", "/dev/zero").status == 2


def test_empty_file_in_a_directory_is_refused_but_a_commented_one_is_not(sandbox, tmp_path):
    """An editor that has truncated a file of exemptions must not lift them."""
    (tmp_path / "2.yaml").write_text(policy_text([GOOD]))
    (tmp_path / "1.yaml").write_text("# rules: []\n")
    assert check(sandbox, tmp_path)["ok"]
    (tmp_path / "1.yaml").write_text("")
    (error,) = check(sandbox, tmp_path)["diagnostics"]
    assert error["file"] == str(tmp_path / "1.yaml")


def test_one_byte_does_not_hide_any_text(sandbox):
    rules = pair_of_rules({"comm": "php?"}, {"comm": "php*"})
    assert check(sandbox, policy_text(rules))["diagnostics"] == []


def test_limit_on_user_names(sandbox):
    rules = [GOOD | {"match": {"user": [f"user{n}" for n in range(1001)]}}]
    (error,) = diagnostics(check(sandbox, policy_text(rules)), "error")
    assert "1,000 user names" in error["message"]
