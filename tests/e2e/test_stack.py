"""Rules that select by call stack. test_stack_frames.py has the reading of stacks."""

import json

import pytest

from check_support import check, diagnostics
from harness import (CURFEW, Client, Daemon, Listener, Peer, attach, invoke, policy_text,
                     wait_until)
from harness.prometheus import METRICS_PORT, Page
from harness.paths import FIXTURES
from harness.shop import APACHE, GO_CACHE, GO_QUEUE, JAVA_CACHE, Shop, shop_argv
from stack_support import rule_of_next, rules_by_port, rules_for, wait_unread
from support import (AS_NOBODY, DEADLINE, NEVER, assert_aborted, assert_refused, assert_timeouts,
                     only_child, outlast, wait_asleep)

QUICK_JVM = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]


def assert_spared(shop, listener, way):
    shop.begin("hang", way)
    connection = listener.accept()
    outlast()
    assert shop.waiting
    connection.send(b"x")
    assert shop.result().ok


def assert_ended(shop, listener, way):
    shop.begin("hang", way)
    listener.accept()
    assert_aborted(shop.result())


def test_apache_hang_ends_and_a_plain_socket_beside_it_is_left_alone(sandbox):
    listener = Listener(sandbox)
    shop = Shop(sandbox, "java", listener, *QUICK_JVM)
    curfew = attach(sandbox, shop, stack=APACHE, read=DEADLINE)
    assert_ended(shop, listener, "apache")
    assert_spared(shop, listener, "plain")
    assert_ended(shop, listener, "apache")
    assert all("stack" not in event for event in assert_timeouts(curfew, "read", 2))


def test_first_connection_of_a_command_is_covered_and_its_event_shows_the_frames(sandbox):
    listener = Listener(sandbox, "::1")
    shop = Shop(sandbox, "shop", listener, prefix=[
        CURFEW, "run", "--to", listener, "--stack", GO_CACHE, "--stack", "net/http.*",
        "--response", DEADLINE, "--show-stack", "--"])
    assert_ended(shop, listener, "cache")
    shop.process.stderr.wait_for("    at example.com/shop/cache.v2.Client.borrow")
    assert_spared(shop, listener, "queue")
    assert_ended(shop, listener, "http")
    shop.process.stderr.wait_for("    at net/http.(*Transport).dialConnFor")


def test_deadline_counts_from_the_call_although_the_stack_is_read_later(sandbox):
    listener = Listener(sandbox)
    shop = Shop(sandbox, "shop", listener)
    daemon = Daemon(sandbox, [{"match": {"stack": GO_CACHE, "to": listener}, "response": DEADLINE}],
                    metrics=f":{METRICS_PORT}")
    with sandbox.frozen("curfew"):
        shop.begin("hang", "cache")
        listener.accept().receive(4)
        outlast()
    assert_aborted(shop.result())
    assert assert_timeouts(daemon, "response")[0]["elapsed_us"] >= 600_000
    assert daemon.rule_status("rule-1")["unread_stacks"] == {}
    assert Page(sandbox).total("curfew_dependency_origin_info", peer=str(listener),
                               library="example.com/shop", caller="main.open") == 1


def test_jvm_of_another_user_in_a_container_whose_files_are_gone(sandbox, elsewhere):
    """As under the systemd unit, curfew may trace it but open none of its files."""
    listener = Listener(elsewhere)
    script = """home=$(dirname "$(dirname "$(readlink -f "$(command -v java)")")")
        mount -t tmpfs none /mnt && cp "$home/lib/server/libjvm.so" "$JAR" /mnt
        mount --bind /mnt/libjvm.so "$home/lib/server/libjvm.so" && exec "$@" """
    argv = shop_argv("java", *QUICK_JVM)
    jar, argv[-2] = argv[-2].split(":")[0], "/mnt/shop.jar:" + argv[-2].partition(":")[2]
    shop = Shop(sandbox, "java", listener, argv=argv, prefix=[
        "env", f"JAR={jar}", "nsenter", f"--net={elsewhere.netns_path}", "unshare", "--mount",
        "--pid", "--fork", "--mount-proc", "sh", "-ec", script, "sh", *AS_NOBODY])
    assert shop.pid == 1
    shop.pid = only_child(shop.process.pid)
    sandbox.run("rm", f"/proc/{shop.pid}/root/mnt/libjvm.so")
    daemon = Daemon(sandbox, rules_for(cache=JAVA_CACHE), prefix=[
        "setpriv", "--bounding-set=-all,+sys_admin,+net_admin,+sys_ptrace"])
    assert rule_of_next(daemon, shop, "cache") == "cache"
    assert rule_of_next(daemon, shop, "plain") is None


def test_connection_keeps_its_stack_across_a_reload_and_a_pause(sandbox):
    listener = Listener(sandbox)
    shop = Shop(sandbox, "shop", listener)
    rest = [{"name": "rest", "match": {"to": listener}, "idle": NEVER}]
    daemon = Daemon(sandbox, rest)
    (older,) = shop.mix("cache")
    daemon.reload(rules_for(cache=GO_CACHE) + rest)
    ways = shop.mix("cache,queue,plain", 30)
    assert set(ways.values()) == {"cache", "queue", "plain"}

    def assert_rules(*named):
        assert rules_by_port(daemon, shop.pid) == {older: "rest"} | {
            port: way if way in named else "rest" for port, way in ways.items()}

    assert_rules("cache")
    assert daemon.rule_status("cache")["unread_stacks"] == {"older": 1}
    daemon.must("pause")
    daemon.must("resume")
    daemon.reload(rules_for(queue=GO_QUEUE) + rest)
    assert_rules("queue")
    named = {"name": "named", "match": {"to": "localhost:1"}, "idle": NEVER}
    daemon.reload([named] + rules_for(queue=GO_QUEUE, cache=GO_CACHE) + rest)
    assert_rules("queue", "cache")


def test_connection_that_fits_no_rule_keeps_its_stack_too(sandbox):
    shop = Shop(sandbox, "shop", Listener(sandbox))
    daemon = Daemon(sandbox, rules_for(cache=GO_CACHE))
    assert rule_of_next(daemon, shop, "queue") is None
    daemon.reload(rules_for(queue=GO_QUEUE))
    assert list(rules_by_port(daemon, shop.pid).values()) == ["queue"]
    assert daemon.rule_status("queue")["unread_stacks"] == {}


@pytest.mark.parametrize("runtime, bottom", [("shop", GO_QUEUE), ("java", "com.shop.Shop.main")])
def test_stack_too_deep_to_copy_matches_only_the_first_rule_in_question(sandbox, runtime, bottom):
    shop = Shop(sandbox, runtime, Listener(sandbox), *QUICK_JVM)
    daemon = Daemon(sandbox, rules_for(top=shop.cache, bottom=bottom))
    assert rule_of_next(daemon, shop, "deep") == "top"
    daemon.reload(rules_for(bottom=bottom, top=shop.cache))
    assert set(rules_by_port(daemon, shop.pid).values()) == {None}
    assert daemon.rule_status("bottom")["unread_stacks"] == {"partial": 1}


def test_other_runtime_matches_nothing_and_status_says_why(sandbox):
    listener, client = Listener(sandbox), Client(sandbox)
    server = Peer(sandbox, "echo", cgroup="main")
    daemon = Daemon(sandbox, [
        {"name": "any", "match": {"stack": "*"}, "service": "by-stack", "idle": NEVER},
        {"name": "rest", "match": {"exe": "c-client", "to": listener}, "idle": NEVER}],
        metrics=f":{METRICS_PORT}", audit=True)
    client.connect(listener)
    assert daemon.rule_of(client) == "rest"
    assert daemon.rule_status("any")["unread_stacks"] == {"no_runtime": 1}
    assert "! any: lacks the stack of 1 connection: the process is neither" in (
        daemon.must("status").stdout.text)
    # A rule that may fit any process does not thereby take them all.
    assert daemon.rule_status("rest")["process_count"] == 1
    assert Page(sandbox).total("curfew_listener_info", address=str(server), service="peer") == 1
    client.must("close")
    daemon.reload()
    assert daemon.rule_status("any")["unread_stacks"] == {}


def test_process_whose_memory_does_not_come_in_holds_up_no_other(sandbox):
    listener = Listener(sandbox)
    shop = Shop(sandbox, "shop", listener)
    daemon = Daemon(sandbox, rules_for(cache=GO_CACHE))
    stalled = sandbox.spawn(FIXTURES / "stack/stalled", listener.port)
    assert wait_unread(daemon, "cache") == {"stalled": 1}
    assert rule_of_next(daemon, shop, "cache") == "cache"
    assert stalled.status is None
    daemon.stop()


def test_only_the_stacks_that_a_rule_may_need_are_copied(sandbox):
    listener, other = Listener(sandbox), Listener(sandbox)
    chosen = Shop(sandbox, "shop", listener)
    bystander = Shop(sandbox, "shop-pie", listener)
    daemon = Daemon(sandbox, [
        {"name": "cache", "match": {"exe": "shop", "to": listener, "stack": GO_CACHE},
         "idle": NEVER},
        {"name": "rest", "match": {"to": [listener, other]}, "idle": NEVER}])
    assert rule_of_next(daemon, bystander, "cache") == "rest"
    chosen.connect(other)
    assert rule_of_next(daemon, chosen, "cache") == "rest"
    # The kernel settles these by itself, which it could not do if it had to ask.
    with sandbox.frozen("curfew"):
        before = ring_position(daemon)
        chosen.mix("cache", 5)
        bystander.mix("cache", 5)
        bystander.connect(other)
        bystander.mix("cache")
        assert ring_position(daemon) == before
        chosen.connect(listener)
        chosen.mix("cache")
        assert ring_position(daemon) > before


def largest_ring(daemon):
    """The addresses at which the daemon has mapped it."""
    with open(f"/proc/{daemon.process.pid}/maps") as maps:
        return max((range(*(int(end, 16) for end in line.split()[0].split("-")))
                    for line in maps if "bpf-map" in line), key=len)


def ring_position(daemon):
    """How many bytes the kernel has put in the ring for stacks."""
    with open(f"/proc/{daemon.process.pid}/mem", "rb", buffering=0) as memory:
        memory.seek(largest_ring(daemon).start)
        return int.from_bytes(memory.read(8), "little")


def test_breaker_of_a_stack_rule_spares_the_other_library(sandbox):
    listener = Listener(sandbox)
    shop = Shop(sandbox, "shop", listener)
    daemon = Daemon(sandbox, [{"match": {"stack": GO_CACHE, "to": listener}, "response": DEADLINE,
                               "breaker": {"consecutive_failures": 1, "open_for": "1m"}}])
    assert_ended(shop, listener, "cache")
    wait_until(lambda: any(event.get("state") == "open" for event in daemon.events), "the breaker")
    assert_spared(shop, listener, "queue")
    shop.do("trace", "cache")  # the abort may come before or after the dial returns
    wait_until(lambda: daemon.rule_status("rule-1")["short_circuited"], "the refusal")


def test_audit_names_the_library_and_the_calling_code(sandbox):
    echo, silent = Peer(sandbox, "echo"), Listener(sandbox)
    go, java = Shop(sandbox, "shop", echo), Shop(sandbox, "java", silent, *QUICK_JVM)
    java.begin("hang", "apache")
    silent.accept().receive(1)
    wait_asleep(java.pid)
    page = sandbox.directory / "audit.html"
    audit = sandbox.spawn(CURFEW, "audit", "--pid", go.pid, java.pid, "--for", "1m", "--json",
                          "--html", page, cgroup="curfew")
    audit.stderr.wait_for("curfew: ready")
    for way in ["plain", "plain", "cache"]:
        go.must("hang", way)
    audit.signal(2)
    assert audit.finish() == 0
    origins = {entry["remote"]: entry["origins"]
               for entry in json.loads(audit.stdout.text)["dependencies"]}
    assert origins == {
        str(echo): [{"library": "net", "caller": "main.dial"},
                    {"library": "example.com/shop", "caller": "main.open"}],
        str(silent): [{"library": "org.apache.http", "caller": "com.shop.Shop.hang"}]}
    assert "org.apache.http" in page.read_text()


def test_auditing_daemon_takes_the_large_ring_only_for_a_stack_rule(sandbox):
    listener = Listener(sandbox)
    shop = Shop(sandbox, "shop", listener)
    daemon = Daemon(sandbox, [{"name": "rest", "match": {"to": listener}, "idle": NEVER}],
                    audit=True)
    assert rule_of_next(daemon, shop, "cache") == "rest"
    assert len(largest_ring(daemon)) < 8 << 20
    daemon.reload(rules_for(cache=GO_CACHE))
    assert len(largest_ring(daemon)) > 8 << 20
    assert rule_of_next(daemon, shop, "cache") == "cache"


def test_check_finds_slips_in_stack_rules(sandbox):
    report = check(sandbox, policy_text(rules_for(
        wide="org.apache.*", narrow=APACHE, bare="java.net.Socket", exact="java.net.URL.open")))
    shadowed, bare = [warning["message"] for warning in diagnostics(report, "warning")]
    assert "'narrow' is shadowed by 'wide'" in shadowed and '"java.net.Socket*"' in bare
    report = check(sandbox, policy_text([{"match": {"stack": ""}, "show_stack": "often"}]))
    assert len(diagnostics(report, "error")) == 2
    assert_refused(invoke(sandbox, "run", "--policy", "x", "--stack", "a.*", "--", "true"), 2,
                   "--stack")
