import os
import resource
import shutil
from pathlib import Path

import pytest

from harness import CURFEW, Sandbox

pytest.register_assert_rewrite(*(path.stem for path in Path(__file__).parent.glob("*support.py")))

from support import AS_NOBODY  # noqa: E402  (after the line above, to have its asserts explained)


def pytest_configure():
    """Some clients and peers hold thousands of connections, and inherit this limit."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


@pytest.fixture
def sandbox(request):
    with Sandbox() as made:
        request.node.sandbox = made
        yield made


@pytest.fixture
def one_core():
    """Loopback keeps packets in order only while all that send them share a core."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {sorted(cores)[os.getpid() % len(cores)]})
    yield
    os.sched_setaffinity(0, cores)


@pytest.fixture
def elsewhere():
    """A second network namespace and cgroup."""
    with Sandbox() as made:
        yield made


@pytest.fixture
def unprivileged_curfew(sandbox):
    """The command that runs curfew as `nobody`, who may be unable to reach the checkout."""
    return [*AS_NOBODY, shutil.copy(CURFEW, sandbox.directory)]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """Show with a failure what each process in the sandbox last said."""
    report = (yield).get_result()
    if report.failed and hasattr(item, "sandbox"):
        for process in item.sandbox.processes:
            lines = process.stdout.lines[-6:] + process.stderr.lines[-12:]
            text = "\n".join(ascii(line[:500])[1:-1] for line in [" ".join(process.argv), *lines])
            report.sections.append((f"process {process.pid}, status {process.status}", text))
