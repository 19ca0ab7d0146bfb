"""What `make install` puts beside the binary, and `make uninstall`."""

import re
import subprocess

import pytest

from harness import BUILD, CHECKOUT, CURFEW

COMPLETE = r"""
source /usr/share/bash-completion/bash_completion
__load_completion curfew
COMP_WORDS=(curfew "$@") COMP_CWORD=$# COMP_LINE="curfew $*"
COMP_POINT=${#COMP_LINE}
_curfew
printf '%s\n' "${COMPREPLY[@]}"
"""


def make(target, prefix):
    # --old-file: other tests are using this binary, so it must not be rebuilt.
    subprocess.run(["make", "-s", "-C", CHECKOUT, f"--old-file={CURFEW}", f"BUILD={BUILD}",
                    f"PREFIX={prefix}", target], check=True)


def files_in(directory):
    return [path for path in directory.rglob("*") if path.is_file()]


def help_text(*command):
    return subprocess.check_output([CURFEW, *command, "--help"], text=True)


def commands():
    found = re.findall(r"^  ([a-z]+) ", help_text(), re.MULTILINE)
    assert {"attach", "daemon", "check"} <= set(found)
    return found


def flags_of(command):
    return set(re.findall(r"^ {2}(?:-., | {4})(--[a-z-]+)", help_text(command), re.MULTILINE))


def tags(page):
    """The bold words of a manual page."""
    return set(re.findall(r"\\fB(.*?)\\fR", page.read_text().replace("\\-", "-")))


@pytest.fixture
def prefix(tmp_path):
    make("install", tmp_path)
    return tmp_path


def test_paths_are_filled_in(prefix):
    unit = (prefix / "lib/systemd/system/curfew.service").read_text()
    assert f"ExecStart={prefix}/bin/curfew daemon --policy {prefix}/etc/curfew/policy.yaml " in unit
    for path in set(files_in(prefix)) - {prefix / "bin/curfew"}:
        assert not re.search("@[A-Z]+@", path.read_text()), path


def test_uninstall_removes_everything(prefix):
    make("uninstall", prefix)
    assert files_in(prefix) == [] and list(prefix.rglob("*curfew*")) == []


def test_an_edited_policy_is_kept(prefix):
    policy = prefix / "etc/curfew/policy.yaml"
    policy.write_text("# mine\n")
    make("install", prefix)
    make("uninstall", prefix)
    assert files_in(prefix) == [policy] and policy.read_text() == "# mine\n"


def test_the_manual_has_every_command_and_flag(prefix):
    words = set(commands()).union(*map(flags_of, commands()))
    assert words - tags(prefix / "share/man/man8/curfew.8") == set()


def test_the_manual_has_every_policy_key(prefix):
    cells = re.findall(r"^\| (`.*?) \|", (CHECKOUT / "docs/policy.md").read_text(), re.MULTILINE)
    keys = set(re.findall(r"`(\w+)`", " ".join(cells)))
    assert {"max_age", "container"} <= keys
    assert keys - tags(prefix / "share/man/man5/curfew-policy.5") == set()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def broken_links(pages):
    for page in pages:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.exists() or anchor and anchor not in anchors(target):
                yield f"{page.name}: {name}#{anchor}"


def test_the_manuals_links_work_in_the_checkout_and_installed(prefix):
    pages = [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")]
    installed = [prefix / "share/doc/curfew" / page.name for page in pages]
    assert list(broken_links(pages + installed)) == []
    contents = (CHECKOUT / "README.md").read_text()
    assert all(f"(docs/{page.name})" in contents for page in CHECKOUT.glob("docs/*.md"))


def test_completion(prefix):
    def complete(*words):
        return set(subprocess.run(
            ["bash", "-c", COMPLETE, "bash", *words], cwd=prefix / "etc/curfew", check=True,
            env={"PATH": f"{prefix}/bin:/usr/bin:/bin", "XDG_DATA_DIRS": f"{prefix}/share"},
            text=True, stdout=subprocess.PIPE).stdout.split())

    assert complete("") == {*commands(), "--help", "--version"}
    assert complete("att") == {"attach"}
    for command in commands():
        assert complete(command, "--") == flags_of(command)
    assert complete("attach", "--resp") == {"--response"}
    assert complete("attach", "--response", "") == set()
    assert "1" in complete("attach", "--pid", "")
    assert complete("daemon", "--policy", "pol") == {"policy.yaml"}
    assert complete("check", "pol") == {"policy.yaml"}
    assert "sleep" in complete("run", "--read", "1s", "--", "slee")
