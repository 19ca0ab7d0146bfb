"""What each command costs on a quiet host and on a crowded one, and what an event costs."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from harness import CURFEW, Daemon, Peer, Sandbox, flags, wait_until
from harness.collector import Collector
from harness.footprint import status_number
from harness.prometheus import METRICS_PORT

from .figures import print_table
from .scale import CROWDS, PATIENCE, frozen_server, start_crowd

ROUNDS = int(os.environ.get("ROUNDS", 1))
# Rules, dependencies with a guard each, and idle sockets.
SMALL, LARGE = (10, 10, 80), (5000, 2000, 100_000)
EVENTS, EVENT_GAP_NS = 10_000, 100_000
READERS = 8
LONG_ANSWER_MS = 30
REST_S = 1.2  # for the daemon to give back the memory that such an answer took
COPIES_LOGGED = 10
FRONT_THREADS = {"curfew", "curfew-write", "curfew-otlp"}

CALLER = """
import resource, socket, sys

resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
held = [socket.create_connection((f"127.1.{n >> 8}.{n & 255}", int(sys.argv[1])))
        for n in range(int(sys.argv[2]))]
for connection in held * 10:
    connection.sendall(b"ping")
    connection.recv(4)
print("ready", flush=True)
input()
"""


def cpu_ms(thread):
    return int((thread / "schedstat").read_text().split()[0]) / 1e6


def start_quietly(sandbox, *argv):
    return sandbox.spawn(*argv, cgroup="commands", stdout=subprocess.DEVNULL)


def time_command(sandbox, *argv):
    """Returns the milliseconds that passed, and those that the command spent on a core."""
    def clocks():
        usage_us = int((sandbox.cgroup("commands") / "cpu.stat").read_text().split()[1])
        return time.monotonic() * 1000, usage_us / 1000

    start, start_cpu = clocks()
    process = start_quietly(sandbox, *argv)
    if process.finish(PATIENCE):
        raise RuntimeError(f"{argv} failed: {process.stderr.text}")
    end, end_cpu = clocks()
    return end - start, end_cpu - start_cpu


def populate(sandbox, rules, dependencies, sockets):
    """Returns the daemon, and the processes that hold the sockets."""
    peer = Peer(sandbox, "echo", host="0.0.0.0")
    daemon = Daemon(sandbox, [
        *({"match": {"to": f"10.{n >> 8}.{n & 255}.0/24"}, "idle": "1h"} for n in range(rules - 2)),
        {"name": "guarded", "match": {"to": f"127.1.0.0/16:{peer.port}"}, "response": "1m",
         "breaker": "on"},
        {"name": "idle", "match": {"to": "127.0.0.1"}, "idle": "1h"}], metrics=f":{METRICS_PORT}")
    caller = sandbox.spawn(sys.executable, "-c", CALLER, peer.port, dependencies)
    caller.stdout.next("the calls", PATIENCE)
    return daemon, [start_crowd(sandbox, frozen_server(sandbox), sockets // CROWDS).pid
                    for _ in range(CROWDS)]


def commands(daemon, pids):
    def ask(*words):
        return [CURFEW, *words, "--socket", daemon.socket]

    chosen = flags(pid=pids)
    return {
        "(at rest)": ["true"],
        "status": ask("status"),
        "status --json": ask("status", "--json"),
        f"status, {READERS} at once": [
            "sh", "-c", f'seq {READERS} | xargs -P 0 -I % "$@"', "sh", *ask("status")],
        "top --json": ask("top", "--json"),
        "/metrics": ["curl", "-sf", f"http://127.0.0.1:{METRICS_PORT}/metrics"],
        "sockets": ask("sockets", *chosen),
        "sockets --json": ask("sockets", "--json", *chosen),
        "breaker": ask("breaker", "auto", "guarded"),
        "resume": ask("resume"),
        "reload": ask("reload"),
        "reload --dry-run": ask("reload", "--dry-run"),
        "cut --dry-run": [CURFEW, "cut", "--dry-run", "--to", "127.0.0.1", *chosen],
        "attach --for 1ms": [CURFEW, "attach", "--idle", "1h", "--for", "1ms", *chosen],
        "run -- true": [CURFEW, "run", "--idle", "1h", "--", "true"],
        "doctor": [CURFEW, "doctor"],
    }


def measure_host(size):
    """For each command: its time, its CPU, the CPU of the daemon's loop, and the daemon's peak."""
    figures = {}
    with Sandbox() as sandbox:
        daemon, pids = populate(sandbox, *size)
        pid = daemon.process.pid
        loop = Path(f"/proc/{pid}/task/{pid}")

        def measure(argv):
            (loop / "clear_refs").write_text("5")  # starts the peak again
            before = cpu_ms(loop)
            times = time_command(sandbox, *argv)
            held_ms, peak_mb = cpu_ms(loop) - before, status_number(pid, "VmHWM") / 1024
            time.sleep(REST_S if held_ms > LONG_ANSWER_MS else 0)
            return *times, held_ms, peak_mb

        for name, argv in commands(daemon, pids).items():
            figures[name] = [*map(median, zip(*(measure(argv) for _ in range(ROUNDS))))]
    return figures


def report_commands():
    small, large = measure_host(SMALL), measure_host(LARGE)
    print("Commands, in ms; median of {}. Small: {} rules, {} guards, {} sockets. "
          "Large: {:,}, {:,}, {:,}".format(ROUNDS, *SMALL, *LARGE))
    print_table(["", "small", "large", "its CPU", "daemon's CPU", "daemon's peak, MB"],
                [[name, *(f"{figure:.0f}" for figure in (small[name][0], *large[name]))]
                 for name in large])


def storm(sandbox, followers=0, **options):
    """Returns the daemon's microseconds for each event, aborts aside, and the events it lost."""
    peer = frozen_server(sandbox)
    daemon = Daemon(sandbox, [{"match": {"to": peer}, "response": "10ms"}],
                    spawn={"stdout": subprocess.DEVNULL}, **options)
    for _ in range(followers):
        follower = start_quietly(sandbox, CURFEW, "events", "--json", "--socket", daemon.socket)
        follower.stderr.wait_for("ready")
    crowd = start_crowd(sandbox, peer, EVENTS)
    threads = [thread for thread in Path(f"/proc/{daemon.process.pid}/task").iterdir()
               if (thread / "comm").read_text().strip() in FRONT_THREADS]
    spent = [sum(map(cpu_ms, threads))]

    def has_settled():
        spent.append(sum(map(cpu_ms, threads)))
        return spent[-1] - spent[-2] < 1

    crowd.write_line(f"{EVENTS} {EVENT_GAP_NS}")
    crowd.stdout.next("the storm", PATIENCE)
    wait_until(has_settled, "the last event", pause=0.3)
    lost = daemon.status()["events_lost"]
    daemon.stop(signal.SIGTERM)
    return (spent[-1] - spent[0]) * 1000 / EVENTS, lost


def report_events():
    with Sandbox() as sandbox:
        log = sandbox.directory / "events"
        outputs = {
            "text": {"json": False},
            "--json": {},
            "text, --events": {"json": False, "events": log},
            "text, --metrics": {"json": False, "metrics": f":{METRICS_PORT}"},
            "text, --otlp": {"json": False, "otlp": Collector(sandbox).url},
            f"text, {READERS} followers": {"json": False, "followers": READERS},
        }
        costs = {name: storm(sandbox, **options) for name, options in outputs.items()}
        print(f"The daemon's CPU for each of {EVENTS:,} timeouts in a second, aborts aside")
        print_table(["", "us", "lost"],
                    [[name, f"{cost:.1f}", lost] for name, (cost, lost) in costs.items()])
        log.write_bytes(log.read_bytes() * COPIES_LOGGED)
        searches = {"text": [], "--json": ["--json"], "--service other": ["--service", "other"]}
        print()
        print(f"curfew events --file, over {EVENTS * COPIES_LOGGED:,} events, in ms")
        print_table(["", "time", "its CPU"], [
            [name, *map(round, time_command(sandbox, CURFEW, "events", "--file", log, *words))]
            for name, words in searches.items()])


def run():
    report_commands()
    print()
    report_events()
