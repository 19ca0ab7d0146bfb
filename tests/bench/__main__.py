"""Runs curfew beside its peers, and prints ratios. Name benchmarks to run only those."""

import importlib
import os
import platform
import sys

BENCHMARKS = ["lateness", "scale", "overhead", "workloads", "daemon", "fleet", "stack", "guards",
              "offline", "commands"]

print(f"Linux {platform.release()}, {os.cpu_count()} cores")
for name in sys.argv[1:] or BENCHMARKS:
    print()
    importlib.import_module(f"bench.{name}").run()
