"""What `check`, `reload` and a fleet's report cost on large inputs of awkward shapes."""

import http.server
import json
import os
import re
import threading
import time
from pathlib import Path
from statistics import median
from urllib.parse import parse_qs

from harness import CURFEW, Daemon, Sandbox

from .figures import print_table

RUNS = int(os.environ.get("RUNS", 3))
RULES = 10_000
DEPENDENCIES = 10_000
PEERS_EACH = 10
HOSTS = 1000
BINS_EACH = 30


def address(n):
    return f"10.{n >> 16}.{n >> 8 & 255}.{n & 255}"


def listed(item, count):
    return ", ".join(item(n) for n in range(count))


def policy(match, count=RULES, more=lambda n: "", shared="", defaults="response: 1s"):
    """`shared` is what the alias *shared names."""
    return (f"x-shared: &shared {shared}\ndefaults: {{{defaults}}}\nrules:\n"
            + "".join(f"- {{match: {{{match(n)}}}{more(n)}}}\n" for n in range(count)))


def port(n):
    return f"to: ':{n + 1}'"


def half_observe(n):
    return ", mode: observe" * (n < RULES / 2)


def budgets(count):
    def chain(first):
        return listed(lambda n: f"rule-{first + n + 1}", 32)

    return "budgets:\n" + "".join(f"- {{total: 5s, chain: [{chain(7 * n)}]}}\n"
                                  for n in range(count))


# The valid ones are also reloaded, but for those with host names, which a daemon would look up.
RELOADED = {
    "one rule": policy(port, 1),
    "10,000 addresses": policy(lambda n: f"to: '{address(n)}:80'"),
    "10,000 port ranges": policy(lambda n: f"to: ':{4 * n + 1}-{4 * n + 3}'"),
    "10,000 cgroup globs": policy(lambda n: f"cgroup: '/kubepods.slice/burstable/pod{n}/*'"),
    "10,000 cmdline globs, half observing": policy(lambda n: f"cmdline: '*app-{n}.jar*'",
                                                   more=half_observe),
    "900 rules share 1,000 globs": policy(
        lambda n: f"{port(n)}, cmdline: *shared", 900,
        shared=f"[{listed(lambda n: f'java*app-{n}.jar', 1000)}]"),
    "400 rules share 1,000 commands": policy(
        port, 400, lambda n: ", commands: *shared",
        shared=f"{{{listed(lambda n: f'GET /api/{n}: 1s', 1000)}}}"),
    "1,000 budgets of 32 hops": policy(port) + budgets(1000),
}
CHECKED = {
    "10,000 host names, half observing": policy(lambda n: f"to: 'db-{n}.internal:5432'",
                                                more=half_observe),
    "a list of 10,000 hides another": policy(lambda _: f"to: [{listed(address, 10_000)}]", 2),
    "30,000 mistakes": policy(lambda n: "too: x", more=lambda n: ", respnse: 5, mode: enfroce"),
    "100 mistakes in defaults": policy(
        port, defaults=f"breaker: {{{listed(lambda n: f'key{n}: 1', 100)}}}"),
    "past the size limit": policy(port, 100_000),
}


def fleet_rows(query):
    """The labels and the value of each row that Prometheus would give."""
    calls = [{"service": f"s{n // PEERS_EACH}", "peer": f"{address(n % 997)}:8080"}
             for n in range(DEPENDENCIES)]
    hosts = [{"instance": f"host-{n}:9464"} for n in range(HOSTS)]
    is_first = " @ " in query
    kept = re.match(r"(?:\w+ by \((.*?)\))?", query)[1]
    if query == "vector(time())":
        return [({}, time.time())]
    return {
        "instance": lambda: ((host, 1) for host in hosts),
        "instance, service, peer": lambda: ((hosts[n // PEERS_EACH] | call, 1)
                                            for n, call in enumerate(calls)),
        "instance, service, address": lambda: (
            (host | {"service": f"s{n}", "address": f"{address(n)}:8080"}, 1)
            for n, host in enumerate(hosts)),
        "service, peer": lambda: ((call, 1 + n % 40) for n, call in enumerate(calls)),
        "service, peer, bin": lambda: ((call | {"bin": str(50 + n)}, 10 if is_first else 900 - n)
                                       for call in calls for n in range(BINS_EACH)),
        "service, peer, kind": lambda: ((call | {"kind": kind}, 0 if is_first else 1)
                                        for call in calls for kind in ("connect", "blocked")),
        "service, peer, protocol, selector_key, selector": lambda: (
            (call | {"protocol": "http", "selector_key": "unit", "selector": call["service"]}, 1)
            for call in calls),
    }.get(kept, list)()


class CannedPrometheus(http.server.BaseHTTPRequestHandler):
    """Answers at once, which leaves curfew's share of a report. bench.fleet times the real one."""

    answers = {}

    def do_POST(self):
        (query,) = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["query"]
        shape = re.sub(r"[\d.]+", "", query)
        if shape not in self.answers:
            rows = [{"metric": labels, "value": [0, str(value)]}
                    for labels, value in fleet_rows(query)]
            self.answers[shape] = json.dumps(
                {"status": "success", "data": {"resultType": "vector", "result": rows}},
                separators=(",", ":")).encode()
        self.send_response(200)
        self.send_header("Content-Length", len(self.answers[shape]))
        self.end_headers()
        self.wfile.write(self.answers[shape])

    def log_message(self, *_):
        pass


def peak_mb(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) >> 10


def measure(sandbox, *arguments, statuses=(0,), runs=RUNS):
    """A command's CPU time in milliseconds, and its peak memory in megabytes."""
    report, times = sandbox.directory / "memory", []
    quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
    for _ in range(runs):
        # A child of this process would start with its peak.
        argv = map(str, ["time", "-qf", "%M", "-o", report, CURFEW, *arguments])
        with sandbox.entered():
            pid = os.posix_spawnp("time", list(argv), {}, file_actions=quiet)
        _, status, usage = os.wait4(pid, 0)
        if os.waitstatus_to_exitcode(status) not in statuses:
            raise RuntimeError(f"curfew {arguments[0]} failed")
        times.append((usage.ru_utime + usage.ru_stime) * 1000)
    return round(median(times)), int(report.read_text()) >> 10


def measure_reload(sandbox, text):
    """The same for a daemon."""
    daemon, times = Daemon(sandbox, RELOADED["one rule"]), []
    clock = Path(f"/proc/{daemon.process.pid}/schedstat")
    for _ in range(RUNS):
        start_ns = int(clock.read_text().split()[0])
        daemon.reload(text)
        times.append((int(clock.read_text().split()[0]) - start_ns) / 1e6)
    figures = round(median(times)), peak_mb(daemon.process.pid)
    daemon.stop()
    return figures


def time_policies(sandbox):
    path, rows = sandbox.directory / "policy.yaml", []
    for name, text in (RELOADED | CHECKED).items():
        path.write_text(text)
        rows.append([name, *measure(sandbox, "check", path, statuses=(0, 2 * (name in CHECKED))),
                     *(measure_reload(sandbox, text) if name in RELOADED else ("-", "-"))])
    paths = [sandbox.directory / f"host-{n}.yaml" for n in range(HOSTS)]
    for path in paths:
        path.write_text(policy(port, 40) + budgets(2))
    rows.append([f"{HOSTS:,} policies with budgets", *measure(sandbox, "check", *paths), "-", "-"])
    print_table(["policy", "check, CPU ms", "MB", "reload, CPU ms", "daemon's MB"], rows)


def time_reports(sandbox):
    with sandbox.entered():
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), CannedPrometheus)
    threading.Thread(target=server.serve_forever).start()
    audit = ["audit", "--prometheus", f"http://127.0.0.1:{server.server_port}"]
    forms = {"text": [], "--json": ["--json"],
             "--html --suggest": ["--html", sandbox.directory / "report.html",
                                  "--suggest", sandbox.directory / "suggested.yaml"]}
    try:
        rows = [[name, *measure(sandbox, *audit, *flags, runs=1)] for name, flags in forms.items()]
    finally:
        server.shutdown()
        server.server_close()
    print_table([f"audit --prometheus, {DEPENDENCIES:,} dependencies", "CPU ms", "MB"], rows)


def run():
    with Sandbox() as sandbox:
        time_policies(sandbox)
        print()
        time_reports(sandbox)
