"""The connect deadline: from the first SYN until the connection is established."""

import errno

import pytest

from harness import Client, Endpoint, attach, wait_until
from support import (DEADLINE, DEADLINE_MS, IPV4, Pair, assert_aborted, assert_timeouts,
                     each_caller, outlast)

# Callers that read SO_ERROR see a timeout. Which way io_uring learns of it varies with the kernel.
ERRNOS = {
    "poll": [errno.ETIMEDOUT],
    "epoll": [errno.ETIMEDOUT],
    "go": [errno.ETIMEDOUT],
    "uring": [errno.ETIMEDOUT, errno.ECONNABORTED],
}


def dial_into_the_void(pair):
    pair.listener.drop_packets()
    pair.client.begin("connect", pair.listener.host, pair.listener.port)
    wait_until(lambda: pair.sandbox.run("ss", "-Htn", "state", "syn-sent")
               or not pair.client.waiting, "the SYN")


def assert_dial_ended(pair, kind, deadline_ms=DEADLINE_MS):
    assert_aborted(pair.client.result(), deadline_ms, ERRNOS.get(kind, [errno.ECONNABORTED]))
    (event,) = assert_timeouts(pair.curfew, "connect", deadline_ms=deadline_ms)
    assert event["remote"] == str(pair.listener)


@each_caller
def test_h6_syn_never_answered(sandbox, kind, host):
    """The peer drops every SYN, and the caller would sit in the dial for two minutes."""
    pair = Pair(sandbox, kind, host).attach(connect=DEADLINE)
    dial_into_the_void(pair)
    assert_dial_ended(pair, kind)


@pytest.mark.parametrize("kind", ["blocking", "epoll", "go", "jvm"])
def test_h6_dialling_before_curfew_starts(sandbox, kind):
    pair = Pair(sandbox, kind)
    dial_into_the_void(pair)
    pair.attach(connect=DEADLINE)
    assert_dial_ended(pair, kind)


def test_resent_syn_does_not_restart_the_clock(sandbox):
    """The SYN is resent after a second. A restarted clock would report a shorter wait."""
    pair = Pair(sandbox).attach(connect="1500ms")
    dial_into_the_void(pair)
    result = pair.client.result()
    assert_aborted(result, 1500)
    (event,) = assert_timeouts(pair.curfew, "connect", deadline_ms=1500)
    assert result.elapsed_ns / 1000 - event["elapsed_us"] < 900_000


def test_connection_outlives_its_connect_deadline(sandbox):
    pair = Pair(sandbox).cover(connect=DEADLINE)
    pair.assert_spared()
    assert pair.curfew.stop() == []


@pytest.mark.parametrize("kind", ["blocking", "poll"])
def test_refused_connection_keeps_its_own_error(sandbox, kind):
    closed_port = Endpoint(IPV4, 9)
    client = Client(sandbox, kind)
    curfew = attach(sandbox, client, to=closed_port, connect=DEADLINE)
    assert client.do("connect", closed_port.host, closed_port.port).failed_with(errno.ECONNREFUSED)
    outlast()
    assert curfew.stop() == []


def test_socket_that_dials_again_after_an_abort(sandbox):
    """It keeps its cookie, but not its fence, and is covered anew."""
    pair = Pair(sandbox, "python").attach(connect=DEADLINE, response=DEADLINE)
    dial_into_the_void(pair)
    assert_dial_ended(pair, "python")
    pair.listener.pass_packets()
    pair.redial().assert_survives_idling()
    pair.ask()
    assert_aborted(pair.client.result())
    assert [event["kind"] for event in pair.curfew.wait_events(2)] == ["connect", "response"]


def test_socket_that_dials_again_to_an_unmatched_peer(sandbox):
    closed_port = Endpoint(IPV4, 9)
    pair = Pair(sandbox, "python").attach(to=closed_port, connect=DEADLINE, response=DEADLINE)
    assert not pair.client.do("connect", closed_port.host, closed_port.port).ok
    pair.redial().assert_spared()


def test_wide_rule_covers_any_dial(sandbox):
    pair = Pair(sandbox).attach(to=None, connect=DEADLINE)
    dial_into_the_void(pair)
    assert_dial_ended(pair, "blocking")
