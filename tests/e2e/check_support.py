"""Runs `curfew check`, and says where in a policy its diagnostics point."""

import json
from pathlib import Path

from harness import invoke

MATCH = "rules:\n  - match: {to: ':3306'}\n"


def located(marked):
    """Take each ^ out of a text, and return the text and the lines and columns that they marked."""
    pieces = marked.split("^")
    before = ["".join(pieces[:count]).split("\n") for count in range(1, len(pieces))]
    return "".join(pieces), [(len(lines), len(lines[-1]) + 1) for lines in before]


def positions(entries):
    return [(entry["line"], entry["column"]) for entry in entries]


def check(sandbox, policy):
    """Run `curfew check --json` on a path, or on text or bytes, and return its report."""
    if not isinstance(policy, Path):
        content, policy = policy, sandbox.directory / "checked.yaml"
        policy.write_bytes(content if isinstance(content, bytes) else content.encode())
    process = invoke(sandbox, "check", policy, json=True)
    (report,) = map(json.loads, process.stdout.lines)
    assert process.status == (0 if report["ok"] else 2), process.stderr.text
    assert report["ok"] == (not diagnostics(report, "error"))
    return report


def diagnostics(report, severity):
    return [entry for entry in report["diagnostics"] if entry["severity"] == severity]
