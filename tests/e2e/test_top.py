"""`curfew top`, as a snapshot and in a real terminal."""

import json
import socket

from guard_support import BRITTLE
from harness import CURFEW, PATIENCE, Client, Daemon, Listener, Peer, invoke, wait_until
from harness.terminal import Terminal
from support import DEADLINE, NEVER, REQUEST, Pair, assert_aborted, assert_fields, assert_refused

HOSTILE_SERVICE = "注文\x1b]2;owned\x07%s"
RESTORED = "status 0, terminal as it was"


def snapshot(daemon):
    return json.loads(daemon.must("top", json=True).stdout.text)


def test_top_needs_a_daemon(sandbox):
    assert_refused(invoke(sandbox, "top", socket=sandbox.directory / "none.sock"), 1, "none.sock")


def test_answer_of_a_daemon_from_before_an_upgrade_is_not_misread(sandbox):
    older = {b"top\n": {"dependencies": {}}, b"sockets\n": {"rules": {}}}
    path, daemon = sandbox.directory / "older.sock", sandbox.socket(socket.AF_UNIX)
    daemon.settimeout(PATIENCE)
    daemon.bind(str(path))
    daemon.listen()
    for command, status in [(["top"], 1), (["sockets", "--pid", Client(sandbox).pid], 0)]:
        process = sandbox.spawn(CURFEW, *command, "--socket", path)
        with daemon.accept()[0] as caller:
            answer = older.get(caller.recv(256), {"error": "restart it after an upgrade"})
            caller.sendall(json.dumps(answer).encode() + b"\n")
        assert process.finish() == status and "restart it" in process.stderr.text


def test_snapshot_has_the_worst_first(sandbox):
    hung, cut, echo = Pair(sandbox), Pair(sandbox), Peer(sandbox, "echo")
    daemon = Daemon(sandbox, [hung.rule(name="hung", service=HOSTILE_SERVICE, response=NEVER),
                              cut.rule(name="cut", service="billing", response=DEADLINE),
                              {"match": {"to": echo}, "service": "web", "response": NEVER}])
    hung.connect().hang()
    assert_fields(snapshot(daemon)["dependencies"][0], connections=1, waiting=1, calls=0)
    cut.connect().ask()
    assert_aborted(cut.client.result())
    busy = Client(sandbox)
    busy.connect(echo)

    top = sandbox.spawn(CURFEW, "top", "--json", "--socket", daemon.socket)
    wait_until(lambda: busy.call(REQUEST).ok and top.status is not None, "the snapshot")
    assert top.finish() == 0
    view = json.loads(top.stdout.text)
    first, second, third = view["dependencies"]
    assert_fields(first, service=HOSTILE_SERVICE, remote=str(hung.listener), hanging=1, p50_us=None)
    assert first["oldest_wait_us"] >= 2_000_000
    assert_fields(second, service="web", connections=1, timeouts=0, deadline_us=3600_000_000)
    assert 0 < second["p50_us"] <= second["p99_us"]
    assert 0 < second["calls_per_second"] * view["window_us"] / 1e6 <= second["calls"] + 0.5
    assert_fields(third, service="billing", timeouts=1, recent_timeouts=0, connections=0)

    summary, headings, worst, *_ = daemon.must("top").stdout.lines
    assert summary.startswith("3 dependencies, 1 waiting, 1 hanging")
    assert headings.split()[:2] == ["SERVICE", "REMOTE"]
    assert worst.startswith(r"注文\x1b]2;owned\x07%s")


def test_open_breaker_shows_though_it_lets_no_call_through(sandbox):
    hung, dead = Pair(sandbox), Pair(sandbox)
    daemon = Daemon(sandbox, [hung.rule(name="hung", response=NEVER),
                              dead.rule(response=DEADLINE, breaker=BRITTLE)])
    hung.connect().hang()
    dead.connect().ask()
    assert_aborted(dead.client.result())
    daemon.wait_events(2)
    for _ in range(3):
        assert not dead.client.do("connect", dead.listener.host, dead.listener.port).ok
    first, second = snapshot(daemon)["dependencies"]
    assert_fields(first, remote=str(dead.listener), breaker="open", short_circuited=3, rejected=0)
    assert_fields(second, hanging=1, breaker=None, short_circuited=None)
    summary, headings, worst, _ = daemon.must("top").stdout.lines
    assert "1 breaker open" in summary
    assert (headings.split()[-2:], worst.split()[-2:]) == (["BREAKER", "SHORTED"], ["open", "3"])


def test_live_view(sandbox):
    hung, idle = Pair(sandbox), [Listener(sandbox) for _ in range(19)]
    rules = [hung.rule(service=HOSTILE_SERVICE, response=NEVER),
             {"match": {"to": idle}, "service": "idle", "response": NEVER}]
    daemon = Daemon(sandbox, rules)
    hung.connect().hang()
    pool = Client(sandbox)
    for slot, listener in enumerate(idle):
        pool.must("use", slot)
        listener.connect(pool)
    terminal = Terminal(sandbox)
    top = [CURFEW, "top", "--socket", daemon.socket]

    terminal.start(*top)
    screen = terminal.wait_for("20 dependencies, 1 waiting, 1 hanging")
    assert screen[2].startswith(r"注文\x1b]2;owned\x07%s") and str(hung.listener) in screen[2]
    assert "owned" not in terminal.ask("pane_title")
    for key, rows in [("Down", "2-10"), ("End", "12-20"), ("PPage", "3-11"), ("Home", "1-9")]:
        terminal.press(key)
        terminal.wait_for(f"rows {rows} of 20")

    terminal.resize(1, 1)
    terminal.resize(60, 8)
    _, headings, worst, *_ = terminal.wait_for("rows 1-5 of 20")
    assert "TIMEOUTS" in headings and "PROTOCOL" not in headings
    assert "~" in worst and str(hung.listener) in worst

    daemon.stop()
    assert "idle" not in "".join(terminal.wait_for("Waiting for the daemon"))
    Daemon(sandbox, rules, socket=daemon.socket)
    terminal.wait_for("20 dependencies")

    for key in "q", "C-c":
        terminal.press(key)
        terminal.wait_for(RESTORED)
        assert (terminal.ask("alternate_on"), terminal.ask("cursor_flag")) == ("0", "1")
        terminal.start("env", "LC_ALL=C", *top)
        assert terminal.wait_for("20 dependencies")[1].startswith("SERVICE")
    terminal.press("q")
    terminal.wait_for(RESTORED)

    terminal.resize(200, 30)
    terminal.start("env", "TERM=dumb", *top)
    assert "SERVICE" in "".join(terminal.wait_for(RESTORED))
