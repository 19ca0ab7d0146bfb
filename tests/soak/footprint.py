"""Half an hour of all that a daemon meets. Its memory, descriptors and tables must stay flat."""

import itertools
import os
import statistics
import sys
import time

from harness import Daemon, Peer, footprint
from harness.prometheus import METRICS_PORT, Page
from harness.traffic import Traffic, live_briefly

MINUTES = float(os.environ.get("MINUTES", 30))
PROCESSES, NAMESPACES = 20, 2  # in each round, which takes a second
ROUNDS_PER_SAMPLE = 5
ROUNDS_PER_RELOAD = 7

# The growth that still counts as flat. Over half an hour, a leak of 16 bytes for each process
# exceeds it, as does a leak of one descriptor or entry in every tenth reload.
MEMORY_SLACK_KB = 256
COUNT_SLACK = 8


def policies(traffic, brief):
    """Each reload renames one rule, which strands its counts and its guards."""
    for number in itertools.count():
        yield traffic.rules() + [{"name": f"brief-{number}", "match": {"to": f":{brief.port}"},
                                  "response": "10s", "keepalive": "30s", "max_connections": 100}]


def sample(pid, tables):
    # The kernel takes back the pages of libraries, which would hide a leak in the resident total.
    return {"resident kB": footprint.status_number(pid, "VmRSS"),
            "anonymous kB": footprint.status_number(pid, "RssAnon"),
            "threads": footprint.status_number(pid, "Threads"),
            "descriptors": footprint.descriptors(pid),
            **{name: len(table) for name, table in tables.items()}}


def look_at(daemon):
    """As Prometheus and an operator would."""
    Page(daemon.sandbox)
    daemon.status()
    follower = daemon.follow().process
    follower.kill()
    for process in daemon.sandbox.processes[-2:]:
        process.close_stdin()


def report(samples, tables):
    """Compares the second sixth of the run, when caches are warm, with the last."""
    sixth = len(samples) // 6
    is_flat = True
    print(f"{'':18}{'early':>8}{'late':>8}{'most':>8}")
    for name in samples[0]:
        series = [entry[name] for entry in samples]
        early, late = map(statistics.median_low, (series[sixth:2 * sixth], series[-sixth:]))
        grew = late > early + (MEMORY_SLACK_KB if name.endswith("kB") else COUNT_SLACK)
        is_cache = name in tables and tables[name].evicts  # allocated whole, and meant to fill
        is_flat &= is_cache or not grew
        print(f"{name:18}{early:8}{late:8}{max(series):8}",
              "a cache" if is_cache else "GREW" * grew)
    return is_flat


def soak(sandbox):
    traffic, brief = Traffic(sandbox, gap_ms=20), Peer(sandbox, "echo")
    policy = policies(traffic, brief)
    daemon = Daemon(sandbox, next(policy), audit=True, metrics=f":{METRICS_PORT}",
                    events=sandbox.directory / "events.jsonl")
    pid = daemon.process.pid
    tables = footprint.tables(pid)
    traffic.wait_more("ended", 2)
    missed_before = traffic.counts()["outwaited"]  # while the daemon was starting
    samples, rounds, start = [], 0, time.monotonic()

    while time.monotonic() < start + 60 * MINUTES:
        rounds += 1
        live_briefly(sandbox, brief, PROCESSES)
        live_briefly(sandbox, brief, NAMESPACES, "namespaces", cgroup=f"main/job-{rounds}")
        sandbox.cgroup(f"main/job-{rounds}").rmdir()
        if rounds % ROUNDS_PER_RELOAD == 0:
            daemon.write(next(policy))
            daemon.hang_up()
        if rounds % ROUNDS_PER_SAMPLE == 0:
            look_at(daemon)
            samples.append(sample(pid, tables))
        if rounds % 60 == 0:
            print(samples[-1], traffic.counts(), file=sys.stderr)
        time.sleep(max(0, start + rounds - time.monotonic()))

    counts = traffic.counts()
    missed = counts["outwaited"] - missed_before
    print(f"{MINUTES:g} minutes: {traffic.summary()}, "
          f"{missed} missed, {counts['refused']:,} refused by a breaker; "
          f"{rounds * PROCESSES:,} processes, {rounds * NAMESPACES:,} namespaces, {rounds:,} "
          f"cgroups, {rounds // ROUNDS_PER_RELOAD} reloads; "
          f"{footprint.cpu_seconds(pid):.1f} s of the daemon's CPU")
    is_flat = report(samples, tables)
    with footprint.leaving_nothing(daemon):
        traffic.process.kill()
        footprint.wait_forgotten(pid)
    warnings = [line for line in daemon.process.stderr.lines if "warning" in line]
    print(*warnings, daemon.process.stderr.lines[-1], sep="\n")
    return is_flat and not missed and not warnings
