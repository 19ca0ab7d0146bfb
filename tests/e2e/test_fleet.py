"""`curfew audit --prometheus`, against Debian's Prometheus."""

import http.server
import json
import ssl
import sys
import threading
import time

import pytest

from harness import CHECKOUT, Client, Daemon, Endpoint, Peer, Sandbox, invoke, wait_until
from harness.prometheus import (METRICS_PORT, STALE, Prometheus, encode_samples, encode_series,
                                request)

GATEWAY, ORDERS, DATABASE = "10.7.1.2", "10.7.2.2", "10.7.3.2"


def add_host(hub, address):
    """A host with a daemon, routed through the hub."""
    host, router, link = hub.own(Sandbox()), address[:-1] + "1", f"to{address}"
    hub.run("ip", "link", "add", link, "up", "type", "veth", "peer", "eth0", "netns",
            host.netns_path)
    hub.run("ip", "address", "add", f"{router}/24", "dev", link)
    host.run("ip", "address", "add", f"{address}/24", "dev", "eth0")
    host.run("ip", "link", "set", "eth0", "up")
    host.run("ip", "route", "add", "default", "via", router)
    host.daemon = Daemon(host, [{"match": {"to": ":1"}, "connect": "3s"}], audit=True,
                         metrics=f"{address}:{METRICS_PORT}")
    return host


def start_service(host, name, *dependencies):
    process = host.spawn(sys.executable, "-IS", CHECKOUT / "tests/fixtures/python/service.py", 8080,
                         *dependencies, cgroup=f"main/{name}.service")
    process.stdout.wait_for("ready")
    return process


def faults(report):
    return sorted((finding["kind"], finding["service"], finding["remote"])
                  for finding in report["findings"])


def test_planted_faults_are_named_and_none_once_mended(sandbox):
    sandbox.sysctl("net.ipv4.ip_forward", 1)
    addresses = GATEWAY, ORDERS, DATABASE
    prometheus = Prometheus(sandbox, [f"{address}:{METRICS_PORT}" for address in addresses], "1s")
    gateway, orders, database = (add_host(sandbox, address) for address in addresses)
    for port, mode in (5000, "echo"), (5001, "echo"), (5002, "timed-echo"):
        Peer(database, mode, host="0.0.0.0", port=port, cgroup="main/database.service")
    user = Client(sandbox)
    # The sessions' latency runs from 10 ms up to 100 ms and past it.
    latencies_us = [*range(10_000, 98_000, 3000), *[200_000] * 4]

    def serve(to_orders, to_sessions, to_tables, to_stock):
        services = [
            start_service(orders, "orders", f"{DATABASE},5000,{to_tables}",
                          f"{DATABASE},5001,{to_stock}"),
            start_service(gateway, "gateway", f"{ORDERS},8080,{to_orders}",
                          f"{DATABASE},5002,{to_sessions}")]
        wait_until(lambda: len(prometheus.query("count by (service) (curfew_listener_info)")) == 3,
                   "the listeners", timeout=25, pause=0.1)
        user.connect(Endpoint(GATEWAY, 8080))
        for latency_us in latencies_us:
            assert user.call(b"%d\n" % latency_us).ok
        user.must("close")
        for service in reversed(services):
            service.kill()
        prometheus.wait_scraped(3)

    serve(to_orders=3, to_sessions=0.1, to_tables=5, to_stock=0)
    report = prometheus.audit("5m")
    assert faults(report) == [("inversion", "gateway", f"{ORDERS}:8080"),
                              ("too_tight", "gateway", f"{DATABASE}:5002"),
                              ("unbounded_wait", "orders", f"{DATABASE}:5001")]
    assert [(entry["service"], entry["callees"]) for entry in report["dependencies"]] == [
        ("gateway", ["orders"]), ("gateway", ["database"]), *[("orders", ["database"])] * 2]
    assert report["dependencies"][0]["calls"] == len(latencies_us)

    mended = time.time()
    for _ in range(3):  # the period's counts start at its first scrape
        prometheus.wait_scraped(3)
    serve(to_orders=8, to_sessions=2, to_tables=3, to_stock=3)
    report = prometheus.audit(f"{time.time() - mended - 0.01:.3f}s")
    assert faults(report) == []
    assert [entry["calls"] for entry in report["dependencies"]] == [len(latencies_us)] * 4
    assert [(host["state"], host["policy_differs"]) for host in report["hosts"]] == [
        ("reporting", False)] * 3

    orders.daemon.reload([{"match": {"to": ":2"}, "connect": "3s"}])
    database.daemon.stop()
    for _ in range(2):
        prometheus.wait_scraped(2)
    hosts = prometheus.audit("5m")["hosts"]
    assert [host["state"] for host in hosts] == ["reporting", "reporting", "silent"]
    assert hosts[0]["policy"] != hosts[1]["policy"]


class History:
    """Scrapes every 10 s. Times are in seconds from now."""

    def __init__(self):
        self.now, self.series = time.time(), []

    def add(self, name, labels, times, value):
        """`value` takes a time, and gives None while the series is absent."""
        samples = [(self.now + when, value(when)) for when in times if value(when) is not None]
        if times[-1] < -10:
            samples.append((self.now + times[-1] + 10, STALE))
        self.series.append(encode_series(name, {"job": "curfew"} | labels, encode_samples(samples)))

    def run(self, host, born, first, last, peer="10.0.0.9:5432", digest="usual", listens=(),
            missed=(), deadline=0):
        """A service makes a 1 ms call each second, a 2 s call at -300, and had faults by -700."""
        times = [when for when in range(first, last + 1, 10) if when not in missed]
        instance = {"instance": host}
        run = instance | {"epoch": round((self.now + born) * 1000)}
        life = run | {"service": host.partition("/")[0], "peer": peer}
        self.add("up", instance, times, lambda _: 1)
        self.add("curfew_uptime_seconds", run, times, lambda when: when - born)
        self.add("curfew_policy_info", instance | {"digest": digest}, times, lambda _: 1)
        self.add("curfew_dependency_connections", life, times, lambda _: 1)
        self.add("curfew_dependency_origin_info", life | {"library": "net/http"}, times,
                 lambda _: 1)
        self.add("curfew_dependency_deadline_seconds", life, times, lambda _: deadline)
        self.add("curfew_dependency_responses_total", life | {"bin": 55}, times,
                 lambda when: when - born)
        if born < -300 < last:
            self.add("curfew_dependency_responses_total", life | {"bin": 143}, times,
                     lambda when: 1 if when >= -300 else None)
        if born < -700:
            for name, labels, value in (
                    ("responses_total", {"bin": 170}, 1), ("longest_wait_seconds", {}, 21),
                    ("longest_response_seconds", {}, 21),
                    ("occurrences_total", {"kind": "blocked"}, 9),
                    ("timeout_signs_total", {"source": "socket", "seconds": 60}, 9)):
                self.add(f"curfew_dependency_{name}", life | labels, times, lambda _: value)
        for service, address in listens:
            self.add("curfew_listener_info", instance | {"service": service, "address": address},
                     times, lambda _: 1)


@pytest.fixture(scope="module")
def stored():
    with Sandbox() as sandbox:
        prometheus, history = Prometheus(sandbox, prefix="/prom"), History()
        history.run("steady", -1000, -995, -5, listens=[("db", "10.0.0.9:5432")])
        history.run("restarted", -1001, -995, -205)
        history.run("restarted", -190, -185, -5)
        history.run("found-late", -1002, -405, -5, digest="odd")
        history.run("gone", -1003, -995, -255, deadline=7)
        history.run("gap", -1008, -995, -5, missed=range(-610, -510))
        history.run("gone-before", -1004, -995, -655)
        history.run("near/1", -1005, -995, -5, "127.0.0.1:80", listens=[("side", "127.0.0.1:80")],
                    deadline=7)
        history.run("near/2", -1006, -995, -5, "127.0.0.1:80")
        history.run("far", -1007, -995, -5, "127.0.0.1:80")
        history.add("up", {"instance": "never"}, range(-995, 0, 10), lambda _: 0)
        prometheus.write(history.series)
        yield sandbox, prometheus, history


def audit_since(stored, start):
    _, prometheus, history = stored
    return prometheus.audit(f"{time.time() - history.now - start:.3f}s")


def test_counts_are_those_of_the_period(stored):
    report = audit_since(stored, -603)
    assert {entry["service"]: entry["calls"] for entry in report["dependencies"]} == {
        "steady": 590 + 1, "restarted": 390 + 1 + 185, "found-late": 400 + 1, "gone": 340 + 1,
        "near": 2 * (590 + 1), "far": 590 + 1, "gap": 500 + 1}
    assert [(entry["service"], entry["deadline_us"]) for entry in report["dependencies"]
            if entry["deadline_us"]] == [("gone", 7_000_000)]
    assert faults(report) == []
    for entry in report["dependencies"]:
        assert 1_900_000 < entry["longest_wait_us"] < 2_200_000
        assert entry["app_timeout_us"] is None
        assert entry["origins"] == [{"library": "net/http", "caller": None}]


def test_a_period_longer_than_all_history_counts_from_each_start(stored):
    calls = {entry["service"]: entry["calls"]
             for entry in stored[1].audit("365d")["dependencies"]}
    assert (calls["steady"], calls["gone-before"]) == (995 + 2, 349 + 1)


def test_hosts_and_links(stored):
    report = audit_since(stored, -603)
    hosts = {host["name"]: host for host in report["hosts"]}
    assert [name for name, host in hosts.items() if host["state"] == "silent"] == ["gone", "never"]
    assert [name for name, host in hosts.items() if host["policy_differs"]] == ["found-late"]
    late = time.time() - stored[2].now
    assert 254 < hosts["gone"]["silent_us"] / 1e6 < 256 + late
    for name, seconds in ("steady", 590), ("restarted", 575), ("found-late", 400), ("never", 0):
        assert hosts[name]["coverage"] == pytest.approx(seconds / (603 + late), abs=0.02)
    callees = {entry["service"]: entry["callees"] for entry in report["dependencies"]}
    assert (callees["gone"], callees["near"], callees["far"]) == (["db"], ["side"], [])


class Front(http.server.BaseHTTPRequestHandler):
    """Wants a token, as a proxy before Prometheus would. Some paths give a canned answer."""

    CANNED = {
        "html": (200, b"<html>"),
        "busy": (422, json.dumps({"status": "error", "error": "too many samples"}).encode()),
        "cut": (200, b'{"status":"success","data":{"result":[{"metric":{}},{"metric":{"a'),
        "partial": (200, json.dumps({"status": "success", "data": {"result": [{}, {"metric": 1}]},
                                     "warnings": ["a store is down"]}, indent=1).encode())}

    def do_POST(self):
        form = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.headers["Authorization"] != "Bearer sesame":
            status, body = 401, b""
        else:
            status, body = self.CANNED.get(self.path.split("/")[1]) or request(
                self.server.sandbox, Prometheus.PORT, f"{self.path}?{form}")
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def test_tls_tokens_and_errors(stored):
    sandbox, prometheus, _ = stored
    key, ca, token = (sandbox.directory / name for name in ("key", "ca", "token"))
    token.write_text("sesame\n")
    sandbox.run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-keyout", key, "-out",
                ca, "-subj", "/CN=front", "-addext", "subjectAltName=IP:127.0.0.1")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(ca, key)
    with sandbox.entered():
        front = http.server.ThreadingHTTPServer(("127.0.0.1", 8443), Front)
    front.sandbox, front.socket = sandbox, context.wrap_socket(front.socket, server_side=True)
    threading.Thread(target=front.serve_forever, daemon=True).start()
    base = "https://127.0.0.1:8443"
    good = {"prometheus": f"{base}/prom/", "token_file": token, "ca_file": ca}
    try:
        assert len(prometheus.audit("10m", **good)["dependencies"]) == 7
        for change, status, words in (
                ({"token_file": None}, 1, "--token-file"), ({"ca_file": None}, 1, "--ca-file"),
                ({"prometheus": f"{base}/wrong"}, 1, "comes before /api/v1/query"),
                ({"prometheus": f"{base}/html"}, 1, "does not answer as Prometheus"),
                ({"prometheus": f"{base}/cut"}, 1, "does not answer as Prometheus"),
                ({"prometheus": f"{base}/busy"}, 1, "too many samples"),
                ({"prometheus": f"{base}/partial"}, 1, "a store is down"),
                ({"prometheus": "https://127.0.0.1:1"}, 1, "no answer from"),
                ({"prometheus": "127.0.0.1:9090"}, 2, "http://"),
                ({"since": "2s"}, 1, "no metrics of curfew"), ({"since": "5ms"}, 2, "at least 1s")):
            process = invoke(sandbox, "audit", **good | change)
            (line,) = process.stderr.lines
            assert (process.status, words in line) == (status, True), line
    finally:
        front.shutdown()
        front.server_close()
