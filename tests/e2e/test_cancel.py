"""`cancel`: a slow statement is stopped on the server, and its connection survives."""

import pytest

from database_support import (LIMIT, LIMIT_MS, PAUSE, ROOMY_LIMIT, ROOMY_LIMIT_MS, Bed,
                              assert_failed, deposit, each_sql_server)
from harness import attach, footprint, policy_text, wait_until
from harness.databases import MariaDb, Postgres
from support import DEADLINE, DEADLINE_MS, NEVER, assert_fields, assert_timeouts


def assert_cancelled(bed, session, deadline_ms=DEADLINE_MS):
    assert_failed(session.result(), deadline_ms, bed.server.cancelled_code)


def assert_left_to_response(bed, session):
    """The statement is still running when the connection is aborted."""
    sql = bed.server.sleep(60)
    assert_failed(session.do("query", sql), LIMIT_MS)
    assert bed.server.is_running(sql)
    assert_timeouts(bed.curfew, "response", 1, LIMIT_MS)


@each_sql_server
def test_the_database_keeps_working_after_an_abort(sandbox, server_class):
    bed = Bed(sandbox, server_class).govern(response=LIMIT)
    session = bed.connect()
    with bed.server.locking(1):
        assert_failed(session.do("query", deposit(1)), LIMIT_MS)
        assert bed.server.is_running(deposit(1))
    wait_until(lambda: bed.server.balance(1) == 1, "the update to commit after its client failed")
    assert_fields(assert_timeouts(bed.curfew, "response", 1, LIMIT_MS)[0], delivered=True)


@each_sql_server
def test_the_database_stops_working_after_a_cancel(sandbox, server_class):
    """The statement holds one row's lock, and waits for another's."""
    bed = Bed(sandbox, server_class)
    bed.govern(cancel=bed.cancel_after(LIMIT), response=NEVER)
    session = bed.connect()
    sql = "UPDATE accounts SET balance = 1 WHERE id <= 2"
    with bed.server.locking(2):
        bed.wait_running(session, sql)
        assert_cancelled(bed, session, LIMIT_MS)
        wait_until(lambda: not bed.server.is_locked(1), "the lock to be freed")
        wait_until(lambda: not bed.server.is_running(sql), "the statement to leave the list")
    session.must("repeat", 20)
    assert bed.server.balance(1) == bed.server.balance(2) == 0
    (event,) = assert_timeouts(bed.curfew, "cancel", 1, LIMIT_MS, "cancelled")
    assert_fields(event, protocol=bed.server.protocol, local=session.local, pid=session.pid,
                  remote=str(bed.server), rule="main")
    assert_fields(bed.curfew.status(), cancels_failed=0, framing_lost=0)


@each_sql_server
def test_whole_pool_is_cancelled_again_and_again(sandbox, server_class):
    """They wait for a lock, since MariaDB stalls when many SLEEPs are killed at once."""
    size, rounds = 30, 2
    # It has few connections to spare.
    bed = Bed(sandbox, server_class, f"--max-connections={size + 5}")
    bed.govern(cancel=bed.cancel_after(LIMIT))
    pool = [bed.connect() for _ in range(size)]
    with bed.server.locking(1):
        for _ in range(rounds):
            for session in pool:
                session.begin("query", deposit(1))
                session.begin("repeat", 10)
            for session in pool:
                assert_cancelled(bed, session, LIMIT_MS)
                assert session.result().error == ""
    assert_timeouts(bed.curfew, "cancel", size * rounds, LIMIT_MS, "cancelled")
    assert_fields(bed.curfew.status(), cancels_failed=0)

    cancels = footprint.tables(bed.curfew.process.pid)["cancels"]
    assert len(cancels) == size
    for session in pool:
        session.process.kill()
    wait_until(lambda: not len(cancels), "the cancels to go with their sockets")


@each_sql_server
def test_only_a_statement_whose_reply_has_not_begun_is_cancelled(sandbox, server_class):
    bed = Bed(sandbox, server_class)
    bed.govern(cancel=bed.cancel_after(LIMIT))
    idle, in_transaction, streaming = [bed.connect() for _ in range(3)]
    in_transaction.query("BEGIN")
    wide_row = "SELECT repeat('x', 40000) AS a"
    streaming.query(f"{wide_row}; {bed.server.sleep(PAUSE)}")
    assert idle.query("SELECT 1") == in_transaction.query("SELECT 1") == "1"
    bed.assert_quiet()


@each_sql_server
def test_response_is_the_backstop(sandbox, server_class):
    bed = Bed(sandbox, server_class)
    bed.govern(cancel=bed.cancel_after(DEADLINE), response=LIMIT)
    session = bed.connect()
    with bed.server.frozen():
        assert_failed(session.do("query", "SELECT 1"), LIMIT_MS)
        wait_until(lambda: any(event["kind"] == "response" and event["action"] == "aborted"
                               for event in bed.curfew.events), "the abort's event")
        assert "cancelled" not in [event["action"] for event in bed.curfew.events]


@each_sql_server
def test_observing_cancels_nothing(sandbox, server_class):
    bed = Bed(sandbox, server_class)
    bed.govern(mode="observe", cancel=bed.cancel_after(LIMIT))
    session = bed.connect()
    assert session.query(bed.server.sleep(PAUSE)) == "0"
    assert_fields(bed.event_of(session), event="timeout", kind="cancel", action="observed")
    assert session.query("SELECT 1") == "1"


@each_sql_server
def test_cancel_comes_from_the_applications_network_namespace(sandbox, elsewhere, server_class):
    bed = Bed(sandbox, server_class)
    policy = sandbox.directory / "policy.yaml"
    policy.write_text(policy_text([{"match": {"to": bed.server},
                                    "cancel": bed.cancel_after(DEADLINE)}]))
    curfew = attach(elsewhere, bed.client, policy=policy)
    session = bed.connect()
    session.begin("query", bed.server.sleep(60))
    assert_cancelled(bed, session)
    assert_timeouts(curfew, "cancel", action="cancelled")


@each_sql_server
def test_first_statement_of_a_new_process_is_cancelled(sandbox, server_class):
    bed = Bed(sandbox, server_class)
    bed.govern(match={"exe": ["psql", "mariadb"], "to": bed.server},
               cancel=bed.cancel_after(DEADLINE))
    shell = bed.shell()
    shell.begin("query", bed.server.sleep(60))
    shell.process.stderr.wait_for("1317" if server_class is MariaDb else "canceling statement")
    assert_timeouts(bed.curfew, "cancel", action="cancelled")


@each_sql_server
def test_nothing_is_cancelled_inside_tls(sandbox, server_class):
    bed = Bed(sandbox, server_class)
    bed.govern(cancel=bed.cancel_after(DEADLINE), response=LIMIT, transaction=DEADLINE)
    session, in_transaction = bed.connect(tls=1), bed.connect(tls=1)
    in_transaction.query("BEGIN")
    assert_left_to_response(bed, session)
    warnings = " ".join(bed.curfew.rule_status()["warnings"])
    assert "cancel" in warnings and "transaction" in warnings
    in_transaction.query("COMMIT")


def test_nothing_is_cancelled_with_another_statement_behind(sandbox):
    bed = Bed(sandbox, MariaDb)
    bed.govern(cancel=bed.cancel_after(DEADLINE), response=LIMIT)
    session = bed.connect()
    session.must("send", bed.server.sleep(60), deposit(1))
    assert_failed(session.do("receive"))
    assert bed.server.is_running(bed.server.sleep(60))
    assert_timeouts(bed.curfew, "response", 1, LIMIT_MS)


def test_adopted_postgres_connection_is_not_cancelled(sandbox):
    """Its secret key went by unseen."""
    bed = Bed(sandbox, Postgres)
    session = bed.connect()
    bed.govern(cancel=bed.cancel_after(DEADLINE), response=LIMIT)
    session.query("SELECT 1")
    assert_left_to_response(bed, session)


def test_adopted_mysql_connection_is_cancelled(sandbox):
    bed = Bed(sandbox, MariaDb)
    bystander, session = bed.connect(), bed.connect()
    bed.govern(cancel=bed.cancel_after(DEADLINE))
    session.begin("query", bed.server.sleep(60))
    assert_cancelled(bed, session)
    assert session.query("SELECT 1") == bystander.query("SELECT 1") == "1"
    assert_timeouts(bed.curfew, "cancel", action="cancelled")


def test_mysql_prepared_statement_is_cancelled(sandbox):
    """The statement's close follows at once, and has no reply."""
    bed = Bed(sandbox, MariaDb)
    bed.govern(cancel=bed.cancel_after(LIMIT), response=ROOMY_LIMIT)
    session = bed.connect("connector-c")
    with bed.server.locking(1):
        session.begin("prepared", deposit(1))
        assert_cancelled(bed, session, LIMIT_MS)
    assert session.text("prepared", "SELECT 1") == "1"
    assert_timeouts(bed.curfew, "cancel", 1, LIMIT_MS, "cancelled")


@pytest.mark.parametrize("credentials", [
    "user=app\npassword=secret",
    "\ufeff[client]\r\nuser = canceller\r\n# a comment\r\npassword = \"other secret\"\r\n",
], ids=["own-account", "bom-crlf-quotes"])
def test_credentials_that_work(sandbox, credentials):
    bed = Bed(sandbox, MariaDb)
    bed.govern(cancel=bed.cancel_after(DEADLINE, credentials))
    session = bed.connect()
    session.begin("query", bed.server.sleep(60))
    assert_cancelled(bed, session)
    assert_timeouts(bed.curfew, "cancel", action="cancelled")


@pytest.mark.parametrize("credentials", [
    "user=canceller\npassword=secret\n", "user=powerless\npassword=secret\n",
], ids=["wrong-password", "no-privileges"])
def test_credentials_that_fail_are_counted_and_explained(sandbox, credentials):
    bed = Bed(sandbox, MariaDb)
    bed.govern(cancel=bed.cancel_after(DEADLINE, credentials), response=ROOMY_LIMIT)
    survivor, session = bed.connect(), bed.connect()
    session.begin("query", bed.server.sleep(60))
    assert survivor.query(bed.server.sleep(0.5)) == "0"
    assert survivor.query("SELECT 1") == "1"
    assert_failed(session.result(), ROOMY_LIMIT_MS)
    assert_timeouts(bed.curfew, "response", 1, ROOMY_LIMIT_MS)
    wait_until(lambda: bed.curfew.status()["cancels_failed"] == 2, "the failures' count")
    bed.curfew.process.stderr.wait_for("cannot cancel")
    assert "secret" not in bed.curfew.process.stderr.text
