"""A guest with a daemon that has a rule for each case, and the peers that those rules name."""

import errno
import json

import postgres_peer
from guest import BOOT_TIMEOUT
from harness import Client, Endpoint, Peer

EVENTS = "/tmp/events"
DEADLINE_NS = 500_000_000
ROOMY_S = 5  # a deadline that a healthy peer beats even in a guest on a busy machine
ROOMY = f"connect: {ROOMY_S}s, response: {ROOMY_S}s, ack: {ROOMY_S}s, write: {ROOMY_S}s"

# Each peer's mode, and its pause in microseconds.
PEERS = {mode: (mode, 0) for mode in ("silent", "hole", "no-syn", "full", "echo", "timed-echo")}
PEERS["late-echo"] = ("echo", 1_000_000)
PEERS["events"] = ("events", (ROOMY_S + 1) * 1_000_000)

# Each rule matches one loopback address of a peer. Those with no terms are for other commands.
RULES = {
    "connect": ("no-syn", "connect: 500ms"),
    "response": ("silent", "response: 500ms"),
    "total": ("silent", "total: 500ms"),
    "read": ("silent", "read: 500ms"),
    "ack": ("hole", "ack: 500ms"),
    "write": ("full", "write: 500ms"),
    "unread": ("echo", "write: 500ms"),
    "healthy": ("echo", "connect: 9s, response: 9s, read: 9s, ack: 9s, write: 9s, max_age: 1h"),
    "pool": ("timed-echo", f"{ROOMY}, read: {ROOMY_S}s"),
    "stream": ("events", ROOMY),
    "unhurried": ("full", f"ack: {ROOMY_S}s"),
    "idle": ("echo", "idle: 2s"),
    "keepalive": ("hole", "keepalive: 2s"),
    "commands": ("silent", 'response: 1m, commands: {"GET /a/*/b": 500ms, PING: 500ms}'),
    "deny": ("silent", "response: 500ms, replay: deny"),
    "cancel": ("postgres", "cancel: 500ms, response: 20s"),
    "preview": ("silent", "mode: observe, response: 500ms"),
    "breaker": ("silent", "response: 500ms, breaker: {consecutive_failures: 1, open_for: 1h}"),
    "bulkhead": ("silent", "response: 1h, max_connections: 2, max_in_flight: 1"),
    "adaptive": ("timed-echo", "response: {adaptive: {min: 2s, max: 1h}}"),
    "stack": ("silent", "response: 500ms, show_stack: true"),
    "reuse": ("timed-echo", "response: 500ms"),
    "lapse": ("late-echo", None),
    "audit": ("echo", None),
}


class KernelHost:
    def __init__(self, guest):
        self.guest = guest
        self.place = guest.place()
        self.programs = {}  # by name: instructions verified, and runs, over every curfew noted
        self.bare_checks = {check["name"]: check for check in json.loads(
            guest.attempt("curfew doctor --json")[1])["checks"]}
        self.gives_etimedout = "ETIMEDOUT" in self.bare_checks["error"]["detail"]
        self.timeout_error = errno.ETIMEDOUT if self.gives_etimedout else errno.ECONNABORTED
        guest.run("mount -t cgroup2 cgroup2 /sys/fs/cgroup && insmod /inet_diag.ko && "
                  "insmod /tcp_diag.ko && echo 1 > /proc/sys/kernel/bpf_stats_enabled")
        self.peers = {name: Peer(self.place, *manner, host="0.0.0.0")
                      for name, manner in PEERS.items()}
        self.peers["postgres"] = Endpoint("0.0.0.0", postgres_peer.PORT)
        postgres_peer.start(guest)

        self.older = self.calling("blocking", "response")
        self.write_policy()
        self.daemon = self.start(
            "daemon", f"curfew daemon --policy policy.yaml --events {EVENTS} --metrics :9464")

    def peer(self, rule):
        return Endpoint(f"127.0.1.{list(RULES).index(rule) + 1}", self.peers[RULES[rule][0]].port)

    def write_policy(self):
        selectors = {"stack": ", stack: 'main.dial*'", "reuse": ", exe: /chosen/c-client"}
        self.guest.write("policy.yaml", "rules:\n" + "".join(
            f"  - {{name: {name}, match: {{to: '{self.peer(name)}'{selectors.get(name, '')}}}, "
            f"{terms}}}\n"
            for name, (_, terms) in RULES.items() if terms))

    def start(self, name, command):
        """Start a curfew, with its output in NAME.out and NAME.log. Returns its pid."""
        pid = int(self.guest.run(f"{command} > {name}.out 2> {name}.log & echo $!"))
        first = self.guest.wait_for(f"line 1 {name}.log", seconds=BOOT_TIMEOUT)
        assert "ready" in first, first
        return pid

    def programs_of(self, pid):
        _, *rows = map(str.split, self.guest.run(f"list-programs {pid}").splitlines())
        return {name: (int(verified), int(runs)) for name, verified, runs in rows}

    def note_programs(self, pid):
        for name, (verified, runs) in self.programs_of(pid).items():
            most, so_far = self.programs.get(name, (0, 0))
            self.programs[name] = max(most, verified), so_far + runs

    def connected(self, kind, rule):
        client = Client(self.place, kind)
        client.connect(self.peer(rule))
        return client

    def calling(self, kind, rule, request=b"ping"):
        client = self.connected(kind, rule)
        client.begin("call", 4, request)
        return client

    def verdicts(self, client, count=1):
        return [(event["kind"], event["action"])
                for event in self.guest.events_of(client, EVENTS, count)]

    def query(self, arguments):
        return json.loads(self.guest.run(f"curfew {arguments} --json"))
