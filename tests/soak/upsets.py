"""A daemon is killed, frozen or restarted a hundred times under load. No call may be harmed."""

import os
import random
import sys

from harness.footprint import leaving_nothing
from harness.traffic import Traffic
from harness.upsets import Upsets

UPSETS = int(os.environ.get("UPSETS", 100))


def soak(sandbox):
    traffic = Traffic(sandbox, gap_ms=3)
    upsets = Upsets(sandbox, traffic.rules(), random.Random(), audit=True)
    for number, name in enumerate(upsets.run(UPSETS), 1):
        print(number, name, file=sys.stderr)
        traffic.counts()
    with leaving_nothing(upsets.daemon):
        traffic.wait_more("ended")
    print(f"{UPSETS} upsets: {traffic.summary()}")
    return True
