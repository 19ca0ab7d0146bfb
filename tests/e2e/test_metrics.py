"""The daemon's /metrics."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys

import pytest

from harness import (CHECKOUT, CURFEW, FIXTURES, PATIENCE, Client, Daemon, Endpoint, Peer,
                     footprint, invoke, wait_until)
from harness.prometheus import METRICS_PORT, Page, request
from support import DEADLINE, Pair

HOSTILE = b'a"b\\c\nd} 1\xff\x1b[2J'
HOSTILE_LABEL = 'a"b\\c\nd} 1\\xff\x1b[2J'


def assert_clean(page):
    lint = subprocess.run(["promtool", "check", "metrics"], input=page.bytes, capture_output=True)
    assert (lint.returncode, lint.stdout + lint.stderr) == (0, b"")
    series = [line.rpartition(b" ")[0] for line in page.bytes.split(b"\n") if line[:1] == b"c"]
    assert len(series) == len(set(series))


def test_calls_timeouts_and_refusals_are_counted(sandbox):
    echo, silent = Peer(sandbox, "echo", pause_us=2000), Peer(sandbox, "silent")
    daemon = Daemon(sandbox, [
        {"name": "echo", "service": "shop", "match": {"to": echo}, "response": "10s"},
        {"name": "mute", "match": {"to": silent}, "response": "50ms", "replay": "allow",
         "breaker": {"consecutive_failures": 1, "open_for": "1m"}},
    ], metrics=f":{METRICS_PORT}")
    healthy = Client(sandbox)
    healthy.connect(echo)
    for _ in range(20):
        assert healthy.call(b"ping").ok
    program = sandbox.directory / os.fsdecode(HOSTILE)
    shutil.copy(FIXTURES / "c-client", program)
    hostile = Client(sandbox, argv=[program, "blocking"])
    hostile.connect(silent)
    (_, before), = wait_until(lambda: Page(sandbox).samples(
        "curfew_dependency_timeouts_total", peer=silent, action="enforced"), "the dependency")
    assert before == 0
    assert not hostile.call(b"ping").ok
    wait_until(lambda: Page(sandbox).total("curfew_breaker_open"), "the breaker to open")
    for _ in range(5):
        assert not hostile.do("connect", silent.host, silent.port).ok
    wait_until(lambda: Page(sandbox).total("curfew_short_circuited_total") == 5, "the refusals")

    page = Page(sandbox)
    assert_clean(page)
    guarded = {"service": HOSTILE_LABEL, "rule": "mute", "peer": str(silent)}
    assert page.samples("curfew_timeouts_total") == [
        (guarded | {"kind": "response", "action": "aborted"}, 1)]
    assert page.samples("curfew_breaker_open") == [(guarded, 1)]
    assert page.samples("curfew_rejected_total") == []
    assert page.total("curfew_dependency_timeouts_total", service=HOSTILE_LABEL) == 1
    assert page.total("curfew_enforcement_lag_seconds_count") == 1
    shop = {"service": "shop", "peer": echo}
    assert page.total("curfew_response_duration_seconds_count", **shop) == 20
    assert page.total("curfew_response_duration_seconds_sum", **shop) >= 0.04
    assert page.total("curfew_response_duration_seconds_bucket", le="0.001048576", **shop) == 0
    assert page.total("curfew_dependency_responses_total", **shop) == 20
    assert page.total("curfew_dependency_deadline_seconds", **shop) == 10

    manual = (CHECKOUT / "docs/metrics.md").read_text()
    families = [line.split()[2] for line in page.bytes.decode().split("\n") if "# TYPE" in line]
    assert [name for name in families if f"`{name}" not in manual] == []

    daemon.reload([{"match": {"to": echo}, "response": "9s"}])
    wait_until(lambda: Page(sandbox).samples("curfew_policy_info")
               != page.samples("curfew_policy_info"), "another digest")
    daemon.stop()


def test_listeners_in_scope_are_listed_by_address(sandbox, elsewhere):
    sandbox.run("ip", "address", "add", "10.1.0.1/32", "dev", "lo")
    elsewhere.run("ip", "address", "add", "10.2.0.1/32", "dev", "lo")
    Peer(sandbox, "echo", host="0.0.0.0", port=81, cgroup="main/any4.service")
    Peer(sandbox, "echo", host="::", port=82, cgroup="main/both.service")
    Peer(sandbox, "echo", host="10.1.0.1", port=83, cgroup="main/one.service")
    Peer(sandbox, "echo", port=84, cgroup="outside.service")
    away = Peer(elsewhere, "echo", host="0.0.0.0", port=85)
    sandbox.move(away.process.pid, "main/away.service")
    sandbox.spawn(sys.executable, "-c", "import socket; held = socket.create_server("
                  "('::', 86), family=socket.AF_INET6); print('ready', flush=True); input()",
                  cgroup="main/only6.service").stdout.wait_for("ready")
    Daemon(sandbox, [{"service": "named", "match": {"unit": "one.service"}, "ack": "9s"}],
           metrics=f":{METRICS_PORT}")
    assert {(labels["service"], labels["address"])
            for labels, _ in Page(sandbox).samples("curfew_listener_info")} == {
        ("any4", "127.0.0.1:81"), ("any4", "10.1.0.1:81"),
        ("both", "127.0.0.1:82"), ("both", "10.1.0.1:82"), ("both", "[::1]:82"),
        ("named", "10.1.0.1:83"), ("away", "127.0.0.1:85"), ("away", "10.2.0.1:85"),
        ("only6", "[::1]:86")}
    with pytest.raises(ConnectionRefusedError):
        sandbox.socket().connect(("10.1.0.1", METRICS_PORT))


def test_listener_takes_the_name_that_a_rule_gives_its_calls(sandbox):
    echo, client = Peer(sandbox, "echo"), Client(sandbox)
    Daemon(sandbox, [{"service": "orders", "match": {"to": echo}, "ack": "9s"}],
           metrics=f":{METRICS_PORT}")
    sandbox.spawn(sys.executable, "-IS", CHECKOUT / "tests/fixtures/python/service.py", 8080,
                  f"{echo.host},{echo.port},5").stdout.wait_for("ready")
    client.connect(Endpoint("127.0.0.1", 8080))
    assert client.call(b"hello\n").ok
    wait_until(lambda: [labels["service"] for labels, _ in
                        Page(sandbox).samples("curfew_listener_info")] == ["orders"], "its name")


def dial(sandbox, data=b""):
    connection = sandbox.socket()
    connection.settimeout(PATIENCE)
    connection.connect(("127.0.0.1", METRICS_PORT))
    with contextlib.suppress(ConnectionError):
        connection.sendall(data)
    return connection


def read_to_end(connection):
    data = b""
    with contextlib.suppress(ConnectionError):
        while chunk := connection.recv(65536):
            data += chunk
    return data


def test_a_slow_reader_gets_its_long_page_whole_while_others_get_newer_ones(sandbox):
    sandbox.sysctl("net.ipv4.tcp_wmem", "4096 131072 131072")  # so that the page waits in curfew
    peer = Peer(sandbox, "echo", host="0.0.0.0")
    Daemon(sandbox, [{"match": {"to": f":{peer.port}"}, "response": "1m"}],
           metrics=f":{METRICS_PORT}")
    client = Client(sandbox)

    def call_and_wait(numbers):
        for number in numbers:
            client.connect(Endpoint(f"127.1.0.{number}", peer.port))
            assert client.call(b"ping").ok
        wait_until(lambda: len(Page(sandbox).samples("curfew_dependency_info")) == numbers[-1],
                   "a page with them all")

    call_and_wait(range(1, 151))
    slow = dial(sandbox, b"GET /metrics HTTP/1.1\r\n\r\n")
    slow.shutdown(socket.SHUT_WR)  # as netcat does
    start = slow.recv(1)
    call_and_wait([151])
    head, page = (start + read_to_end(slow)).split(b"\r\n\r\n")
    assert b"Content-Length: %d" % len(page) in head.split(b"\r\n") and len(page) > 400_000
    assert page.count(b"\ncurfew_dependency_info{") == 150


def test_bad_clients_cost_nothing(sandbox):
    pair = Pair(sandbox)
    daemon = pair.curfew = Daemon(sandbox, [pair.rule(response=DEADLINE)],
                                  metrics=f":{METRICS_PORT}")
    pair.connect().settle()
    before = footprint.descriptors(daemon.process.pid)
    get = b"GET /metrics HTTP/1.1\r\n"
    for malformed in (b"\x00\xff\r\n\r\n", b"GET\r\n\r\n", get + b"no colon\r\n\r\n",
                      get + b"X: " + b"x" * 100_000, b"GET /" + b"x" * 100_000,
                      get + b"X: y\r\n" * 10_000, b"POST /metrics HTTP/1.1\r\n\r\n",
                      get + b"Content-Length: 1000000000\r\n\r\n"):
        assert b"curfew_" not in read_to_end(dial(sandbox, malformed)), malformed[:40]
    assert request(sandbox, METRICS_PORT, "/")[0] == 404
    head = read_to_end(dial(sandbox, b"HEAD /metrics HTTP/1.1\r\n\r\n"))
    assert head.startswith(b"HTTP/1.1 200") and head.endswith(b"\r\n\r\n")

    for _ in range(20):
        dial(sandbox, get + b"\r\n").shutdown(socket.SHUT_RDWR)
    stalled = [dial(sandbox, get[:length % 20]) for length in range(100)]
    assert [read_to_end(connection) for connection in stalled[:80]] == [b""] * 80
    wait_until(lambda: footprint.descriptors(daemon.process.pid) <= before + 20,
               "their descriptors to be closed")
    pair.exchange()
    pair.assert_covered()
    wait_until(lambda: Page(sandbox).total("curfew_timeouts_total") == 1, "the timeout")
    pair.assert_nothing_left()


def test_a_daemon_that_only_audits(sandbox):
    control = sandbox.directory / "control.sock"
    daemon = sandbox.spawn(CURFEW, "daemon", "--audit", "--metrics", f"[::]:{METRICS_PORT}",
                           "--cgroup", sandbox.cgroup(), "--socket", control, cgroup="curfew")
    daemon.stderr.wait_for("curfew: ready")
    assert Page(sandbox).samples("curfew_policy_info") == [({"digest": "none"}, 1)]
    for dry_run in False, True:
        refused = invoke(sandbox, "reload", socket=control, dry_run=dry_run)
        assert (refused.status, "--policy" in refused.stderr.text) == (1, True)
    status = invoke(sandbox, "status", socket=control, json=True)
    assert json.loads(status.stdout.text)["policy"] is None
    assert ": no policy, " in invoke(sandbox, "status", socket=control).stdout.lines[0]
    second = invoke(sandbox, "daemon", audit=True, metrics=f":{METRICS_PORT}",
                    cgroup=sandbox.cgroup("other"), socket=sandbox.directory / "other.sock")
    assert (second.status, "Address already in use" in second.stderr.text) == (1, True)


@pytest.mark.parametrize("address", ["9464", ":", ":0", ":65536", ":80x", "localhost:80", "::1",
                                     "[::1]", "127.0.0.1", "::1:80"])
def test_a_bad_address_is_a_wrong_call(sandbox, address):
    process = invoke(sandbox, "daemon", audit=True, metrics=address, cgroup=sandbox.cgroup(),
                     socket=sandbox.directory / "control.sock")
    assert process.status == 2
    (line,) = process.stderr.lines
    assert "--metrics needs" in line
