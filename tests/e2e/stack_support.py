"""What the tests of call stacks share."""

from harness import wait_until
from support import NEVER


def rules_for(**patterns):
    """A rule for each name, which never acts."""
    return [{"name": name, "match": {"stack": pattern}, "idle": NEVER}
            for name, pattern in patterns.items()]


def rules_by_port(daemon, pid):
    """The rule of each of a process's connections, or None, by its local port."""
    return {int(entry["local"].rpartition(":")[2]): entry["rule"] for entry in daemon.sockets(pid)}


def rule_of_next(daemon, shop, way):
    """Open a connection, and return the rule that it gets."""
    (port,) = shop.mix(way)
    return rules_by_port(daemon, shop.pid)[port]


def wait_unread(daemon, name):
    return wait_until(lambda: daemon.rule_status(name)["unread_stacks"], "an unread stack")
