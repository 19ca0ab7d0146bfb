"""A network namespace and a cgroup that hold everything one experiment starts."""

import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from .process import PATIENCE, Process, wait_until

CLONE_NEWNET = 0x40000000
JOIN_CGROUP_AND_EXEC = 'echo $$ > "$0/cgroup.procs" && exec "$@"'

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result, call):
    if result:
        raise OSError(ctypes.get_errno(), f"{call} failed; the harness needs root")


def _open_current_netns():
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


@contextlib.contextmanager
def _netns_restored():
    original = _open_current_netns()
    try:
        yield
    finally:
        _check(_libc.setns(original, CLONE_NEWNET), "setns")
        os.close(original)


def _cgroup_mount():
    mounts = (line.split() for line in Path("/proc/self/mounts").read_text().splitlines())
    mount = next((fields[1] for fields in mounts if fields[2] == "cgroup2"), None)
    if not mount:
        raise OSError("cgroup v2 is not mounted")
    return mount


def _own_cgroup():
    """The directory of this process's cgroup, wherever cgroup v2 is mounted."""
    memberships = Path("/proc/self/cgroup").read_text().splitlines()
    return Path(_cgroup_mount() + next(line[3:] for line in memberships if line.startswith("0::")))


class Sandbox:
    """Closing it ends every process in it and removes it.

    The namespace has no name, only a descriptor, so it cannot outlive the harness and its children.
    """

    def __init__(self):
        self.processes = []
        self._cleanup = contextlib.ExitStack()
        with _netns_restored():
            _check(_libc.unshare(CLONE_NEWNET), "unshare")
            self._netns = _open_current_netns()
        self._cleanup.callback(os.close, self._netns)
        self.netns_path = f"/proc/{os.getpid()}/fd/{self._netns}"
        # For files. Every user can reach it, and its path is short enough for a socket's address.
        self.directory = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.directory.chmod(0o755)
        self._root = Path(tempfile.mkdtemp(prefix="curfew-test-", dir=_own_cgroup()))
        self._root.chmod(0o755)
        self._cleanup.callback(self._remove_cgroups)
        self.run("ip", "link", "set", "lo", "up")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._cleanup.close()

    def own(self, resource):
        """Close `resource` with the sandbox."""
        self._cleanup.callback(resource.close)
        return resource

    @contextlib.contextmanager
    def entered(self):
        """Put the calling thread in the network namespace for a while."""
        with _netns_restored():
            _check(_libc.setns(self._netns, CLONE_NEWNET), "setns")
            yield

    def socket(self, family=socket.AF_INET, kind=socket.SOCK_STREAM, protocol=0):
        with self.entered():
            return self.own(socket.socket(family, kind, protocol))

    def spawn(self, *argv, cgroup="main", **options):
        """Start a program in the namespace, and in one of the sandbox's cgroups."""
        with self.entered():
            process = Process(
                ["sh", "-c", JOIN_CGROUP_AND_EXEC, self.cgroup(cgroup), *argv], **options)
        process.argv = process.argv[4:]
        self.processes.append(process)
        return process

    def run(self, *argv):
        """Run a short tool in the namespace, and return its output."""
        with self.entered():
            return subprocess.run([str(word) for word in argv], check=True, text=True,
                                  stdout=subprocess.PIPE, timeout=PATIENCE).stdout

    def counter(self, name):
        """One of the namespace's counters, as `nstat` names it."""
        return int(self.run("nstat", "-asz", name).split()[-2])

    def sysctl(self, name, value):
        """Set a `net.` parameter of the namespace."""
        with self.entered():
            Path("/proc/sys/net", *name.removeprefix("net.").split(".")).write_text(str(value))

    @contextlib.contextmanager
    def firewall(self, hook, rule, chain_type="filter"):
        """Apply an nftables rule in the namespace for a while."""
        table = f"inet {chain_type}_{hook}"
        chain = f"type {chain_type} hook {hook} priority 0; {rule};"
        self.run("nft", f"table {table} {{ chain main {{ {chain} }}; }}")
        try:
            yield
        finally:
            self.run("nft", f"delete table {table}")

    def cgroup(self, name="main"):
        """The directory of one of the sandbox's cgroups. A name with slashes nests."""
        path = self._root / name
        path.mkdir(parents=True, exist_ok=True)
        return path

    def cgroup_path(self, name="main"):
        """The same cgroup as /proc/PID/cgroup and policies name it."""
        return f"/{self.cgroup(name).relative_to(_cgroup_mount())}"

    def move(self, pid, cgroup):
        (self.cgroup(cgroup) / "cgroup.procs").write_text(str(pid))

    @contextlib.contextmanager
    def frozen(self, cgroup):
        path = self.cgroup(cgroup)
        (path / "cgroup.freeze").write_text("1")
        wait_until(lambda: "frozen 1" in (path / "cgroup.events").read_text(), "the freezer")
        try:
            yield
        finally:
            (path / "cgroup.freeze").write_text("0")

    def _kill_members(self):
        """Kill the descendants of what was spawned. Returns whether the cgroups are empty."""
        for members in self._root.rglob("cgroup.procs"):
            for pid in members.read_text().split():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)
        return "populated 0" in (self._root / "cgroup.events").read_text()

    def _remove_cgroups(self):
        for process in self.processes:
            process.signal(signal.SIGKILL)
        wait_until(self._kill_members, "the sandbox to empty")
        for process in self.processes:
            process.wait()
            process.close_stdin()
        for directory, _, _ in os.walk(self._root, topdown=False):
            os.rmdir(directory)
