"""Starts the daemon on one of a sandbox's cgroups, and talks to it."""

import json
import signal
import socket
import tempfile
from pathlib import Path

from .curfew import Curfew, flags, invoke
from .paths import CURFEW
from .process import PATIENCE


def policy_text(rules, defaults=None):
    """YAML with the defaults on line 2 and one rule a line from line 4. Endpoints become text."""
    def flow(value):
        return json.dumps(value, default=str)

    lines = ["version: 1", f"defaults: {flow(defaults)}" if defaults else "", "rules:"]
    return "\n".join(lines + [f"  - {flow(rule)}" for rule in rules]) + "\n"


class Daemon(Curfew):
    """A `curfew daemon --json` that is in force on the cgroup `scope`, never on the host.

    `policy` is a list of rules, a file's text or bytes, or a path. `options` become flags, `prefix`
    is a command that will start curfew, and `spawn` holds arguments for `Sandbox.spawn`.
    """

    def __init__(self, sandbox, policy, scope="main", prefix=(), spawn=None, **options):
        self.sandbox = sandbox
        directory = Path(tempfile.mkdtemp(dir=sandbox.directory))
        directory.chmod(0o755)
        self.socket = options.pop("socket", directory / "control.sock")
        if isinstance(policy, Path):
            self.policy = policy
        else:
            self.policy = directory / "policy.yaml"
            self.write(policy)
        arguments = flags(policy=self.policy, cgroup=sandbox.cgroup(scope), socket=self.socket,
                          **{"json": True} | options)
        process = sandbox.spawn(*prefix, CURFEW, "daemon", *arguments,
                                **{"cgroup": "curfew"} | (spawn or {}))
        super().__init__(process, process.stdout)

    def write(self, policy):
        """Replace the policy's file, and tell nobody."""
        text = policy_text(policy) if isinstance(policy, list) else policy
        self.policy.write_bytes(text if isinstance(text, bytes) else text.encode())

    def invoke(self, *arguments, **options):
        """Run a command against this daemon, and return the finished process."""
        return invoke(self.sandbox, *arguments, socket=self.socket, **options)

    def must(self, *arguments, **options):
        process = self.invoke(*arguments, **options)
        if process.status:
            raise RuntimeError(f"{arguments[0]} gave {process.status}: {process.stderr.text}")
        return process

    def dial(self):
        """A bare connection to the control socket."""
        caller = self.sandbox.socket(socket.AF_UNIX)
        caller.settimeout(PATIENCE)
        caller.connect(str(self.socket))
        return caller

    def reload(self, policy=None):
        if policy is not None:
            self.write(policy)
        return self.must("reload")

    def hang_up(self):
        """Send SIGHUP, and return the line that says how the reload went."""
        seen = len(self.process.stderr.lines)
        self.process.signal(signal.SIGHUP)
        return self.process.stderr.wait(
            lambda lines: [line for line in lines[seen:]
                           if "reloaded" in line or "reload failed" in line], "a reload")[0]

    def status(self):
        return json.loads(self.must("status", json=True).stdout.text)

    def lost_framing_without_cause(self):
        """Even loopback reorders packets between cores, and each such gap may lose the framing."""
        gaps = self.sandbox.counter("TcpExtTCPOFOQueue")
        return self.status()["framing_lost"] > gaps

    def rule_status(self, name="main"):
        (entry,) = [entry for entry in self.status()["rules"] if entry["name"] == name]
        return entry

    def sockets(self, pid):
        return json.loads(self.must("sockets", pid=pid, json=True).stdout.text)["sockets"]

    def rule_of(self, client):
        """The name of the rule, or None, that the daemon has for a client's one connection."""
        (entry,) = self.sockets(client.pid)
        return entry["rule"]

    def follow(self, **options):
        """Start a live `curfew events`, and return once it has subscribed."""
        arguments = flags(socket=self.socket, **{"json": True} | options)
        process = self.sandbox.spawn(CURFEW, "events", *arguments, cgroup="curfew")
        return Curfew(process, process.stdout)
