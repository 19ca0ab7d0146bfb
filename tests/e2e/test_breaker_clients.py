"""Guards under real clients and servers."""

from bench import outage
from database_support import ROOMY_LIMIT, assert_failed
from guard_support import BRITTLE, FORGIVING, Watch, eventually
from harness import Daemon
from harness.databases import MariaDb, Postgres, Redis
from harness.sessions import PythonClient
from harness.web import Web
from harness.web_client import WebClient
from harness.web_server import GoServer
from support import DEADLINE, run_all

# A client that makes one call at a time is refused by these only if a count is wrong.
STRICT = {"response": ROOMY_LIMIT, "breaker": FORGIVING, "max_in_flight": 1, "replay": "allow"}


def assert_all_at_rest(watch):
    watch.wait_counts(breaker="closed", in_flight=0, rejected=0)


def suffer_on_the_web(sandbox, watch, server):
    client = WebClient(sandbox, watch.name)
    sites = client.sites(server)
    for site in sites:
        client.fetch(*client.healthy_mix(site), rounds=2)
    assert [event for event in watch.curfew.events if event["rule"] == watch.name] == []

    with sandbox.frozen(watch.name):
        assert not any(result.ok for result in
                       client.attempt_together([site.visible_hang() for site in sites]))
        for site in sites:
            watch.wait_event("breaker", state="open", remote=str(site))
    for site in sites:
        eventually(lambda: client.attempt(site.request()).ok, f"{site!r} to recover", pause=0.2)
        client.fetch(site.request(), rounds=3)
    assert_all_at_rest(watch)


def test_web_clients_are_refused_only_in_an_outage(sandbox):
    libraries = ["go", "go-h2c", "grpc", "jdk", "node", "node-h2", "requests"]
    servers = {name: GoServer(sandbox, quiet=True, cgroup=name) for name in libraries}
    daemon = Daemon(sandbox, [{"name": name, "match": {"to": list(server.sites.values())}} | STRICT
                              for name, server in servers.items()])
    run_all({name: lambda name=name: suffer_on_the_web(sandbox, Watch(daemon, name), servers[name])
             for name in libraries})


def suffer_with_a_database(watch, client, server):
    pooled, hung = client.connect(server), client.connect(server)
    secure = client.connect(getattr(server, "tls", server), server.driver, tls=1)
    for session in pooled, secure:
        session.must("repeat", 200)
    assert watch.events("rejected") == watch.events("breaker") == []
    assert_all_at_rest(watch)

    busy = client.connect(server)
    busy.query("SUBSCRIBE news" if server.protocol == "redis" else "BEGIN")
    watch.override("open")
    assert_failed(pooled.do("query", server.ping))
    assert_failed(secure.do("query", server.ping))
    busy.query("PING" if server.protocol == "redis" else "COMMIT")
    watch.override("auto")

    with server.frozen():
        assert_failed(hung.do("query", server.ping))
    sessions = []

    def log_in():
        sessions.append(client.dial(server))
        return sessions[-1].result().ok

    eventually(log_in, "a probe to log in")
    assert "half_open" in [guard["breaker"] for guard in watch.guards()]
    sessions[-1].query(server.ping)
    assert_all_at_rest(watch)


def test_databases_keep_their_transactions_and_a_login_is_no_reply(sandbox):
    servers = {kind.protocol: kind(sandbox, port=port)
               for kind, port in [(Redis, 7000), (MariaDb, 7002), (Postgres, 7004)]}
    daemon = Daemon(sandbox, [
        {"name": name, "match": {"to": f":{server.port}-{server.port + 1}"}} | STRICT
        for name, server in servers.items()])
    client = PythonClient(sandbox)
    run_all({name: lambda name=name: suffer_with_a_database(Watch(daemon, name), client,
                                                            servers[name]) for name in servers})


def test_limits_spare_streams_that_tls_hides_or_that_are_older_than_curfew(sandbox):
    web = Web(sandbox)
    callers = [(WebClient(sandbox, library), web.go.sites[flavour])
               for library, flavour in [("go", "h2_tls13"), ("go-h2c", "h2c"), ("go", "h2_tls12")]]
    for client, site in callers[:2]:
        client.start(site.hang(path="/old"))
    web.go.wait_seen("/old", 2)
    web.govern(request_rate="1/h")
    for client, site in callers:
        client.fetch(site.request(path="/" + 400 * "x"), rounds=5)
    assert len(web.curfew.status()["guards"]) == 3
    assert web.curfew.stop() == []


def test_breaker_cuts_silent_retries_short(sandbox):
    """Without it, as test_replay.py shows, the server sees these 3, 4, 2 and 2 times."""
    chains = {"go": "GET", "apache": "GET", "urlconnection": "POST", "jdk": "GET"}
    servers = {library: GoServer(sandbox) for library in chains}
    Daemon(sandbox, [{"match": {"to": "127.0.0.1:1-65535"}, "response": ROOMY_LIMIT,
                      "replay": "allow", "breaker": BRITTLE}])

    def times_seen(library):
        client, server = WebClient(sandbox, library), servers[library]
        site = server.sites["http"]
        while len({request.client for request in server.seen("/")}) < 2:
            client.fetch_together(2 * [site.request(delay=50)])
        assert not client.attempt(site.hang(chains[library], body=0)).ok
        return len(server.wait_seen("/hang"))

    assert run_all({library: lambda library=library: times_seen(library)
                    for library in chains}) == dict.fromkeys(chains, 1)


def test_healthy_endpoint_of_a_jvm_service_outlives_a_frozen_dependency():
    """The benchmark's proof, in short."""
    assert outage.suffer(None, seconds=2).kept < 0.4
    guarded = outage.suffer(
        {"response": "1s", "max_in_flight": 8,
         "breaker": {"consecutive_failures": 5, "open_for": DEADLINE}}, seconds=2)
    assert guarded.kept > 0.5 and not guarded.failures
    states = [event["state"] for event in guarded.events if event["event"] == "breaker"]
    assert (states[0], states[-1]) == ("open", "closed")
