"""The daemon's events at an OTLP/HTTP collector, and what a failing collector costs."""

import socket
from datetime import datetime

import pytest

from event_support import Source
from guard_support import BRITTLE
from harness import FIXTURES, Listener, invoke, wait_until
from harness.collector import HANG_UP, Collector
from support import DEADLINE_MS, IPV4, IPV6, assert_fields, assert_refused, in_private_mounts

SECRET = "s3cret.token"


def test_events_arrive_in_batches_under_opentelemetry_names(sandbox):
    collector = Collector(sandbox)
    source = Source(sandbox, {"service": 'or"ders'}, IPV6, otlp=collector.url + "/")
    source.time_out()
    (event,), (request,) = source.daemon.wait_events(1), collector.wait_requests(1)
    assert (request.path, request.headers["Content-Type"]) == ("/v1/logs", "application/json")
    assert "Authorization" not in request.headers
    (record,) = request.records
    assert_fields(record, severityNumber=13, eventName="curfew.timeout", **{
        "service.name": 'or"ders', "host.name": socket.gethostname(), "error.type": "timeout",
        "process.pid": source.pair.client.pid, "process.executable.name": "c-client",
        "network.peer.address": IPV6, "network.peer.port": source.pair.listener.port,
        "network.local.port": source.pair.server.client_address.port, "curfew.kind": "response",
        "curfew.timeout_us": DEADLINE_MS * 1000, "curfew.delivered": True})
    assert int(record["timeUnixNano"]) / 1e9 == pytest.approx(
        datetime.fromisoformat(event["time"]).timestamp(), abs=1e-5)
    assert record["body"]["stringValue"].startswith(f"c-client[{event['pid']}] -> ")

    source.emit(1200)
    wait_until(lambda: sum(len(request.records) for request in collector.requests) == 1201, "all")
    assert len(collector.requests) < 100
    assert max(len(request.records) for request in collector.requests) <= 512
    assert_fields(collector.requests[-1].records[0], severityText="INFO",
                  **{"error.type": None, "network.peer.address": IPV4})
    assert source.daemon.status()["events_lost"] == 0


def test_breaker_events_pass_through(sandbox):
    collector = Collector(sandbox)
    source = Source(sandbox, {"breaker": BRITTLE}, otlp=collector.url)
    source.time_out()
    assert not source.pair.client.do("connect", IPV4, source.pair.listener.port).ok
    source.daemon.wait_events(3)
    source.daemon.stop()
    records = {record["eventName"]: record
               for request in collector.requests for record in request.records}
    assert_fields(records["curfew.breaker"], **{"curfew.state": "open", "error.type": None})
    assert_fields(records["curfew.short_circuited"],
                  **{"curfew.count": 1, "error.type": "short_circuited"})


def test_retries_send_the_same_request_and_exit_makes_a_last_one(sandbox):
    collector = Collector(sandbox, HANG_UP, (429, {"Retry-After": "3"}, {}))
    source = Source(sandbox, otlp=collector.url)
    source.emit()
    first, second, third = collector.wait_requests(3)
    assert first.body == second.body == third.body
    assert second.time - first.time >= 0.5 and third.time - second.time >= 3
    source.log.wait_for("takes events again")

    collector.script.append((503, {}, {}))
    source.emit()
    collector.wait_requests(4)
    source.emit()
    source.daemon.stop()
    assert [len(request.records) for request in collector.requests[3:]] == [1, 1, 1]
    assert "lost" not in source.log.text


def test_refusals_are_counted_and_announced_and_not_retried(sandbox):
    elsewhere = Collector(sandbox)
    refusals = [(401, {}, {"message": f"{SECRET} has expired\x1b[2J"}), (400, {}, "{"),
                (500, {}, {}), (307, {"Location": elsewhere.url}, {}), (200, {}, "x" * (2 << 20)),
                (200, {}, {"partialSuccess": {"rejectedLogRecords": "1"}})]
    collector = Collector(sandbox, *refusals)
    token = sandbox.directory / "token"
    token.write_text(SECRET)
    source = Source(sandbox, otlp=f"{collector.url}/tenant/logs?key={SECRET}", token_file=token)
    for count in range(1, len(refusals) + 1):
        source.emit()
        source.wait_lost(count)
    source.emit()
    *sent, announcement = collector.wait_requests(len(refusals) + 2)
    assert len({request.records[0]["timeUnixNano"] for request in sent}) == len(refusals) + 1
    assert_fields(announcement.records[0], eventName="curfew.lost",
                  **{"curfew.count": len(refusals), "service.name": "curfew"})
    assert announcement.path == f"/tenant/logs?key={SECRET}" and elsewhere.requests == []
    (warning,) = [line for line in source.log.lines if "warning: OTLP" in line]
    assert "401" in warning and r"has expired\x1b" in warning and SECRET not in source.log.text


def test_tls_with_a_token_that_is_rotated(sandbox):
    collector = Collector(sandbox, tls=True)
    token = sandbox.directory / "token"
    token.write_text("first\n")
    doubter = Source(sandbox, otlp=collector.url, token_file=token)
    doubter.emit()
    assert "--ca-file" in doubter.log.wait_for("cannot trust")
    doubter.daemon.stop()
    assert collector.requests == []

    source = Source(sandbox, otlp=collector.url, token_file=token, ca_file=FIXTURES / "tls.pem")
    for count, (saved, sent) in enumerate([("first\n", "first"), ("second", "second"),
                                           ("", "second")], 1):
        token.write_text(saved)
        source.emit()
        assert collector.wait_requests(count)[-1].headers["Authorization"] == f"Bearer {sent}"


@pytest.mark.parametrize("hung", ["collector", "name-server"])
def test_a_hang_holds_up_neither_deadlines_nor_the_exit(sandbox, hung):
    name_server = sandbox.socket(kind=socket.SOCK_DGRAM)
    name_server.bind((IPV4, 53))
    (sandbox.directory / "resolv.conf").write_text(f"nameserver {IPV4}\noptions timeout:30\n")
    script = 'mount --bind "$1/resolv.conf" /etc/resolv.conf; shift; exec "$@"'
    listener = Listener(sandbox)
    source = Source(sandbox, prefix=[*in_private_mounts(script), sandbox.directory],
                    otlp=f"http://{listener if hung == 'collector' else 'collector.test'}")
    source.emit()
    name_server.settimeout(listener.sock.gettimeout())
    assert listener.accept().receive(4) if hung == "collector" else name_server.recv(512)
    source.time_out()
    source.daemon.stop()
    assert "events lost: 2" in source.log.text


def test_wrong_calls_get_one_line_without_secrets(sandbox):
    token, absent = sandbox.directory / "token", sandbox.directory / "absent"
    token.write_text(f"{SECRET}\nanother\n")
    for options, words in [
        ({"otlp": f"me:{SECRET}@127.0.0.1:4318"}, "http:// or https://"),
        ({"otlp": f"file://{absent}"}, "http:// or https://"),
        ({"otlp": f"http://me:{SECRET}@127.0.0.1:99999"}, "malformed"),
        ({"otlp": f"http://me:{SECRET}@127.0.0.1", "token_file": token}, "not both"),
        ({"otlp": "http://127.0.0.1", "token_file": token}, "one word"),
        ({"otlp": "http://127.0.0.1", "token_file": absent}, "No such file"),
        ({"otlp": "http://127.0.0.1", "ca_file": FIXTURES / "tls.pem"}, "https://"),
        ({"otlp": "https://127.0.0.1", "ca_file": token}, "PEM"),
        ({"token_file": token}, "add --otlp"),
    ]:
        process = invoke(sandbox, "daemon", audit=True, cgroup=sandbox.cgroup(),
                         socket=sandbox.directory / "control.sock", **options)
        assert_refused(process, 2, words)
        assert SECRET not in process.stderr.text
