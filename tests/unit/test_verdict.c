#include "simulation.h"
#include "unit.h"

TEST(a_reply_that_comes_first_defeats_the_deadline)
{
    struct simulation sim = sim_open(DEADLINE_RESPONSE, 150 * MS);

    sim_send(&sim, 4);

    const __u32 gate = sim.clocks.gate;

    CU_ASSERT_TRUE(sim_reply(&sim, 4));
    CU_ASSERT_FALSE(verdict_raise_fence(&sim.clocks, gate));
    CU_ASSERT_TRUE(sim_send(&sim, 4));
}

TEST(the_fence_stops_both_directions_until_after_the_abort_is_void)
{
    struct simulation sim = sim_open(DEADLINE_RESPONSE, 150 * MS);
    __u64 until = simulated_now + FENCE_LEASE_NS;

    sim_send(&sim, 4);
    CU_ASSERT_TRUE(verdict_raise_fence(&sim.clocks, sim.clocks.gate));
    CU_ASSERT_FALSE(verdict_raise_fence(&sim.clocks, sim.clocks.gate));
    CU_ASSERT_FALSE(sim_send(&sim, 4));
    CU_ASSERT_EQUAL(verdict_age_fence(&sim.clocks, &until, until - 1), FENCE_HOLD);

    /* The whole machine was paused: the second lease still runs in full. */
    simulated_now += 60000 * MS;
    CU_ASSERT_EQUAL(verdict_age_fence(&sim.clocks, &until, simulated_now), FENCE_VOID_ABORT);
    CU_ASSERT_EQUAL(until, simulated_now + FENCE_LEASE_NS);
    CU_ASSERT_FALSE(sim_reply(&sim, 4));
    CU_ASSERT_EQUAL(verdict_age_fence(&sim.clocks, &until, until), FENCE_LIFT);
    CU_ASSERT_EQUAL(sim_time_left(&sim), NEVER);
    CU_ASSERT_TRUE(sim_reply(&sim, 4));
}

TEST(the_earliest_deadline_wins)
{
    struct simulation sim = sim_open(DEADLINE_ACK, 3000 * MS);

    sim.clocks.terms.limit_ns[DEADLINE_RESPONSE] = 150 * MS;
    sim_send(&sim, 4);
    CU_ASSERT_EQUAL(sim_wake(&sim), on_grid(simulated_now + 150 * MS - ABORT_LEAD_NS));
    CU_ASSERT_EQUAL(verdict_earliest(&sim.clocks).kind, DEADLINE_RESPONSE);
}

TEST(the_socket_overrules_a_clock_that_missed_a_packet)
{
    struct simulation sim = sim_open(DEADLINE_RESPONSE, 150 * MS);

    sim_send(&sim, 4);
    sim.unread = 1;
    CU_ASSERT_EQUAL(sim_weigh(&sim, DEADLINE_RESPONSE), EVIDENCE_UNCLEAR);
    sim.edges.rcv_nxt++;
    CU_ASSERT_EQUAL(sim_weigh(&sim, DEADLINE_RESPONSE), EVIDENCE_REFUTES);
    CU_ASSERT_EQUAL(sim_weigh(&sim, DEADLINE_CONNECT), EVIDENCE_REFUTES);
    CU_ASSERT_EQUAL(sim_weigh(&sim, DEADLINE_ACK), EVIDENCE_CONFIRMS);
    sim.witness.phase = PHASE_CLOSED;
    CU_ASSERT_EQUAL(sim_weigh(&sim, DEADLINE_ACK), EVIDENCE_REFUTES);
}

TEST(read_needs_a_sleeping_thread_and_nothing_to_read)
{
    struct simulation sim = sim_open(DEADLINE_READ, 150 * MS);

    sim.witness.reader = READER_GONE;
    CU_ASSERT_EQUAL(sim_weigh(&sim, DEADLINE_READ), EVIDENCE_REFUTES);
    sim.witness.reader = READER_AWAKE;
    CU_ASSERT_EQUAL(sim_weigh(&sim, DEADLINE_READ), EVIDENCE_UNCLEAR);
    sim.witness.reader = READER_ASLEEP;
    CU_ASSERT_EQUAL(sim_weigh(&sim, DEADLINE_READ), EVIDENCE_CONFIRMS);
    sim.unread = 1;
    CU_ASSERT_EQUAL(sim_weigh(&sim, DEADLINE_READ), EVIDENCE_UNCLEAR);
}

TEST(an_observed_timeout_is_reported_once_and_its_reply_as_late)
{
    struct simulation sim = sim_open(DEADLINE_RESPONSE, 150 * MS);

    sim.clocks.terms.mode = MODE_OBSERVE;
    sim.clocks.terms.limit_ns[DEADLINE_ACK] = 300 * MS;
    sim_send(&sim, 4);

    const struct wait wait = verdict_earliest(&sim.clocks);

    CU_ASSERT_EQUAL(verdict_wake_time(&sim.clocks, &wait), wait.due);
    CU_ASSERT_TRUE(verdict_amend(&sim.clocks, &wait, wait.since | SINCE_REPORTED));
    CU_ASSERT_EQUAL(sim_time_left(&sim), NEVER);
    sim_reply(&sim, 4);
    CU_ASSERT_EQUAL(sim.step.slow.since, wait.since);
    CU_ASSERT_EQUAL(sim.step.slow.kind, DEADLINE_RESPONSE);
    CU_ASSERT_FALSE(verdict_amend(&sim.clocks, &wait, 0));
}

TEST(retries_start_after_the_deadline_and_back_off)
{
    const __u64 due = 1000 * NS_PER_S;

    CU_ASSERT_EQUAL(verdict_retry_time(due, due - ABORT_LEAD_NS, false), due + RETRY_MIN_NS);
    CU_ASSERT_EQUAL(verdict_retry_time(due, due - ABORT_LEAD_NS, true), due + REMINDER_NS);
    CU_ASSERT_EQUAL(verdict_retry_time(due, due + 10 * MS, false), due + 20 * MS);
    CU_ASSERT_EQUAL(verdict_retry_time(due, 2 * due, true), 2 * due + RETRY_MAX_NS);
}

TEST(a_short_deadline_does_not_wake_the_abort_thread_for_healthy_calls)
{
    struct simulation sim = sim_open(DEADLINE_RESPONSE, 200 * NS_PER_US);

    sim_send(&sim, 4);
    CU_ASSERT_EQUAL(sim_wake(&sim), simulated_now + 150 * NS_PER_US);
}
