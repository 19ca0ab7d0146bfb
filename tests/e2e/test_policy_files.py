"""Policies as people save them, and every policy that the project publishes."""

import os
import re
import textwrap
from pathlib import Path

import pytest

from check_support import check, diagnostics
from harness import CHECKOUT, Daemon, Listener
from support import Pair

CLEAN = """\
version: 1
rules:
  - name: db
    match:
      exe: c-client
      to: 127.0.0.1:3306
    mode: observe
    connect: 150us
    response: 150ms
"""

SAVED_FORMS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "bom": "\ufeff" + CLEAN,
    "utf-16-le": ("\ufeff" + CLEAN.replace("\n", "\r\n")).encode("utf-16-le"),
    "utf-16-be": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "no-last-newline": CLEAN.rstrip(),
    "no-version": CLEAN.removeprefix("version: 1\n"),
    "markers": f"---\n{CLEAN}...\n",
    "comments": "# délais\n\n" + CLEAN.replace("\n", "  # why\n"),
    "trailing-blanks": CLEAN.replace("\n", " \t\n"),
    "double-quotes": re.sub(r": (.+)", r': "\1"', CLEAN),
    "single-quotes": re.sub(r"(\w+): (.+)", r"'\1': '\2'", CLEAN),
    "spaced-units": CLEAN.replace("150", "150 "),
    "micro-sign": CLEAN.replace("us", "\N{MICRO SIGN}s"),
    "greek-mu": CLEAN.replace("us", "\N{GREEK SMALL LETTER MU}s"),
    "other-units": CLEAN.replace("150ms", "0.15s").replace("150us", "0.15ms"),
    "lists-of-one": re.sub(r"(exe|to): (.+)", r"\1: ['\2']", CLEAN),
    "anchors": """\
x-quick: &quick 150ms
x-target: &target {exe: c-client, to: "127.0.0.1:3306"}
x-base: &base {mode: observe, connect: 150us, response: 1h}
rules:
  - {response: *quick, <<: *base, name: db, match: *target}
""",
}


def test_saved_forms_mean_the_same_as_the_clean_one(sandbox):
    pair = Pair(sandbox, listener=Listener(sandbox, port=3306))
    daemon = Daemon(sandbox, CLEAN)
    pair.connect()

    def meaning():
        (rule,) = daemon.status()["rules"]
        return [rule[key] for key in ["name", "mode", "deadlines", "processes", "sockets"]]

    expected = ["db", "observe", {"connect": "150us", "response": "150ms"},
                [{"pid": pair.client.pid, "exe": "c-client"}], 1]
    assert meaning() == expected
    for form, content in SAVED_FORMS.items():
        daemon.write(content)
        reload = daemon.invoke("reload")
        assert reload.status == 0, (form, reload.stderr.text)
        assert meaning() == expected, form


def documented_policies():
    for page in [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]:
        blocks = re.findall(r"^ *```yaml\n(.*?)^ *```", page.read_text(), re.DOTALL | re.MULTILINE)
        for number, block in enumerate(blocks, 1):
            yield pytest.param(textwrap.dedent(block), id=f"{page.name}-{number}")


def shipped_policies():
    """Every YAML file, but for those in hidden directories and what a build has made."""
    for directory, children, names in os.walk(CHECKOUT):
        children[:] = sorted(name for name in children if not name.startswith((".", "build")))
        for path in (Path(directory, name) for name in sorted(names)):
            if path.suffix in (".yaml", ".yml") and not path.name.startswith("."):
                yield pytest.param(path, id=str(path.relative_to(CHECKOUT)))


def test_published_policies_are_found():
    assert list(documented_policies()) and list(shipped_policies())


@pytest.mark.parametrize("policy", [*documented_policies(), *shipped_policies()])
def test_published_policy_passes(sandbox, policy):
    assert diagnostics(check(sandbox, policy), "error") == []
