"""The daemon is killed, frozen and restarted under load. `make soak` does so a hundred times."""

import random

import pytest

from harness import Daemon, wait_until
from harness.footprint import leaving_nothing
from harness.traffic import Traffic
from harness.upsets import Upsets


def test_no_upset_harms_a_healthy_call(sandbox):
    traffic = Traffic(sandbox, gap_ms=20)
    upsets = Upsets(sandbox, traffic.rules(), random.Random(), audit=True)
    for name in upsets.run(len(upsets.kinds)):
        print(name)
        traffic.wait_more("healthy")
    with leaving_nothing(upsets.daemon) as daemon:
        traffic.wait_more("ended")
        assert daemon.rule_status("healthy")["sockets"] > 0
    traffic.wait_more("healthy")


def test_only_a_peer_that_was_late_excuses_an_abort(sandbox):
    """The soaks rest on this verdict. To the peer, losing its timely reply is a wrong abort."""
    traffic = Traffic(sandbox)
    Daemon(sandbox, [{"match": {"to": traffic.echo}, "response": traffic.deadline}])
    with sandbox.frozen("peers"):
        wait_until(lambda: traffic.tally()["aborted"], "an abort")
    assert traffic.counts()["late"] > 0
    with sandbox.firewall("input", f"tcp sport {traffic.echo.port} tcp flags psh drop"):
        with pytest.raises(AssertionError, match="wrongly aborted"):
            traffic.wait_more("late", 1000)
