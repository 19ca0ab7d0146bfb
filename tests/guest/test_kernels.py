"""Every program must pass each supported kernel's verifier, and do its work there.

Loading is slow under QEMU, so the tests share one daemon for each kernel, and the last ones look
back on the rest.
"""

import errno
import json
import re

import pytest

import postgres_peer
from busybox_guest import boot
from guest import say_at_once
from harness import CHECKOUT, Client
from kernel_host import DEADLINE_NS, EVENTS, KernelHost
from lookalikes import Lookalikes
from machine import ARM64, MACHINE

CLIENTS = ["blocking", "poll", "epoll", "go"]
POST = b"POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi"
VERIFIER_LIMIT = 1_000_000


@pytest.fixture(scope="module", params=["6.1", "6.12"])
def version(request):
    return request.param


@pytest.fixture(scope="module")
def host(version, tmp_path_factory):
    with boot(version, tmp_path_factory.mktemp("guest")) as guest:
        assert guest.run("uname -r").startswith(version + ".")
        yield KernelHost(guest)


@pytest.fixture(scope="module", autouse=True)
def lookalikes(host):
    return {kind: Lookalikes(host, kind) for kind in ["blocking", "go"]}


def assert_timed_out(host, client, is_blocked=False):
    """A call that is already asleep in the socket is past the hook that changes the error."""
    result = client.result()
    assert result.failed_with(host.timeout_error, *[errno.ECONNABORTED] * is_blocked), result
    assert result.elapsed_ns >= DEADLINE_NS


def assert_stays_timed_out(host, client):
    for command in [("recv", 1), ("send", b"?")] * 2 * host.gives_etimedout:
        assert (result := client.do(*command)).failed_with(errno.ETIMEDOUT), result


def test_doctor_names_what_is_missing_and_the_error(host, version):
    checks = host.bare_checks
    assert {name for name in checks if checks[name]["status"] != "ok"} == {"cgroups", "abort"}
    assert "mount -t cgroup2" in checks["cgroups"]["detail"]
    assert "modprobe tcp_diag" in checks["abort"]["detail"]
    assert host.gives_etimedout == ((MACHINE, version) != (ARM64, "6.1"))


def test_a_call_older_than_the_daemon_is_ended(host):
    assert_timed_out(host, host.older, is_blocked=True)
    assert host.verdicts(host.older) == [("response", "aborted")]


def test_each_deadline_ends_each_client(host):
    commands = {"response": ("call", 4, b"ping"), "total": ("call", 4, b"ping"),
                "ack": ("call", 4, b"ping"), "write": ("upload", 16 << 20), "read": ("recv", 1)}
    clients = {kind: Client(host.place, kind) for kind in CLIENTS}
    expected = {kind: [("connect", "aborted")] for kind in CLIENTS}
    for client in clients.values():
        client.begin("connect", host.peer("connect").host, host.peer("connect").port)
    for kind, client in clients.items():
        result = client.result()
        assert result.failed_with(errno.ECONNABORTED if kind == "blocking" else errno.ETIMEDOUT)
        assert result.elapsed_ns >= DEADLINE_NS

    for deadline, command in commands.items():
        kinds = ["blocking", "poll"] if deadline == "read" else CLIENTS
        for kind in kinds:
            clients[kind].connect(host.peer(deadline))
        if deadline == "ack":
            host.peers["hole"].wait_deaf(len(kinds))
        for kind in kinds:
            clients[kind].begin(*command)
        for kind in kinds:
            assert_timed_out(host, clients[kind], is_blocked=kind == "blocking")
            expected[kind].append((deadline, "aborted"))
    # By now the first fences have lifted.
    for kind, client in clients.items():
        assert host.verdicts(client, len(expected[kind])) == expected[kind]
        assert_stays_timed_out(host, client)


def test_an_ipv6_socket_is_timed_too(host):
    client, peer = Client(host.place, "poll"), host.peer("response")
    client.must("connect", f"::ffff:{peer.host}", peer.port)
    client.begin("call", 4, b"ping")
    assert_timed_out(host, client)


def test_healthy_calls_go_on(host):
    client, go = host.connected("blocking", "healthy"), host.connected("go", "healthy")
    assert client.do("pingpong", 500).ok and go.call(b"ping").ok
    assert host.guest.attempt(f"""grep '"rule":"healthy"' {EVENTS}""") == (1, "")


def test_what_came_in_time_can_be_read_after_a_timeout(host):
    client = host.connected("poll", "unread")
    client.must("send", b"ping")
    client.begin("upload", 64 << 20)
    assert_timed_out(host, client)
    assert client.must("recv", 4).data == b"ping"


def test_a_socket_that_is_connected_again_works(host):
    silent, echo = host.peer("response"), host.peer("healthy")
    steps = host.guest.run(f"redial {silent.host} {silent.port} {echo.host} {echo.port}")
    assert dict(map(str.split, steps.splitlines())) == {
        "receive": errno.errorcode[host.timeout_error], "error-queue": "EAGAIN",
        "disconnect": "ok", "fast-open": "ok", "echo": "ok"}


def test_retirement_and_keepalive(host):
    deaf, idle = host.connected("blocking", "keepalive"), host.connected("poll", "idle")
    deaf.begin("recv", 1)
    # The echo is a byte short of what the client reads for, so the connection falls quiet.
    assert idle.call(b"ping", 5).failed_with(errno.ECONNABORTED)
    assert host.verdicts(idle) == [("idle", "aborted")]
    assert idle.do("recv", 1).outcome == "eof"
    assert deaf.result().failed_with(errno.ETIMEDOUT)
    assert deaf.do("recv", 1).outcome == "eof"


def test_commands_have_their_own_deadlines(host):
    for client in [host.calling("poll", "commands", request) for request in
                   (b"*1\r\n$4\r\nPING\r\n", b"GET /a/1/b HTTP/1.1\r\n\r\n")]:
        assert_timed_out(host, client)
        assert host.verdicts(client) == [("response", "aborted")]


@pytest.mark.parametrize("rule", ["response", "deny"])
def test_a_resend_is_stopped(host, rule):
    client, peer = host.connected("poll", rule), host.peer(rule)
    call, connect = f"call 4 {POST.hex()}", f"connect {peer.host} {peer.port}"
    first, *_, last = say_at_once(client, call, connect, *[call] * (rule != "deny"))
    assert first.failed_with(host.timeout_error)
    assert last.failed_with(errno.ECONNREFUSED if rule == "deny" else errno.ECONNABORTED)
    assert host.verdicts(client, 2) == [("response", "aborted"), ("replay", "refused")]


def test_a_statement_is_cancelled(host):
    client = host.connected("blocking", "cancel")
    postgres_peer.assert_cancelled(host.guest, client)
    assert host.verdicts(client) == [("cancel", "cancelled")]


def test_an_open_breaker_refuses_connects_and_requests(host):
    pooled = host.connected("go", "breaker")
    assert_timed_out(host, host.calling("poll", "breaker"))
    # The service is the executable, so Go has a breaker of its own to open.
    pooled.must("use", 1)
    pooled.connect(host.peer("breaker"))
    pooled.begin("call", 4, b"ping")
    assert_timed_out(host, pooled)
    peer = host.peer("breaker")
    assert pooled.do("connect", peer.host, peer.port).failed_with(errno.ECONNREFUSED)
    pooled.must("use", 0)
    assert pooled.call(b"ping").failed_with(errno.ECONNABORTED)


def test_a_bulkhead_refuses_what_is_over_its_limits(host):
    peer = host.peer("bulkhead")
    first, second = host.connected("poll", "bulkhead"), host.connected("poll", "bulkhead")
    first.must("send", b"ping")
    first.must("use", 1)
    assert first.do("connect", peer.host, peer.port).failed_with(errno.ECONNREFUSED)
    assert second.call(b"ping").failed_with(errno.ECONNABORTED)


def test_an_adaptive_deadline_comes_down(host):
    client = host.connected("poll", "adaptive")
    assert client.do("pingpong", 200).ok
    hour = b"3600000000"
    client.begin("call", len(hour), hour)
    assert_timed_out(host, client)
    (event,) = host.guest.events_of(client, EVENTS)
    assert 2_000_000 <= event["timeout_us"] < 60_000_000


def test_a_stack_selects_the_go_client(host):
    client = host.calling("go", "stack")
    if MACHINE == ARM64:
        host.guest.wait_for("grep -q 'or this processor' daemon.log")
        assert client.waiting
        return
    assert_timed_out(host, client)
    (event,) = host.guest.events_of(client, EVENTS)
    assert event["rule"] == "stack" and "main.main" in str(event["stack"])


def test_a_process_that_reuses_a_pid_inherits_no_rule(host):
    """Only a guest can have the kernel's own pids rewound. The two differ only in their files."""
    def calling(directory, delay_us, first="true"):
        script = f'{first}; PATH={directory} "$@"; exit'
        client = Client(host.place, "poll", prefix=["sh", "-c", script, "sh"])
        client.connect(host.peer("reuse"))
        client.begin("call", 1, b"%d" % delay_us)
        return client

    host.guest.run("mkdir /chosen /other; cp /bin/c-client /chosen; cp /bin/c-client /other")
    doomed = calling("/chosen", 3600_000_000)
    assert_timed_out(host, doomed)
    host.guest.run(f"kill {doomed.pid}")
    host.guest.wait_for(f"test ! -e /proc/{doomed.pid}")
    for _ in range(5):  # a thread may take the number first
        heir = calling("/other", 1_000_000, f"echo {doomed.pid - 1} > /proc/sys/kernel/ns_last_pid")
        assert heir.result().ok
        if heir.pid == doomed.pid:
            return
    pytest.fail("the pid was never reused")


def test_a_waiting_call_is_listed_and_previewed(host):
    client = host.calling("blocking", "preview")
    assert host.verdicts(client) == [("response", "observed")]
    (listed,) = host.query(f"sockets --pid {client.pid}")["sockets"]
    assert (listed["waiting"], listed["blocked_thread"]) == ("response", client.pid)
    host.guest.run("sed -i 's/mode: observe, //' policy.yaml")
    assert f'"pid":{client.pid},' in host.guest.run("curfew reload --dry-run --json")
    assert client.waiting


def test_neither_a_lapsed_abort_nor_a_cut_reads_as_a_timeout(host):
    client, peer = Client(host.place, "poll"), host.peer("lapse")
    curfew = host.start("attach", "LD_PRELOAD=/bin/stall-abort.so curfew attach "
                                  f"--pid {client.pid} --to {peer} --response 500ms")
    host.guest.run(f"mkdir /sys/fs/cgroup/moved; echo {curfew} > /sys/fs/cgroup/moved/cgroup.procs")
    client.connect(peer)
    assert client.call(b"ping").ok
    assert "stopped" in host.guest.run(f"grep State /proc/{curfew}/status")
    host.guest.run(f"curfew cut --pid {client.pid} --to {peer}")
    assert client.do("recv", 1).failed_with(errno.ECONNABORTED)
    host.note_programs(curfew)
    host.guest.run(f"kill -KILL {curfew}; ! wait {curfew}")


def test_an_audit_measures_calls_and_sees_the_callers_timeout(host):
    client, peer = host.connected("blocking", "audit"), host.peer("audit")
    curfew = host.start("audit", f"curfew audit --pid {client.pid} --json")
    client.set_timeout(20_000_000)
    client.must("pingpong", 100)
    assert host.programs_of(curfew)["on_send"][1] == 0, "an audit has no use for that hook"
    host.guest.run(f"kill {curfew}; wait {curfew}")
    (dependency,) = json.loads(host.guest.run("cat audit.out"))["dependencies"]
    assert (dependency["remote"], dependency["calls"]) == (str(peer), 100)
    assert dependency["app_timeout_us"] == pytest.approx(20_000_000, rel=0.1)


def test_healthy_traffic_that_looks_hung_has_survived(host, lookalikes):
    for kind, clients in lookalikes.items():
        assert clients.failures() == []
        assert_timed_out(host, clients.pool, is_blocked=kind == "blocking")
        assert host.verdicts(clients.pool) == [("response", "aborted")]
        host.guest.run(f"kill -CONT {clients.paused.pid}")
        assert clients.paused.result().ok
        assert clients.paused.call(b"0").ok
        assert clients.uploader.waiting


def test_metrics_name_the_listeners(host):
    assert "curfew_listener_info{" in host.guest.run("wget -qO- http://127.0.0.1:9464/metrics")


def test_every_program_has_run(host, version, record_property):
    assert host.query("status")["scope"] == "/"
    host.note_programs(host.daemon)
    record_property("verifier_cost", (version, {name: verified for name, (verified, _)
                                                in host.programs.items()}))
    sources = "".join(path.read_text() for path in CHECKOUT.glob("bpf/*.bpf.c"))
    written = set(re.findall(r'^SEC\(.*\)\nint (\w+)', sources, re.MULTILINE))
    idle = written - {name for name, (_, runs) in host.programs.items() if runs}
    assert written and idle == (set() if host.gives_etimedout else {"on_receive", "on_send"})
    # The next kernel's verifier may need more.
    assert max(verified for verified, _ in host.programs.values()) < VERIFIER_LIMIT / 2


def test_the_daemon_ends_with_no_warning(host):
    host.guest.run(f"kill {host.daemon}; wait {host.daemon}")
    assert not [line for line in host.guest.run("cat daemon.log").splitlines()
                if "warning" in line and "or this processor" not in line]
