"""The package and `make install`, as an ordinary user builds them and as systemd runs them."""

import errno
import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import postgres_peer
from debian_guest import boot
from harness import CHECKOUT, Client, Endpoint, Peer

POLICY = "/etc/curfew/policy.yaml"
EVENTS = "/var/log/curfew/events.jsonl"
NOBODY = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
ABORTED = errno.ETIMEDOUT, errno.ECONNABORTED  # the second, in a call that was blocked
SECOND = 1_000_000_000


@pytest.fixture(scope="module")
def built():
    """A directory with the package and a staged `make install`. Their source tree is gone."""
    with tempfile.TemporaryDirectory() as name:
        output, source = Path(name), Path(name, "source")
        shutil.copytree(CHECKOUT, source, ignore=shutil.ignore_patterns("build", ".*"))
        subprocess.run(["chown", "-R", "nobody", output], check=True)
        # The second takes the first's binary, which saves compiling it again.
        install = ["install", f"DESTDIR={output}/staged", "BUILD=build/deb/curfew/build"]
        for goal in ["deb"], install:
            subprocess.run([*NOBODY, "make", "-s", "-j2", *goal], cwd=source, check=True,
                           env={"PATH": "/usr/bin:/bin"})
        (package,) = source.glob("build/*.deb")
        assert {path.name for path in output.iterdir()} == {"source", "staged"}
        package.rename(output / "package.deb")
        shutil.rmtree(source)
        yield output


@pytest.fixture(scope="module")
def debian(built, tmp_path_factory):
    files = {"opt/package.deb": built / "package.deb", "opt/staged": built / "staged/usr/local"}
    with boot(files, tmp_path_factory.mktemp("debian")) as guest:
        yield guest


@pytest.fixture
def guest(debian):
    """With the package installed, and the service running."""
    debian.run(f"test -e {POLICY} || dpkg --install /opt/package.deb")
    assert unit_property(debian, "ActiveState") == "active", journal(debian)
    yield debian
    print(journal(debian))


def journal(guest):
    return guest.run("journalctl --sync; journalctl --unit=curfew --output=cat")


def unit_property(guest, name):
    return guest.run(f"systemctl show --value --property={name} curfew")


def apply(guest, *rules):
    guest.write(POLICY, "rules:\n" + "".join(f"  - {rule}\n" for rule in rules))
    guest.run("systemctl reload curfew")


def apply_file(guest, path):
    guest.run(f"cp {path} {POLICY} && systemctl reload curfew")


def verdicts(guest, client):
    return [(event["rule"], event["kind"], event["action"])
            for event in guest.events_of(client, EVENTS)]


def new_namespace(guest, name):
    guest.run(f"ip netns add {name} && ip -netns {name} link set lo up")
    return guest.place("nsenter", f"--net=/run/netns/{name}")


def dialling(place, peer, **options):
    client = Client(place, "go", **options)
    client.begin("connect", peer.host, peer.port)
    return client


def connected(place, peer, **options):
    client = Client(place, "blocking", **options)  # not Go, which sets its own keepalive
    client.connect(peer)
    return client


def calling(place, peer, **options):
    client = connected(place, peer, **options)
    client.begin("call", 4, b"ping")
    return client


def assert_aborted(guest, client, rule):
    assert client.result().failed_with(*ABORTED)
    assert verdicts(guest, client) == [(rule, "response", "aborted")]


def assert_real_time(guest):
    pid = unit_property(guest, "MainPID")
    threads = guest.run(f"chrt --all-tasks --pid {pid}")
    assert re.search(r"SCHED_FIFO\n.*priority: 10\b", threads), threads
    assert "/dev/cpu_dma_latency" in guest.run(f"ls -l /proc/{pid}/fd")
    # Between deadlines it asks for nothing: the host's limit is the default, 2,000 s.
    assert int(guest.run("od -An -td4 -N4 /dev/cpu_dma_latency")) == 2_000_000_000


def test_lintian_finds_no_error(built):
    subprocess.run(["lintian", "--allow-root", "--fail-on=error", built / "package.deb"],
                   check=True)


def test_the_package_has_each_page_under_the_name_that_links_use(built):
    listing = subprocess.check_output(["dpkg-deb", "--contents", built / "package.deb"], text=True)
    staged = built / "staged/usr/local"
    pages = {f"./usr/{path.relative_to(staged)}" for path in staged.glob("share/doc/curfew/*.*")}
    assert pages and pages - set(listing.split()) == set()


def test_default_policy_reports_and_aborts_nothing(guest):
    assert unit_property(guest, "UnitFileState") == "enabled"
    assert POLICY in guest.run("dpkg-query --show --showformat='${Conffiles}' curfew")
    assert "warning" not in guest.run(f"curfew check {POLICY}")

    host = guest.place()
    stuck = dialling(host, Peer(host, "no-syn"))
    assert connected(host, Peer(host, "echo")).call(b"ping").ok
    assert verdicts(guest, stuck) == [("watch", "connect", "observed")]
    assert stuck.waiting
    assert len(guest.run(f"cat {EVENTS}").splitlines()) == 1
    guest.run(f"kill {stuck.pid}")

    assert_real_time(guest)
    assert "curfew: ready" in (log := journal(guest)) and "warning" not in log


class Troubles:
    """In one place, a client for each thing that the safety net ends, and a healthy one."""

    def __init__(self, place, prefix):
        hole = Peer(place, "hole")
        self.listening = connected(place, hole, prefix=prefix)
        self.sending = connected(place, hole, prefix=prefix)
        self.listening.begin("recv", 1)
        self.healthy = connected(place, Peer(place, "echo"), prefix=prefix)
        assert self.healthy.call(b"ping").ok
        self.patient = calling(place, Peer(place, "silent"), prefix=prefix)
        self.dialling = dialling(place, Peer(place, "no-syn"), prefix=prefix)
        hole.wait_deaf(2)
        self.sending.begin("call", 4, b"ping")


def test_safety_net(guest):
    example = "/usr/share/doc/curfew/examples/safety-net.yaml"
    assert "warning" not in guest.run(f"curfew check {example}")
    apply_file(guest, example)

    for clients in [Troubles(guest.place(), []), Troubles(new_namespace(guest, "tenant"), NOBODY)]:
        dial = clients.dialling.result()
        assert dial.failed_with(errno.ETIMEDOUT) and dial.elapsed_ns >= 10 * SECOND
        assert verdicts(guest, clients.dialling) == [("safety-net", "connect", "aborted")]

        call = clients.sending.result()
        assert call.failed_with(*ABORTED) and call.elapsed_ns >= 20 * SECOND
        assert verdicts(guest, clients.sending) == [("safety-net", "ack", "aborted")]

        assert clients.listening.result().failed_with(errno.ETIMEDOUT)
        assert clients.patient.waiting
        assert clients.healthy.call(b"ping").ok
    assert_real_time(guest)
    assert "warning" not in journal(guest)


def test_selectors_see_through_the_confinement(guest):
    host = guest.place()
    peer = Peer(host, "silent")
    guest.run("echo 127.0.0.1 db.test >> /etc/hosts")
    guest.run("install -D /usr/local/bin/c-client /home/private/billing; chmod 750 /home/private;"
              "chown nobody /home/private")
    apply(guest, *(
        f"{{name: {name}, match: {{{selector}, to: 'db.test:{peer.port}'}}, response: 500ms}}"
        for name, selector in [("by-unit", "unit: orders"), ("by-user", "user: daemon"),
                               ("by-exe", "exe: /home/private/billing"),
                               ("by-cmdline", "cmdline: '*c-client epoll'")]))

    unmatched = calling(host, peer, prefix=NOBODY)
    clients = {
        "by-unit": calling(guest.place("systemd-run", "--unit=orders"), peer, prefix=NOBODY),
        "by-user": calling(host, peer, prefix=["setpriv", "--reuid=daemon"]),
        "by-exe": calling(host, peer, prefix=NOBODY, argv=["/home/private/billing", "poll"]),
        "by-cmdline": calling(host, peer, prefix=NOBODY, argv=["c-client", "epoll"]),
    }
    for rule, client in clients.items():
        assert_aborted(guest, client, rule)
    assert unmatched.waiting


def test_invalid_policy_fails_the_reload_and_is_not_retried(guest):
    host = guest.place()
    peer = Peer(host, "silent")
    rule = f"{{name: old, match: {{to: ':{peer.port}'}}, response: 500ms}}"
    apply(guest, rule)
    pid = unit_property(guest, "MainPID")

    guest.write(POLICY, "rules: [{match: {to: ':1'}, respones: 1s}]\n")
    assert guest.attempt("systemctl reload curfew")[0] != 0
    assert f"{POLICY}:1:" in journal(guest)
    assert unit_property(guest, "MainPID") == pid
    assert_aborted(guest, calling(host, peer), "old")

    assert guest.attempt("systemctl restart curfew")[0] != 0
    assert unit_property(guest, "ExecMainStatus") == "2"
    assert unit_property(guest, "SubState") == "failed"
    guest.write(POLICY, f"rules: [{rule}]\n")
    guest.run("systemctl start curfew")


def test_restart_picks_up_open_connections(guest):
    host, tenant = guest.place(), new_namespace(guest, "restart")
    peers = [Peer(place, "silent", port=7001) for place in (host, tenant)]
    apply(guest, "{name: db, match: {to: ':7001'}, response: 500ms}")
    clients = [connected(host, peers[0]), connected(tenant, peers[1], prefix=NOBODY)]

    # This socket's namespace can be found only among its holder's descriptors.
    moved = tenant.spawn("bash", "-c", "exec 3<> /dev/tcp/127.0.0.1/7001; exec \"$@\"", "-",
                         "unshare", "--net", *NOBODY, "sh", "-c",
                         "echo ready; read go; echo ping >&3; cat <&3 2>&1")
    moved.next("the client to start")

    guest.run("systemctl restart curfew")
    for client in clients:
        client.begin("call", 4, b"ping")
        assert_aborted(guest, client, "db")
    moved.write_line("go")
    assert re.search("connection abort|timed out", moved.next("the abort"))


def test_events_survive_logrotate(guest):
    host = guest.place()
    peer = Peer(host, "silent")
    apply(guest, f"{{name: db, match: {{to: ':{peer.port}'}}, response: 100ms}}")
    assert_aborted(guest, before := calling(host, peer), "db")
    guest.run("logrotate --force /etc/logrotate.d/curfew-events")
    assert_aborted(guest, after := calling(host, peer), "db")

    found = guest.run("curfew events --since 1h --json").splitlines()
    assert [json.loads(line)["pid"] for line in found][-2:] == [before.pid, after.pid]


def test_watchdog_replaces_a_frozen_daemon(guest):
    host = guest.place()
    peer = Peer(host, "silent")
    apply(guest, f"{{name: db, match: {{to: ':{peer.port}'}}, response: 500ms}}")
    assert "Watchdog timeout" not in journal(guest)
    frozen = unit_property(guest, "MainPID")

    guest.run(f"kill -STOP {frozen}")
    assert_aborted(guest, calling(host, peer), "db")
    assert "Watchdog timeout" in journal(guest)
    assert unit_property(guest, "MainPID") not in (frozen, "0")


def test_purge_leaves_nothing(guest):
    pid = unit_property(guest, "MainPID")
    guest.run("dpkg --purge curfew")
    guest.run(f"test ! -e /proc/{pid}")
    assert unit_property(guest, "LoadState") == "not-found"
    assert guest.run("find / /run /sys/fs/cgroup -xdev -path /opt -prune -o -name '*curfew*' "
                     "-print") == ""


@pytest.fixture(scope="module")
def installed(debian):
    """With the service from `make install` running, and every output turned on."""
    debian.write("/tmp/collector", r"printf 'HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n';"
                                   "cat >> /tmp/collected")
    debian.run("busybox nc -ll -p 4318 -e sh /tmp/collector &> /dev/console &")
    debian.run("dpkg --purge curfew; cp -R /opt/staged/. /usr/local;"
               "echo 127.0.0.1 collector.test >> /etc/hosts")
    outputs = "--audit --metrics :9464 --otlp http://collector.test:4318"
    debian.run(f"sed -i '/^ExecStart=/s|$| {outputs}|' /usr/local/lib/systemd/system/curfew.*")
    debian.run("systemctl enable --now curfew")
    return debian


def apply_installed(guest, rule):
    guest.write("/usr/local" + POLICY, f"rules: [{rule}]\n")
    guest.run("systemctl reload curfew")


def test_make_install_gives_a_working_service(installed):
    host = installed.place()
    peer = Peer(host, "silent")
    apply_installed(installed, f"{{name: db, match: {{to: ':{peer.port}'}}, response: 500ms}}")
    assert_aborted(installed, calling(host, peer), "db")


def test_cancels_and_outputs_work_inside_the_confinement(installed):
    postgres_peer.start(installed)
    database = Endpoint("127.0.0.1", postgres_peer.PORT)
    apply_installed(installed, f"{{name: db, match: {{to: '{database}'}}, cancel: 500ms}}")
    tenant = new_namespace(installed, "outputs")
    unruled = Peer(tenant, "echo")
    assert connected(tenant, unruled, prefix=NOBODY).call(b"ping").ok

    client = connected(installed.place(), database, prefix=NOBODY)
    postgres_peer.assert_cancelled(installed, client)
    assert verdicts(installed, client) == [("db", "cancel", "cancelled")]
    installed.wait_for("grep -qs 'POST /v1/logs' /tmp/collected")
    page = installed.run("busybox wget -qO- http://127.0.0.1:9464/metrics")
    assert f'peer="{unruled}"' in page and "curfew_listener_info{" in page
