"""The alert rules and the Grafana dashboard that curfew ships."""

import json
import re
import subprocess
from pathlib import Path

from guard_support import BRITTLE
from harness import CHECKOUT, Client, Daemon, Peer, wait_until
from harness.prometheus import METRICS_PORT, Prometheus
from support import DEADLINE, IPV4, REQUEST, Pair, assert_aborted

MONITORING = CHECKOUT / "docs/examples"
DASHBOARD = json.loads((MONITORING / "dashboard.json").read_text())
METRICS = f"{IPV4}:{METRICS_PORT}"
MAY_BE_ZERO = {"Paused hosts", "Hanging calls", "Events lost", "Shortfalls", "Connections",
               "Oldest wait in flight"}


def test_alerts_fire_when_they_should():
    run = subprocess.run(["promtool", "test", "rules", Path(__file__).with_name("alerts.promtool")],
                         capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


def as_grafana_sends(query):
    """With "All" chosen everywhere."""
    values = {"__rate_interval": "1m", "__range": "1h"} | {
        variable["name"]: variable.get("allValue") for variable in DASHBOARD["templating"]["list"]}
    return re.sub(r"\$(\w+)", lambda name: values[name[1]], query)


def cause_some_of_everything(sandbox, echo, dead):
    """An answer and a call over the limit, then a timeout and a call that the breaker refuses."""
    caller = Client(sandbox)
    caller.connect(echo)
    assert caller.call(REQUEST).ok
    caller.must("use", 1)
    assert not caller.do("connect", echo.host, echo.port).ok
    caller.must("use", 0)
    caller.must("close")
    dead.connect().ask()
    assert_aborted(dead.client.result())
    assert not dead.client.do("connect", dead.listener.host, dead.listener.port).ok


def test_every_query_finds_a_real_daemons_data(sandbox):
    echo, dead = Peer(sandbox, "echo"), Pair(sandbox)
    daemon = Daemon(sandbox, [{"match": {"to": echo}, "max_connections": 1},
                              dead.rule(response=DEADLINE, breaker=BRITTLE)], metrics=METRICS)
    prometheus = Prometheus(sandbox, [METRICS])
    # A rate needs a sample from before the calls, so they are made twice.
    cause_some_of_everything(sandbox, echo, dead)
    prometheus.wait_scraped(1)
    wait_until(lambda: prometheus.query("curfew_short_circuited_total"), "the refusal's count")
    for setting in "close", "auto":
        daemon.must("breaker", setting, "main")
    cause_some_of_everything(sandbox, echo, dead)

    def has_data(panel, query):
        return any(value > 0 or (value == 0 and panel["title"] in MAY_BE_ZERO)
                   for _, value in prometheus.query(as_grafana_sends(query)))

    for panel in DASHBOARD["panels"]:
        for target in panel["targets"]:
            wait_until(lambda: has_data(panel, target["expr"]), target["expr"], pause=0.1)
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            assert prometheus.query(as_grafana_sends(series))[0][0][label]

    # promtool's series are made up, so this shows that the daemon's have the same names.
    alerts = (MONITORING / "alerts.rules").read_text()
    for selector in re.findall(r"curfew_\w+(?:{.*?})?", alerts):
        assert prometheus.query(selector), selector
