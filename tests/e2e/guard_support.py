"""What the tests of guards share: many cases side by side, each with a rule of its own."""

import errno
import functools

from harness import FIXTURES, Client, Daemon, Listener, wait_until
from support import IPV4, NEVER, REQUEST, Pair, run_all

REFUSED, ABORTED = "Connection refused", "Software caused connection abort"
OPEN_FOR_MS = 600
# Breakers that one failure opens: for good, and for a moment.
BRITTLE = {"consecutive_failures": 1, "open_for": NEVER}
FORGIVING = {"consecutive_failures": 1, "open_for": f"{OPEN_FOR_MS}ms"}

eventually = functools.partial(wait_until, pause=0.05)  # for conditions that are dear to test


class Watch:
    """What a daemon says of one rule."""

    def __init__(self, curfew, name):
        self.curfew = curfew
        self.name = name

    def events(self, type_, **fields):
        wanted = {"rule": self.name, "event": type_} | fields
        return [event for event in self.curfew.events if wanted.items() <= event.items()]

    def wait_event(self, type_, **fields):
        return eventually(lambda: self.events(type_, **fields), f"{type_} {fields}")[0]

    def wait_states(self, *states):
        """The breaker goes through just these. Returns their events."""
        eventually(lambda: len(self.events("breaker")) >= len(states), f"states {states}")
        events = self.events("breaker")
        assert [event["state"] for event in events] == list(states)
        return events

    def wait_refusals(self, type_, count, **fields):
        def reported():
            return sum(event["count"] for event in self.events(type_, **fields))

        eventually(lambda: reported() >= count, f"{count} {type_} {fields}")
        assert reported() == count

    def guards(self):
        return [guard for guard in self.curfew.status()["guards"] if guard["rule"] == self.name]

    def guard(self):
        (guard,) = self.guards()
        return guard

    def wait_counts(self, **counts):
        """Wait until each of the rule's guards shows these."""
        seen = []

        def agrees():
            seen[:] = self.guards()
            return seen and all(counts.items() <= guard.items() for guard in seen)

        eventually(agrees, (counts, seen))

    def override(self, action):
        self.curfew.must("breaker", action, self.name)


class Stage(Pair, Watch):
    """A pair under a rule of its own."""

    def __init__(self, sandbox, name, kind="blocking", host=IPV4, standby=None, **keys):
        Pair.__init__(self, sandbox, kind, host)
        self.name = name
        self.standby = standby and Listener(sandbox, standby)
        self.keys = {"name": name, "service": "app", "match": {"to": self.listener}} | keys
        if standby:
            self.keys["fallback"] = self.standby

    def dial(self, client=None):
        return (client or self.client).do("connect", self.listener.host, self.listener.port)

    def assert_connect_refused(self, client=None):
        result = self.dial(client)
        assert result.failed_with(errno.ECONNREFUSED), result

    def assert_request_refused(self, server, request=REQUEST):
        """On the client's current connection, of which `server` is the other end."""
        result = self.client.call(request)
        assert result.failed_with(errno.ECONNABORTED), result
        try:
            assert server.sock.recv(1) is None, "the peer got more than a reset"
        except ConnectionResetError:
            pass

    def fail_call(self):
        """The peer resets the current connection during a call."""
        self.ask()
        self.server.abandon()
        assert self.client.result().failed_with(errno.ECONNRESET)

    def trip(self):
        self.connect().fail_call()

    def connect_as_probe(self):
        eventually(lambda: self.dial().ok, "a probe to be let through")
        self.server = self.listener.accept()

    def another(self, kind="blocking"):
        """A pair of a second client and the same listener."""
        return Pair(self.sandbox, client=Client(self.sandbox, kind), listener=self.listener)

    def burst(self, threads, processes, *request):
        """Start a program whose first act is that many connects, and calls, at once."""
        return self.sandbox.spawn(FIXTURES / "burst", self.listener.host, self.listener.port,
                                  threads, processes, *request)


def govern(sandbox, *stages, **options):
    """Start one daemon with the rule of each stage."""
    daemon = Daemon(sandbox, [stage.keys for stage in stages], **options)
    for stage in stages:
        stage.curfew = daemon
    return daemon


class Plays(dict):
    """A decorator that collects functions of a `Stage`. Its arguments are the stage's."""

    def __call__(self, variants=({},), **arguments):
        def collect(play):
            for number, variant in enumerate(variants):
                self[f"{play.__name__}-{number}"] = play, arguments | variant
            return play

        return collect

    def perform(self, sandbox, **options):
        """Run them side by side under one daemon, and return the stages by name."""
        stages = {name: Stage(sandbox, name, **arguments) for name, (_, arguments) in self.items()}
        govern(sandbox, *stages.values(), **options)
        run_all({name: lambda name=name: self[name][0](stages[name]) for name in self})
        return stages
