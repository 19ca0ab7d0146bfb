"""curfew runs out of room in its tables and rings, of descriptors, or of permission."""

import contextlib
import itertools
import os
import resource
import time

from harness import Client, Daemon, Listener, Peer, attach, footprint, wait_until
from harness.footprint import leaving_nothing
from support import DEADLINE, Pair, assert_aborted, assert_refused, outlast

MORE_THAN_A_RING_HOLDS = 6000


def test_full_tables_leave_newcomers_alone_and_count_them(sandbox, elsewhere):
    early = Pair(sandbox)
    late = Pair(sandbox, listener=early.listener)
    abroad = Pair(elsewhere, client=Client(sandbox, "python"),
                  listener=Listener(elsewhere, port=early.listener.port))
    abroad.client.must("netns", elsewhere.netns_path)
    early.govern(response=DEADLINE, max_connections=2).connect().settle()
    tables = footprint.tables(early.curfew.process.pid)

    with leaving_nothing(early.curfew) as daemon:
        with tables["records"].full():
            # The limit would refuse the second if one that has no record kept its place.
            late.connect_pool(3)
            late.assert_spared()
            assert daemon.status()["untracked"] == 3
            daemon.reload()
            early.exchange()
            early.assert_covered()
        with tables["routes"].full():
            before = daemon.status()["untracked"]
            abroad.connect().assert_spared()
            assert daemon.status()["untracked"] == before + 1
        daemon.reload([early.rule(name="strict", response=DEADLINE)])
        late.assert_cut()
        abroad.assert_cut()


def test_full_table_of_guards_refuses_nothing(sandbox):
    pair = Pair(sandbox).govern(response=DEADLINE, max_connections=1)
    with leaving_nothing(pair.curfew) as daemon:
        with footprint.tables(daemon.process.pid)["guards"].full():
            pair.connect_pool(3)
            assert daemon.status()["unguarded"] >= 3
            pair.exchange()
            pair.assert_covered()


def test_full_table_of_processes_leaves_a_child_alone(sandbox):
    pair = Pair(sandbox, "python").attach(response=DEADLINE)
    with footprint.tables(pair.curfew.process.pid)["processes"].full():
        pair.client.fork()
        pair.connect().assert_spared()
    pair.assert_nothing_left()
    assert pair.curfew.events == []
    assert "untracked: 1" in pair.curfew.process.stderr.lines[-1]


def test_events_beyond_a_full_ring_are_counted_exactly(sandbox):
    pair, peer, chatty = Pair(sandbox), Peer(sandbox, "echo"), Client(sandbox)
    daemon = pair.curfew = Daemon(sandbox, [
        pair.rule(response=DEADLINE), {"name": "chatty", "match": {"to": peer}, "slow": "1us"}])
    calls = 2 * MORE_THAN_A_RING_HOLDS
    with leaving_nothing(daemon):
        chatty.connect(peer)
        wait_until(lambda: daemon.rule_of(chatty), "the connection's rule")
        pair.connect().settle()
        daemon.process.suspend()
        chatty.must("pingpong", calls)
        pair.exchange()
        daemon.process.resume()
        pair.assert_cut()
    losses = sum(event["count"] for event in daemon.events if event["event"] == "lost")
    assert losses > 0
    assert losses + sum(event["event"] != "lost" for event in daemon.events) == calls + 1


def test_nothing_is_missed_for_a_full_ring_of_notices(sandbox):
    """Neither a connection that has yet to get its rule, nor a move to another cgroup."""
    waiting, moved = Pair(sandbox), Pair(sandbox)
    healthy = Pair(sandbox, listener=waiting.listener)
    peer, flood = Peer(sandbox, "hang-up"), Client(sandbox)
    curfew = attach(sandbox, waiting.client, moved.client, healthy.client, flood,
                    to=[waiting.listener, moved.listener], response=DEADLINE)
    curfew.process.suspend()
    flood.connect(peer)
    flood.must("churn", MORE_THAN_A_RING_HOLDS)
    flood.must("close")
    healthy.connect().exchange()
    waiting.connect().ask()
    sandbox.move(moved.client.pid, "later")
    moved.connect().ask()
    curfew.process.resume()
    with leaving_nothing(curfew):
        assert_aborted(waiting.client.result())
        assert_aborted(moved.client.result())
        healthy.exchange()
    assert len(curfew.events) == 2


def test_start_without_descriptors_is_refused_in_one_line(sandbox):
    pair = Pair(sandbox).connect()
    daemon = pair.govern(response=DEADLINE).curfew
    enough = footprint.descriptors(daemon.process.pid)
    daemon.stop()
    # Inherited descriptors leave room for part of the loop, half of the loading, or all but the
    # survey.
    crowded = 'for ((i = $0; i < 200; i++)); do eval "exec $i<&0"; done; ulimit -n 200; exec "$@"'
    for prefix in [["prlimit", "--nofile=4"],
                   *(["bash", "-c", crowded, room] for room in [4, 5, 6, enough // 2, enough - 1])]:
        process = sandbox.spawn(*prefix, *daemon.process.argv)
        assert_refused(process, 1, "open files")
        assert not daemon.socket.exists()
    pair.assert_spared()


@contextlib.contextmanager
def out_of_descriptors(pid, limit=3):
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (limit, limits[1]))
    yield
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)


def test_daemon_outlasts_a_lack_of_descriptors(sandbox, elsewhere):
    """It goes on cutting what it knows, spares what it cannot judge, and then catches up."""
    known, unknown = Pair(sandbox), Pair(sandbox, "go")
    exempt = Pair(sandbox, "python", listener=unknown.listener)
    abroad = Pair(elsewhere, client=Client(sandbox, "python"), listener=Listener(elsewhere))
    abroad.client.must("netns", elsewhere.netns_path)
    daemon = known.curfew = Daemon(sandbox, [
        {"name": "exempt", "match": {"cmdline": "*client.py*", "to": exempt.listener},
         "mode": "ignore"},
        known.rule(match={"to": ":1-65535"}, response=DEADLINE)])
    known.connect().settle()
    pid = daemon.process.pid

    with leaving_nothing(daemon):
        with out_of_descriptors(pid):
            caller = daemon.dial()
            caller.sendall(b"status\n")
            for pair in unknown, exempt, abroad:
                pair.connect().ask()
            cpu_s, start = footprint.cpu_seconds(pid), time.monotonic()
            assert "Too many open files" in daemon.hang_up()
            known.assert_covered()
            outlast()
            assert footprint.cpu_seconds(pid) - cpu_s < (time.monotonic() - start) / 5
            assert daemon.process.stderr.text.count("warning") == 1
        assert_aborted(unknown.client.result())
        assert_aborted(abroad.client.result())
        exempt.answer()
        assert b'"rules"' in caller.makefile("rb").readline()


def test_reload_that_runs_out_of_descriptors_at_any_step_keeps_the_old_policy(sandbox, elsewhere):
    """With one more each time, it gets through; what is then still out of reach waits its turn."""
    known = Pair(sandbox).connect().govern(response=DEADLINE)
    abroad = Pair(elsewhere, client=Client(sandbox, "python"), listener=Listener(elsewhere))
    abroad.client.must("netns", elsewhere.netns_path)
    abroad.connect().hang()
    daemon, pid = known.curfew, known.curfew.process.pid
    daemon.write([known.rule(name="new", connect=DEADLINE, read=DEADLINE, response=DEADLINE),
                  abroad.rule(name="abroad", response=DEADLINE)])

    def links():
        return {held for held in footprint.bpf_objects(pid) if held[0] == "link"}

    with leaving_nothing(daemon):
        before, descriptors, failures = links(), footprint.descriptors(pid), set()
        for limit in itertools.count(descriptors):
            with out_of_descriptors(pid, limit):
                if "reloaded" in (line := daemon.hang_up()):
                    break
            assert "old policy stays in force" in line and "Too many open files" in line
            assert links() == before and daemon.rule_of(known.client) == "main"
            known.exchange()
            failures.add(line)
            wait_until(lambda: footprint.descriptors(pid) == descriptors, "descriptors to close")
        assert len(failures) >= 3, failures
        assert "cannot enter the network namespace" in daemon.process.stderr.text
        assert_aborted(abroad.client.result())
        known.exchange()
        known.assert_cut()


def test_attach_catches_up_after_a_lack_of_descriptors(sandbox, elsewhere):
    """Following a process to a cgroup or a namespace takes descriptors."""
    moved = Pair(sandbox)
    abroad = Pair(elsewhere, client=Client(sandbox, "python"), listener=Listener(elsewhere))
    curfew = attach(sandbox, moved.client, abroad.client, to=":1-65535", response=DEADLINE)
    abroad.client.must("netns", elsewhere.netns_path)
    for pair in abroad, moved:
        with out_of_descriptors(curfew.process.pid):
            if pair is moved:
                sandbox.move(moved.client.pid, "later")
            pair.connect().ask()
            outlast()
        assert_aborted(pair.client.result())
    with leaving_nothing(curfew):
        moved.connect().exchange()
    assert "Too many open files" in curfew.process.stderr.text


def test_deadlines_hold_without_real_time_priority(sandbox):
    prefix = ["prlimit", "--rtprio=0", "setpriv", "--bounding-set=-sys_nice"]
    pair = Pair(sandbox).cover(prefix=prefix, response=DEADLINE)
    assert "no permission for real-time priority" in pair.curfew.process.stderr.lines[0]
    threads = os.listdir(f"/proc/{pair.curfew.process.pid}/task")
    assert {os.sched_getscheduler(int(thread)) for thread in threads} == {os.SCHED_OTHER}
    pair.assert_survives_idling()
    pair.assert_covered()
    pair.assert_nothing_left()
