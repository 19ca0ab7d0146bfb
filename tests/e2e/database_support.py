"""What the database tests share: a server with its clients, and many cases on one server."""

import struct
import tempfile
import time
from pathlib import Path

import pytest

from harness import Daemon, Result, wait_until
from harness.databases import MariaDb, Postgres
from harness.sessions import PythonClient
from support import assert_fields, assert_timeouts, run_all

# Dozens of logins and replies at once must beat this on a busy machine.
LIMIT_MS = 800
LIMIT = f"{LIMIT_MS}ms"
# In seconds: a wait that the limit would end.
PAUSE = 1.2
# For megabytes, and for JVMs.
ROOMY_LIMIT_MS = 1500
ROOMY_LIMIT = f"{ROOMY_LIMIT_MS}ms"

WIDE = {"to": "127.0.0.0/8"}  # names no port
CANCELLER = "[client]\nuser=canceller\npassword=other secret\n"

each_sql_server = pytest.mark.parametrize("server_class", [MariaDb, Postgres],
                                          ids=["mysql", "postgres"])


def deposit(account):
    return f"UPDATE accounts SET balance = balance + 1 WHERE id = {account}"


def private_file(sandbox, text):
    descriptor, path = tempfile.mkstemp(dir=sandbox.directory, suffix=".cnf")
    with open(descriptor, "wb") as file:
        file.write(text.encode())
    return Path(path)


def resp(*commands):
    """Redis commands as they are sent."""
    return "".join(f"*{len(words)}\r\n" + "".join(f"${len(word)}\r\n{word}\r\n" for word in words)
                   for words in map(str.split, commands))


def postgres_message(kind, *fields):
    body = b"".join(fields)
    return kind + struct.pack("!I", 4 + len(body)) + body


def assert_failed(result, not_before_ms=0, mention=""):
    assert result.outcome == "error" and mention in result.error, result
    assert result.elapsed_ns >= not_before_ms * 1_000_000, f"ended early: {result}"


class Cases(dict):
    """A decorator that collects functions of a `Bed`. Each returns the session that it used."""

    def __call__(self, case):
        self[case.__name__] = case
        return case


class Shell:
    """A server's own command-line client, with as much of a session's interface as it can have."""

    def __init__(self, server, *arguments):
        self.process = server.sandbox.spawn(*server.shell_argv(*arguments))
        self._ending = "" if server.protocol == "redis" else ";"
        self.probe = server.ping
        self._start = self._errors_before = None

    def begin(self, _verb, text):
        self._start, self._errors_before = time.monotonic_ns(), len(self.process.stderr.lines)
        self.process.write_line(text + self._ending)

    def query(self, text, line_count=1):
        self.begin("query", text)
        return "\n".join(self.process.stdout.next(f"the reply to {text}")
                         for _ in range(line_count))

    def result(self):
        """Wait for the command that was begun to fail."""
        errors = self.process.stderr.wait(lambda lines: lines[self._errors_before:], "an error")
        return Result("error", time.monotonic_ns() - self._start, b"", errors[0])


class Bed:
    """A database server, a client process, and the curfew over that client."""

    def __init__(self, sandbox, server_class, *server_options, client_class=PythonClient):
        self.sandbox = sandbox
        self.server = server_class(sandbox, *server_options)
        self.client = client_class(sandbox)
        self.curfew = None

    def govern(self, **keys):
        """Start a daemon with one rule, by default one that names the server."""
        self.curfew = Daemon(self.sandbox, [{"name": "main", "match": {"to": self.server}} | keys])
        return self

    def cancel_after(self, duration, credentials=CANCELLER):
        """The value for a rule's `cancel`, with a credentials file if this server needs one."""
        if self.server.protocol != "mysql":
            return {"after": duration}
        return {"after": duration, "credentials": private_file(self.sandbox, credentials)}

    def connect(self, *driver, probe=None, **options):
        """`probe` is the request that `assert_covered` will make on this connection."""
        session = self.client.connect(self.server, *driver, **options)
        session.probe = probe or self.server.ping
        return session

    def shell(self, *arguments):
        return Shell(self.server, *arguments)

    def wait_running(self, session, sql):
        """Begin a statement, and wait until the server is at it."""
        session.begin("query", sql)
        wait_until(lambda: self.server.is_running(sql), f"the server to run {sql}")

    def event_of(self, session):
        """Wait for the first event about a session's connection."""
        return wait_until(
            lambda: [event for event in self.curfew.events if event["local"] == session.local],
            f"an event about {session.local}")[0]

    def assert_quiet(self):
        assert self.curfew.events == [], self.curfew.events
        assert not self.curfew.lost_framing_without_cause()

    def assert_covered(self, sessions, kind="response", deadline_ms=LIMIT_MS, protocol=None):
        """A hang on each of these named sessions is ended now, and nothing was before."""
        assert self.curfew.events == [], self.curfew.events
        with self.server.frozen():
            for session in sessions.values():
                session.begin("query", session.probe)
            run_all({name: lambda session=session: assert_failed(session.result(), deadline_ms)
                     for name, session in sessions.items()})
        for event in assert_timeouts(self.curfew, kind, len(sessions), deadline_ms):
            assert_fields(event, protocol=protocol or self.server.protocol)

    def run_cases(self, cases):
        """Run cases side by side, and return their sessions by name."""
        return run_all({name: lambda case=case: case(self) for name, case in cases.items()})

    def assert_all_survive(self, cases, deadline_ms=LIMIT_MS, protocol=None):
        """After the cases their connections idle, and must still be watched."""
        sessions = self.run_cases(cases)
        time.sleep(deadline_ms / 1000 * 1.25)
        self.assert_quiet()
        self.assert_covered(sessions, deadline_ms=deadline_ms, protocol=protocol)
