"""The daemon's life, its control socket, and `status`."""

import signal
import socket
import stat
import time

import pytest

from harness import PATIENCE, Client, Daemon, invoke, policy_text, wait_until
from support import (DEADLINE, NEVER, REQUEST, Pair, assert_fields, assert_refused, list_sockets,
                     outlast)

RULES = [{"name": "main", "match": {"to": ":1"}, "response": NEVER}]
each_control_command = pytest.mark.parametrize(
    "command", ["status", "reload", "pause", "resume", "events"])


def try_to_start(sandbox, path, text=policy_text(RULES)):
    """Run a daemon that is expected to refuse, and return the finished process."""
    policy = sandbox.directory / "refused.yaml"
    policy.write_text(text)
    return invoke(sandbox, "daemon", policy=policy, cgroup=sandbox.cgroup(), socket=path)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["term", "int"])
def test_exit_lets_calls_go_and_removes_the_socket(sandbox, number):
    pair = Pair(sandbox).govern(response=DEADLINE).connect()
    assert pair.curfew.socket.is_socket()
    assert pair.curfew.stop(number) == []
    assert not pair.curfew.socket.exists()
    pair.assert_spared()


def test_invalid_policy_is_refused_at_start(sandbox):
    path = sandbox.directory / "control.sock"
    process = try_to_start(sandbox, path, "rules:\n  - match: {}\n    response: 1s\n")
    assert process.status == 2 and "refused.yaml:2:" in process.stderr.text
    assert "curfew: ready" not in process.stderr.text and not path.exists()


def test_restart_after_a_crash_picks_up_open_connections(sandbox):
    """The socket left behind is replaced, and the pause is forgotten."""
    pair = Pair(sandbox).govern(response=DEADLINE).connect()
    crashed = pair.curfew
    crashed.must("pause")
    crashed.process.kill()
    assert_refused(crashed.invoke("status"), 1)
    pair.hang()
    outlast()
    assert pair.client.waiting
    pair.curfew = Daemon(sandbox, crashed.policy, socket=crashed.socket)
    pair.assert_ended_by("response")
    assert not pair.curfew.status()["paused"]


def test_start_ends_a_hang_with_unacknowledged_data(sandbox):
    pair = Pair(sandbox, "go").connect()
    pair.server.drop_packets()
    pair.client.begin("call", 1, REQUEST)
    wait_until(lambda: list_sockets(sandbox, pair.client.pid)[0]["waiting"] == "ack", "the send")
    pair.govern(ack=DEADLINE).assert_ended_by("ack")


def test_start_does_not_take_having_sent_last_for_a_hang(sandbox):
    pair = Pair(sandbox).connect()
    pair.send_one_way()
    pair.govern(response=DEADLINE, total=NEVER).assert_survives_idling()
    pair.assert_covered()


@pytest.mark.parametrize("abstract", [False, True], ids=["path", "abstract"])
def test_service_manager_is_kept_informed(sandbox, abstract):
    manager = sandbox.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    address = "@manager" if abstract else str(sandbox.directory / "notify")
    manager.bind("\0" + address[1:] if abstract else address)
    manager.settimeout(PATIENCE)

    def expect(*states):
        give_up = time.monotonic() + PATIENCE
        for state in states:
            while state not in manager.recv(4096).decode().splitlines():
                assert time.monotonic() < give_up, f"{state} was never sent"

    environment = {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "400000"}
    daemon = Daemon(sandbox, RULES, spawn={"env": environment})
    expect("READY=1", "WATCHDOG=1", "WATCHDOG=1")
    for policy in [RULES, "rules: ["]:
        daemon.write(policy)
        daemon.hang_up()
        expect("RELOADING=1", "READY=1")
    daemon.process.signal(signal.SIGTERM)
    expect("STOPPING=1")
    assert daemon.process.finish() == 0


def test_second_daemon_leaves_the_first_its_socket(sandbox):
    daemon = Daemon(sandbox, RULES)
    assert_refused(try_to_start(sandbox, daemon.socket), 1, str(daemon.socket))
    assert daemon.status()["pid"] == daemon.process.pid


def test_file_in_the_sockets_place_is_not_replaced(sandbox):
    path = sandbox.directory / "precious"
    path.write_text("keep")
    assert_refused(try_to_start(sandbox, path), 1, str(path))
    assert path.read_text() == "keep"


@each_control_command
def test_command_with_no_daemon(sandbox, command):
    path = sandbox.directory / "absent.sock"
    assert_refused(invoke(sandbox, command, socket=path), 1, str(path))


@pytest.mark.parametrize("mode", [None, 0o666], ids=["as-made", "opened-up"])
def test_control_socket_is_roots_only(sandbox, unprivileged_curfew, mode):
    daemon = Daemon(sandbox, RULES, prefix=["sh", "-c", 'umask 0; exec "$@"', "sh"])
    made = daemon.socket.stat()
    assert (made.st_uid, stat.S_IMODE(made.st_mode) & 0o077) == (0, 0)
    if mode:
        daemon.socket.chmod(mode)
    for command in ["status", "reload", "pause", "resume", "events"]:
        process = sandbox.spawn(*unprivileged_curfew, command, "--socket", daemon.socket)
        assert_refused(process, 1, "sudo")
    assert "reloaded" not in daemon.process.stderr.text


def test_status_shows_what_each_rule_covers(sandbox):
    pair, other = Pair(sandbox), Pair(sandbox, "go")
    log = sandbox.directory / "events.jsonl"
    daemon = pair.curfew = Daemon(sandbox, [
        pair.rule(match={"exe": "c-client", "to": pair.listener}, response=DEADLINE, slow="1us"),
        other.rule(name="other", mode="observe", connect="1500ms")], events=log)
    other.connect()
    pair.connect_pool(3)
    pair.assert_covered()
    pair.client.must("close")
    pair.connect().exchange()
    daemon.wait_events(2)

    status = daemon.status()
    assert_fields(status, pid=daemon.process.pid, policy=str(daemon.policy), paused=False,
                  scope=str(sandbox.cgroup()), reload_error=None, events_file=str(log), sockets=4,
                  events_lost=0, untracked=0, mptcp_skipped=0)
    first, second = status["rules"]
    assert_fields(first, name="main", mode="enforce", policy=f"{daemon.policy}:4", process_count=1,
                  processes=[{"pid": pair.client.pid, "exe": "c-client"}], sockets=3, timeouts=1,
                  slow=1, retired=0)
    assert_fields(second, name="other", mode="observe", deadlines={"connect": "1.5s"}, sockets=1,
                  timeouts=0, warnings=[])
    text = daemon.must("status").stdout.text
    for fact in ["main", "other", "observe", "c-client", str(daemon.policy)]:
        assert fact in text

    other.client.process.kill()
    wait_until(lambda: daemon.rule_status("other")["sockets"] == 0, "the socket to be forgotten")


def test_status_lists_twenty_processes_and_counts_all(sandbox):
    pids = {Client(sandbox).pid for _ in range(22)}
    Client(sandbox, cgroup="outside")
    entry = Daemon(sandbox, [{"name": "main", "match": {"exe": "c-client"}, "ack": NEVER}]
                   ).rule_status()
    listed = {process["pid"] for process in entry["processes"]}
    assert (entry["process_count"], len(listed)) == (22, 20) and listed < pids


def test_rule_that_matches_nothing_stands_out(sandbox):
    daemon = Daemon(sandbox, [{"name": "main", "match": {"exe": "c-client"}, "ack": NEVER}])

    def alerts():
        return [line for line in daemon.must("status").stdout.lines if line.startswith("!")]

    (warning,) = daemon.rule_status()["warnings"]
    (alert,) = alerts()
    assert "matches nothing" in warning and "matches nothing" in alert
    Pair(sandbox).connect()
    assert daemon.rule_status()["warnings"] == [] and alerts() == []


def test_status_names_a_key_that_cannot_act(sandbox):
    pair = Pair(sandbox).govern(idle="2h", max_age="1h").connect()
    assert any("idle" in warning for warning in pair.curfew.rule_status()["warnings"])


def test_sockets_names_no_rule_without_a_daemon(sandbox):
    pair = Pair(sandbox).connect()
    (entry,) = list_sockets(sandbox, pair.client.pid, socket=sandbox.directory / "absent.sock")
    assert entry["rule"] is None


def test_sockets_shows_people_the_rule(sandbox):
    pair = Pair(sandbox).govern(name="orders-db", response=NEVER).connect()
    assert "orders-db" in pair.curfew.must("sockets", pid=pair.client.pid).stdout.text
