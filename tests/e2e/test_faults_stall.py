"""A watched process is stalled, so that whoever reads its memory or its command line is too."""

import os
import signal
from pathlib import Path

from harness import FIXTURES, Daemon, Listener, footprint, wait_until
from harness.footprint import leaving_nothing
from support import DEADLINE, NEVER, REQUEST, Pair, outlast


def is_stuck(pid):
    return any("State:\tD" in (thread / "status").read_text()
               for thread in Path(f"/proc/{pid}/task").iterdir())


def test_stalled_process_holds_up_no_other_and_gets_its_rule_when_it_recovers(sandbox):
    pair, listener = Pair(sandbox), Listener(sandbox)
    (file := sandbox.directory / "hung").touch()
    stalled = sandbox.spawn(FIXTURES / "hung-mount", listener.host, listener.port, file)
    server = int(stalled.stdout.next("the mount"))
    assert listener.accept().receive(len(REQUEST)) == REQUEST
    stalled.write_line("")
    wait_until(lambda: is_stuck(stalled.pid), "the stall")

    # Its command line, its blocked thread and its forecast are each read from its memory.
    daemon = pair.curfew = Daemon(sandbox, [
        {"name": "stalled", "match": {"cmdline": "*hung-mount*", "to": listener},
         "response": DEADLINE},
        pair.rule(response=DEADLINE, max_connections=10),
        {"name": "rest", "match": {"to": listener}, "idle": NEVER}])
    with leaving_nothing(daemon):
        stalled.write_line("")
        assert listener.accept().receive(len(REQUEST)) == REQUEST
        pair.connect().assert_cut()
        threads = footprint.status_number(daemon.process.pid, "Threads")
        daemon.reload()
        assert [daemon.rule_status(name)["sockets"] for name in ["stalled", "rest"]] == [0, 0]
        outlast()
        assert not stalled.stdout.has_next()
        assert footprint.status_number(daemon.process.pid, "Threads") == threads
        assert daemon.process.stderr.text.count(f"process {stalled.pid} is stalled") == 1

        os.kill(server, signal.SIGKILL)
        assert stalled.stdout.next("the newer call to end") == "aborted"
        wait_until(lambda: footprint.status_number(daemon.process.pid, "Threads") < threads,
                   "the stuck thread to end")
