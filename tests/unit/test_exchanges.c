/* The settings that look at whole exchanges, and terms that change under one. */
#include "simulation.h"
#include "unit.h"

TEST(total_runs_from_the_first_byte_while_no_reply_has_begun)
{
    struct simulation sim = sim_open(DEADLINE_TOTAL, 1000 * MS);

    sim_send(&sim, 10);
    simulated_now += 600 * MS;
    sim_send(&sim, 10);
    CU_ASSERT_EQUAL(sim_time_left(&sim), 400 * MS);
    sim_reply(&sim, 10);
    CU_ASSERT_EQUAL(sim_time_left(&sim), NEVER);
}

TEST(total_ends_a_reply_that_is_still_arriving)
{
    struct simulation sim = sim_open(DEADLINE_TOTAL, 1000 * MS);

    sim_send(&sim, 10);
    for (int byte = 0; byte < 2; byte++) {
        simulated_now += 400 * MS;
        CU_ASSERT_TRUE(sim_reply(&sim, 1));
    }
    simulated_now += 400 * MS;
    CU_ASSERT_FALSE(sim_reply(&sim, 1));
    CU_ASSERT_EQUAL(sim_time_left(&sim), 0);
    CU_ASSERT_TRUE(sim_wake(&sim) <= simulated_now);

    /* No abort has come, so curfew is frozen: the resent byte gets through. */
    simulated_now += FENCE_LEASE_NS;
    CU_ASSERT_TRUE(sim_reply(&sim, 1));
    CU_ASSERT_EQUAL(sim_time_left(&sim), NEVER);
}

TEST(total_spares_what_a_server_pushes_long_after_its_reply)
{
    struct simulation sim = sim_open(DEADLINE_TOTAL, 1000 * MS);

    sim_send(&sim, 10);
    sim_reply(&sim, 10);
    simulated_now += 1000 * MS;
    CU_ASSERT_TRUE(sim_reply(&sim, 10));
    CU_ASSERT_TRUE(sim_reply(&sim, 10));
    CU_ASSERT_EQUAL(sim_time_left(&sim), NEVER);
}

TEST(an_overrun_does_not_outlive_its_exchange)
{
    struct simulation sim = sim_open(DEADLINE_TOTAL, 1000 * MS);

    sim_send(&sim, 10);
    simulated_now += 900 * MS;
    sim_reply(&sim, 1);
    simulated_now += 200 * MS;
    sim_reply(&sim, 1);
    sim_send(&sim, 10);
    CU_ASSERT_TRUE(sim_reply(&sim, 10));
    CU_ASSERT_EQUAL(sim_time_left(&sim), NEVER);
}

TEST(idle_runs_only_between_exchanges)
{
    struct simulation sim = sim_open(DEADLINE_IDLE, 1000 * MS);

    sim_send(&sim, 10);
    simulated_now += 5000 * MS;
    CU_ASSERT_EQUAL(sim_time_left(&sim), NEVER);
    sim_reply(&sim, 10);
    CU_ASSERT_EQUAL(sim_time_left(&sim), 1000 * MS);
    sim_write(&sim, 10);
    CU_ASSERT_EQUAL(sim_time_left(&sim), NEVER);
}

TEST(max_age_adds_up_to_a_tenth_and_waits_for_a_quiet_moment)
{
    struct simulation sim = sim_open(DEADLINE_MAX_AGE, 25600 * MS);

    simulated_now = (simulated_now + 511) / 512 * 512;
    sim.clocks.since[DEADLINE_MAX_AGE] = simulated_now;
    sim_send(&sim, 10);
    sim_reply(&sim, 10);
    CU_ASSERT_EQUAL(sim_time_left(&sim), 25600 * MS);
    sim.clocks.since[DEADLINE_MAX_AGE] = simulated_now - 2;
    CU_ASSERT_EQUAL(sim_time_left(&sim), 28150 * MS - 2);

    sim_send(&sim, 10);
    simulated_now += 60000 * MS;
    CU_ASSERT_EQUAL(sim_time_left(&sim), NEVER);
    sim_reply(&sim, 10);
    CU_ASSERT_EQUAL(sim_time_left(&sim), QUIET_NS);
    CU_ASSERT_EQUAL(sim_wake(&sim), simulated_now + QUIET_NS);
}

TEST(slow_reports_a_late_reply_and_not_a_close)
{
    struct simulation sim = sim_open(DEADLINE_RESPONSE, 0);

    sim.clocks.terms.slow_ns = 500 * MS;
    sim_send(&sim, 10);
    simulated_now += 498 * MS;
    sim_reply(&sim, 10);
    CU_ASSERT_EQUAL(sim.step.slow.since, 0);

    sim_send(&sim, 10);
    simulated_now += 700 * MS;
    sim_reply(&sim, 10);
    CU_ASSERT_EQUAL(sim.step.slow.since, simulated_now - 700 * MS);
    CU_ASSERT_EQUAL(sim.step.slow.limit, 500 * MS);

    sim_send(&sim, 10);
    simulated_now += 700 * MS;
    sim_arrive(&sim, (struct segment){.seq = sim.edges.rcv_nxt, .fin = true});
    CU_ASSERT_EQUAL(sim.step.slow.since, 0);
}

TEST(a_call_keeps_the_deadline_that_it_started_with)
{
    struct simulation sim = sim_open(DEADLINE_RESPONSE, 1000 * MS);

    sim_send(&sim, 10);
    sim.clocks.terms.limit_ns[DEADLINE_RESPONSE] = 100 * MS;
    sim_send(&sim, 10);
    CU_ASSERT_EQUAL(sim_time_left(&sim), 1000 * MS);
    sim_reply(&sim, 10);
    sim_send(&sim, 10);
    CU_ASSERT_EQUAL(sim_time_left(&sim), 100 * MS);
    sim.clocks.terms.limit_ns[DEADLINE_RESPONSE] = 0;
    CU_ASSERT_EQUAL(sim_time_left(&sim), NEVER);
}

TEST(a_reported_read_that_ended_by_itself_hides_no_later_timeout)
{
    struct simulation sim = sim_open(DEADLINE_RESPONSE, 150 * MS);

    sim.clocks.terms.mode = MODE_OBSERVE;
    sim.clocks.terms.limit_ns[DEADLINE_READ] = 200 * MS;
    sim.clocks.since[DEADLINE_READ] = (simulated_now - 1000 * MS) | SINCE_REPORTED;
    sim_send(&sim, 10);
    CU_ASSERT_EQUAL(sim_time_left(&sim), 150 * MS);
    sim_reply(&sim, 10);
    CU_ASSERT_EQUAL(sim.step.slow.since, 0);
}

static __u64 time_left_after_change(struct clock_terms before, __u64 limit_before,
                                    __u64 limit_after)
{
    struct simulation sim = sim_open(DEADLINE_RESPONSE, limit_after);
    const struct clock_terms after = sim.clocks.terms;

    before.limit_ns[DEADLINE_RESPONSE] = limit_before;
    sim.clocks.terms = before;
    sim_send(&sim, 10);
    clocks_carry_limits(&sim.clocks, before.mode, &after);
    sim.clocks.terms = after;
    /* A second change must not move it either. */
    sim.clocks.terms.limit_ns[DEADLINE_RESPONSE] = 1;
    return sim_time_left(&sim);
}

TEST(a_limit_that_was_not_being_enforced_does_not_outlive_its_terms)
{
    const struct clock_terms observing = {.mode = MODE_OBSERVE, .peer_answers = true};
    const struct clock_terms wide = {.mode = MODE_ENFORCE}, pending = {.mode = MODE_PENDING};

    CU_ASSERT_EQUAL(time_left_after_change(observing, 50 * MS, 900 * MS), 900 * MS);
    CU_ASSERT_EQUAL(time_left_after_change(observing, 900 * MS, 50 * MS), 900 * MS);
    CU_ASSERT_EQUAL(time_left_after_change(wide, 50 * MS, 900 * MS), 900 * MS);
    CU_ASSERT_EQUAL(time_left_after_change(pending, 0, 900 * MS), 900 * MS);
}

TEST(an_observed_limit_is_not_enforced_after_a_wait_for_new_terms)
{
    struct simulation sim = sim_open(DEADLINE_RESPONSE, 900 * MS);
    const struct clock_terms enforcing = sim.clocks.terms, pending = {.mode = MODE_PENDING};

    sim.clocks.terms.mode = MODE_OBSERVE;
    sim.clocks.terms.limit_ns[DEADLINE_RESPONSE] = 50 * MS;
    sim_send(&sim, 10);
    clocks_carry_limits(&sim.clocks, MODE_OBSERVE, &pending);
    sim.clocks.terms = pending;
    clocks_carry_limits(&sim.clocks, MODE_PENDING, &enforcing);
    sim.clocks.terms = enforcing;
    CU_ASSERT_EQUAL(sim_time_left(&sim), 900 * MS);
}
