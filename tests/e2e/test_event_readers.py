"""The daemon's events: followed, searched, and written to readers and disks that fail."""

import json
import os
import shutil
import subprocess
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from event_support import Source
from harness import FIXTURES, Client, Daemon, invoke, wait_until
from harness.footprint import leaving_nothing
from support import (DEADLINE, HOSTILE_NAME, REQUEST, Pair, assert_aborted, assert_refused,
                     in_private_mounts)

FLOOD = 20_000  # events; about twice the 4 MiB that a reader may fall behind


def logged(path):
    """The events in a file, less a line that is still being written."""
    text = path.read_text() if path.exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def accounted_for(events):
    return sum(event["count"] if event["event"] == "lost" else 1 for event in events)


def search(sandbox, **options):
    process = invoke(sandbox, "events", json=True, **options)
    assert process.status == 0, process.stderr.text
    return [json.loads(line) for line in process.stdout.lines]


def test_every_reader_gets_the_same_event(sandbox, tmp_path):
    source = Source(sandbox, {"service": "orders"}, events=tmp_path / "events")
    daemon = source.daemon
    everything, orders, people = (
        daemon.follow(), daemon.follow(service="orders"), daemon.follow(json=False))
    source.emit()
    source.time_out()
    events = daemon.wait_events(2)
    assert everything.wait_events(2) == events and orders.wait_events(1) == events[1:]
    assert str(source.pair.listener) in people.process.stdout.wait_for("aborted")
    assert orders.stop() == events[1:]
    daemon.stop()
    assert logged(tmp_path / "events") == events


def test_follower_ends_with_the_daemon(sandbox):
    daemon = Source(sandbox).daemon
    follower = daemon.follow()
    daemon.stop()
    follower.process.finish()
    assert "daemon" in follower.process.stderr.lines[-1]


def test_dead_follower_is_dropped(sandbox):
    source = Source(sandbox)
    dead, alive = source.daemon.follow(), source.daemon.follow()
    dead.process.kill()
    source.emit(100)
    assert len(alive.wait_events(100)) == 100
    assert source.daemon.status()["events_lost"] == 0


@pytest.mark.parametrize("reader", ["follower", "stdout"])
def test_stuck_reader_delays_nothing_and_is_told_what_it_lost(sandbox, reader):
    if reader == "follower":
        source = Source(sandbox)
        stuck = source.daemon.follow().process
    else:
        pipe = sandbox.directory / "pipe"
        os.mkfifo(pipe)
        stuck = sandbox.spawn("cat", pipe, cgroup="curfew")
        source = Source(sandbox, prefix=["sh", "-c", 'exec "$@" > "$0"', pipe])
    stuck.suspend()
    source.emit(FLOOD)
    source.time_out()
    stuck.resume()
    lost = source.daemon.status()["events_lost"]
    stuck.stdout.wait(lambda lines: len(lines) > FLOOD + 1 - lost, "the backlog and a lost event")
    events = [json.loads(line) for line in stuck.stdout.lines]
    assert [event["count"] for event in events if event["event"] == "lost"] == [lost]
    assert accounted_for(events) == FLOOD + 1
    assert len(stuck.stdout.text) > 4_000_000


def test_closed_stdout_does_not_end_the_daemon(sandbox):
    read_end, write_end = os.pipe()
    source = Source(sandbox, spawn={"stdout": write_end})
    os.close(read_end)
    os.close(write_end)
    source.emit(10)
    source.pair.curfew = source.daemon.follow()
    source.pair.connect().assert_covered()


@pytest.mark.parametrize("rotation", ["rename", "rename-and-create", "remove", "truncate"])
def test_event_file_survives_rotation(sandbox, tmp_path, rotation):
    log, old = tmp_path / "events", tmp_path / "events.1"
    source = Source(sandbox, events=log)
    source.emit(3)
    wait_until(lambda: len(logged(log)) == 3, "the first events")
    {"remove": log.unlink, "truncate": lambda: os.truncate(log, 0)}.get(
        rotation, lambda: log.rename(old))()
    if rotation == "rename-and-create":
        log.touch()
    source.emit(2)
    events = source.daemon.stop()
    assert logged(log) == events[3:] and len(events) == 5
    assert logged(old) == (events[:3] if rotation.startswith("rename") else [])


def test_event_file_survives_a_full_disk(sandbox, tmp_path):
    small_disk = in_private_mounts(
        'mount -t tmpfs -o size=256k none "$1"; head -c 248k /dev/zero > "$1/ballast"; '
        'shift; exec "$@"')
    source = Source(sandbox, prefix=[*small_disk, tmp_path], events=tmp_path / "events",
                    spawn={"stdout": subprocess.DEVNULL})
    disk = Path(f"/proc/{source.daemon.process.pid}/root{tmp_path}")
    source.emit(FLOOD)
    source.time_out()
    assert source.daemon.status()["events_lost"] > 0

    sandbox.run("nsenter", "--mount", "--target", source.daemon.process.pid,
                "mount", "-o", "remount,size=16m", tmp_path)
    source.emit()
    wait_until(lambda: accounted_for(logged(disk / "events")) == FLOOD + 2, "the file to catch up")
    lost = [event["count"] for event in logged(disk / "events") if event["event"] == "lost"]
    assert sum(lost) == source.daemon.status()["events_lost"]
    with leaving_nothing(source.daemon):
        assert {path.name for path in disk.iterdir()} == {"ballast", "events"}


def aged(minutes, service):
    time = datetime.now(timezone.utc) - timedelta(minutes=minutes)
    return {"time": time.strftime("%Y-%m-%dT%H:%M:%S.%fZ"), "event": "timeout", "kind": "response",
            "action": "aborted", "rule": "db", "service": service, "timeout_us": 1000,
            "elapsed_us": 1001, "pid": 42, "exe": "java", "local": "127.0.0.1:50000",
            "remote": "127.0.0.1:3306"}


def save(path, events):
    path.write_text("".join(json.dumps(event) + "\n" for event in events))


def test_file_is_searched_by_age_and_service_with_no_daemon(sandbox, tmp_path):
    log = tmp_path / "events"
    events = [aged(90, "orders"), aged(30, "orders-2"), aged(20, "orders"), aged(1, "billing")]
    save(log, events)
    assert search(sandbox, file=log) == events
    assert search(sandbox, file=log, since="1h") == events[1:]
    assert search(sandbox, file=log, since="1h", service="orders") == events[2:3]
    assert search(sandbox, file=log, since="1s") == []
    people = invoke(sandbox, "events", file=log, service="billing", env={"TZ": "XXX-9"},
                    since="5m")
    (line,) = people.stdout.lines
    assert "127.0.0.1:3306" in line and not line.startswith("{")


def test_search_passes_over_damaged_lines(sandbox, tmp_path):
    log = tmp_path / "events"
    event = aged(1, "orders")
    line = json.dumps(event).encode()
    log.write_bytes(b"\n".join([line[:40], b"", b"\0" * 100, b"[]", b"\xff", line,
                                b"\0" * (2 << 20) + line, b"x" * (3 << 20) + line, line,
                                line[:40]]))
    assert search(sandbox, file=log, since="1h") == [event] * 3


def test_search_of_a_missing_file(sandbox, tmp_path):
    assert_refused(invoke(sandbox, "events", file=tmp_path / "absent"), 1, "absent")


def test_since_searches_the_daemons_file_after_its_predecessor(sandbox, tmp_path):
    earlier = [aged(90, "orders"), aged(30, "orders")]
    save(tmp_path / "events.1", earlier)
    source = Source(sandbox, events=tmp_path / "events")
    source.emit()
    recent = wait_until(lambda: logged(tmp_path / "events"), "the event")
    assert search(sandbox, socket=source.daemon.socket, since="1h") == earlier[1:] + recent


def test_since_needs_a_daemon_that_keeps_a_file(sandbox):
    assert_refused(Source(sandbox).daemon.invoke("events", since="1h"), 1, "--events")


@pytest.mark.parametrize("as_json", [True, False], ids=["json", "text"])
def test_hostile_names_stay_text_and_command_lines_stay_secret(sandbox, tmp_path, as_json):
    program = shutil.copy(FIXTURES / "go-client", tmp_path / os.fsdecode(HOSTILE_NAME))
    unit = os.fsdecode(HOSTILE_NAME.replace(b"\n", b"")) + ".service"
    pair = Pair(sandbox, client=Client(sandbox, argv=[program, "--password=hunter2"],
                                       cgroup=f"main/{unit}"))
    rule = pair.rule(match={"cmdline": "*--password=*", "to": pair.listener}, response=DEADLINE)
    daemon = Daemon(sandbox, [rule], json=as_json, events=tmp_path / "events")
    follower = daemon.follow(json=as_json).process
    pair.connect()
    status = daemon.must("status", json=as_json)
    assert_aborted(pair.client.call(REQUEST))
    follower.stdout.next()
    daemon.stop()
    found = invoke(sandbox, "events", file=tmp_path / "events", json=as_json)
    for process in [daemon.process, follower, status, found]:
        assert 'a"' in process.stdout.text.replace('\\"', '"') and "%sz" in process.stdout.text
        assert "hunter2" not in process.stdout.text + process.stderr.text
        if as_json:
            assert json.loads(process.stdout.text.encode())  # fails unless it is valid UTF-8
        else:
            assert all(line.isprintable() for line in process.stdout.lines + process.stderr.lines)


def test_events_for_a_removed_directory_are_counted_as_lost(sandbox, tmp_path):
    path = tmp_path / "logs" / "events"
    path.parent.mkdir()
    source = Source(sandbox, events=path)
    shutil.rmtree(path.parent)
    source.emit(3)
    source.wait_lost(3)
    path.parent.mkdir()
    wait_until(lambda: accounted_for(logged(path)) == 3, "a lost event in the new file")


def test_backlog_that_a_stuck_reader_never_takes_is_counted_at_exit(sandbox):
    read_end, write_end = os.pipe()
    source = Source(sandbox, spawn={"stdout": write_end})
    os.close(write_end)
    source.emit(1000)
    source.daemon.stop()
    with open(read_end) as pipe:
        written = len(pipe.readlines())
    assert f"events lost: {1000 - written}" in source.log.lines[-1]
