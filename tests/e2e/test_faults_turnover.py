"""Processes, namespaces, cgroups and ports come and go, and sockets change hands."""

import ctypes
import errno
import os
import signal
import socket
import struct

import pytest

from harness import (FIXTURES, Client, Daemon, Endpoint, Listener, Peer, attach, client_argv,
                     wait_until)
from harness.footprint import holdings, leaving_nothing, wait_forgotten, wait_no_more_than
from harness.traffic import live_briefly
from support import DEADLINE, IPV4, NEVER, Pair, assert_fields, outlast


def test_daemon_keeps_nothing_of_thousands_of_brief_lives(sandbox):
    pair, peer = Pair(sandbox), Peer(sandbox, "echo")
    daemon = pair.curfew = Daemon(sandbox, [
        pair.rule(response=DEADLINE),
        {"name": "brief", "match": {"exe": "brief-lives", "to": peer}, "response": NEVER,
         "keepalive": "30s", "max_connections": 3, "max_in_flight": 3}], audit=True)
    with leaving_nothing(daemon):
        pair.connect().exchange()
        pair.settle()
        before = holdings(daemon.process.pid)
        live_briefly(sandbox, peer, 2000)
        live_briefly(sandbox, peer, 1000, "namespaces")
        wait_no_more_than(before, daemon.process.pid)
        assert_fields(daemon.status(), untracked=0, aborts_refused=0, events_lost=0)
        pair.exchange()
        pair.assert_covered()
    assert "warning" not in daemon.process.stderr.text


def test_attach_keeps_nothing_of_brief_children_and_cgroups(sandbox):
    pair, peer, shell = Pair(sandbox), Peer(sandbox, "echo"), sandbox.spawn("sh", "-e")
    pair.curfew = attach(sandbox, pair.client, shell, to=[pair.listener, peer], response=DEADLINE)
    pair.connect().exchange()
    before = holdings(pair.curfew.process.pid)
    for job in range(20):
        cgroup = sandbox.cgroup(f"job-{job}")
        shell.write_line(f"(echo 0 > {cgroup}/cgroup.procs; "
                         f"exec {FIXTURES}/brief-lives {peer.host} {peer.port} processes 20); "
                         f"rmdir {cgroup}; echo done")
        assert shell.stdout.next() == "done"
    wait_no_more_than(before, pair.curfew.process.pid)
    pair.exchange()
    pair.assert_covered()
    pair.assert_nothing_left()
    assert "warning" not in pair.curfew.process.stderr.text


def test_daemon_covers_its_cgroup_again_when_it_is_remade(sandbox):
    """As it is whenever systemd restarts a unit."""
    old = Pair(sandbox, client=Client(sandbox, cgroup="main/inner"))
    outsider = Pair(sandbox, client=Client(sandbox, cgroup="outside"), listener=old.listener)
    with leaving_nothing(old.govern(response=DEADLINE).curfew) as daemon:
        old.connect().settle()
        before = holdings(daemon.process.pid)
        sandbox.move(old.client.pid, "outside")
        sandbox.cgroup("main/inner").rmdir()
        sandbox.cgroup("main").rmdir()
        assert "has been removed" in daemon.process.stderr.wait_for("warning")
        old.assert_survives_idling()
        old.assert_covered()
        old.client.must("close")

        new = Pair(sandbox, listener=old.listener).connect()
        new.assert_cut()
        new.connect().assert_cut()
        new.client.process.kill()
        outsider.connect().assert_spared()
        outsider.client.process.kill()
        wait_no_more_than(before, daemon.process.pid)


def test_reused_port_inherits_no_clock(sandbox):
    """The same four addresses, while the deadline of the connection that had them is running."""
    pair = Pair(sandbox, "python").attach(response=DEADLINE)
    pair.client.set_option(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    stranger = Pair(sandbox, "python", listener=pair.listener)

    def dial(caller):
        caller.client.must("bind", IPV4, 2000)
        caller.redial()

    for heir in pair, stranger:
        dial(pair)
        pair.send_one_way()
        pair.client.must("close")
        dial(heir)
        if heir is pair:
            pair.assert_survives_idling()
            pair.assert_covered()
            pair.client.must("close")
    stranger.assert_spared()
    with leaving_nothing(pair.curfew):
        wait_forgotten(pair.curfew.process.pid)


def test_socket_keeps_its_rule_through_fork_and_exec(sandbox):
    """Its opener is dead by then, and a reload has chosen its rule afresh."""
    pair = Pair(sandbox, "python").govern(response=DEADLINE, read=DEADLINE, max_connections=1)
    client = pair.connect().settle().client
    with leaving_nothing(pair.curfew) as daemon:
        descriptor = int(client.must("bequeath").data)
        client.pid = int(client.must("orphan").data)
        client.process.wait()
        client.begin("exec", *client_argv("python"))
        assert client.process.stdout.next() == f"ready {client.pid}"
        client.must("inherit", descriptor)
        pair.assert_survives_idling()
        daemon.reload()
        pair.assert_survives_idling()
        pair.assert_cut()
        pair.connect().exchange()


def test_socket_that_is_passed_on_keeps_its_rule_or_its_freedom(sandbox):
    inside = Pair(sandbox, "python").govern(response=DEADLINE)
    outside = Pair(sandbox, client=Client(sandbox, "python", cgroup="outside"),
                   listener=inside.listener)
    with leaving_nothing(inside.curfew):
        inside.connect().settle().exchange()
        outside.connect().exchange()
        for giver, taker in (inside, outside), (outside, inside):
            path = sandbox.directory / str(taker.client.pid)
            taker.client.must("use", 1)
            taker.client.begin("take", path)
            wait_until(path.exists, "the taker")
            giver.client.must("use", 0)
            giver.client.must("give", path)
            assert taker.client.result().ok
        inside.server, outside.server = outside.server, inside.server
        outside.client.must("use", 1)
        inside.assert_spared()
        outside.assert_survives_idling()
        outside.assert_cut()
        # The hooks cannot see this socket's packets, so a reload must not adopt it.
        inside.curfew.reload()
        inside.assert_survives_idling()
        inside.exchange()
        inside.assert_survives_idling()


class Redirect:
    """Attaches the `redirect.bpf.o` fixture to a cgroup."""

    def __init__(self, cgroup):
        self.libbpf = libbpf = ctypes.CDLL("libbpf.so.1")
        for name in ["object__open", "object__next_program", "program__attach_cgroup"]:
            getattr(libbpf, f"bpf_{name}").restype = type("Handle", (ctypes.c_void_p,), {})
        self.object = libbpf.bpf_object__open(bytes(FIXTURES / "redirect.bpf.o"))
        assert self.object and libbpf.bpf_object__load(self.object) == 0
        directory = os.open(cgroup, os.O_RDONLY)
        self.link = libbpf.bpf_program__attach_cgroup(
            libbpf.bpf_object__next_program(self.object, None), directory)
        os.close(directory)
        assert self.link

    def close(self):
        self.libbpf.bpf_link__destroy(self.link)
        self.libbpf.bpf_object__close(self.object)


@pytest.mark.parametrize("place, seen, unseen", [
    ("", f"{IPV4}:1001", "127.0.0.2:1002"), ("main/inner", "127.0.0.2:1002", f"{IPV4}:1001")],
    ids=["above", "below"])
def test_destination_that_another_program_rewrites(sandbox, place, seen, unseen):
    """The kernel runs a cgroup's programs before its parent's, and each sees the last's address."""
    sandbox.own(Redirect(sandbox.cgroup(place)))
    pair = Pair(sandbox, client=Client(sandbox, "python", cgroup="main/inner"),
                listener=Listener(sandbox, "127.0.0.2", 1002))
    pair.curfew = Daemon(sandbox, [
        {"name": "unseen", "match": {"to": unseen}, "response": "1ms"},
        {"name": "main", "match": {"to": [seen, ":1003"]}, "connect": DEADLINE,
         "response": DEADLINE, "max_connections": 1}])
    # A connect that the other program refuses is no wait, and gives back its place.
    for _ in range(2):
        assert pair.client.do("connect", IPV4, 1003).failed_with(errno.EPERM)
    outlast()
    pair.redial(Endpoint(IPV4, 1001)).assert_survives_idling()
    assert_fields(pair.assert_covered(), rule="main", remote=seen)
    pair.assert_nothing_left()


def test_connection_made_during_a_reload_gets_its_rule_at_once_and_keeps_it(sandbox):
    """The pass that follows must go by what it dialled, as for any other tracked socket."""
    sandbox.own(Redirect(sandbox.cgroup("")))
    kept = Pair(sandbox, listener=Listener(sandbox, "127.0.0.2", 1002))
    hung, survey = Pair(sandbox), sandbox.directory / "survey"
    preload = {"LD_PRELOAD": str(FIXTURES / "endless-survey.so"), "ENDLESS_SURVEY": str(survey)}
    daemon = Daemon(sandbox, [hung.rule(response=NEVER)], spawn={"env": preload})
    daemon.write([{"name": "dialled", "match": {"to": f"{IPV4}:1001"}, "response": NEVER},
                  {"name": "reached", "match": {"to": kept.listener}, "response": "1ms"},
                  hung.rule(response=DEADLINE)])
    survey.touch()
    daemon.process.signal(signal.SIGHUP)
    wait_until(lambda: survey.stat().st_size, "the survey to begin")
    kept.client.connect(Endpoint(IPV4, 1001))
    hung.connect().assert_cut()
    survey.unlink()
    daemon.process.stderr.wait_for("reloaded")
    assert daemon.rule_of(kept.client) == "dialled"
