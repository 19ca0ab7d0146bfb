#include "simulation.h"
#include "unit.h"

#define WINDOW 1000

TEST(response_runs_from_the_last_byte_of_a_request)
{
    struct simulation sim = sim_open(DEADLINE_RESPONSE, 150 * MS);

    CU_ASSERT_EQUAL(sim_time_left(&sim), NEVER);
    sim_send(&sim, 100);
    simulated_now += 100 * MS;
    sim_send(&sim, 100);
    CU_ASSERT_EQUAL(sim_wake(&sim), on_grid(simulated_now + 150 * MS - ABORT_LEAD_NS));
    CU_ASSERT_EQUAL(sim_time_left(&sim), 150 * MS);
}

TEST(a_start_at_an_odd_nanosecond_is_never_early)
{
    struct simulation sim = sim_open(DEADLINE_RESPONSE, 150 * MS);

    simulated_now += 1;
    sim_send(&sim, 4);
    CU_ASSERT_EQUAL(sim_time_left(&sim), 150 * MS + 1);
}

TEST(neither_a_delayed_ack_nor_a_retransmission_moves_response)
{
    struct simulation sim = sim_open(DEADLINE_RESPONSE, 500 * MS);

    sim_send(&sim, 100);
    simulated_now += 200 * MS;
    sim_retransmit(&sim);
    simulated_now += 40 * MS;
    sim_ack(&sim, 100, WINDOW);
    CU_ASSERT_EQUAL(sim_time_left(&sim), 260 * MS);
}

TEST(the_first_byte_of_a_reply_stops_response_even_out_of_order)
{
    for (__u32 gap = 0; gap <= MSS; gap += MSS) {
        struct simulation sim = sim_open(DEADLINE_RESPONSE, 150 * MS);

        sim_send(&sim, 100);
        sim_arrive(&sim, (struct segment){.seq = sim.edges.rcv_nxt + gap, .length = 1});
        CU_ASSERT_EQUAL(verdict_earliest(&sim.clocks).due, NEVER);
    }
}

TEST(a_repeat_of_the_last_reply_does_not_answer_the_next_request)
{
    struct simulation sim = sim_open(DEADLINE_RESPONSE, 150 * MS);

    sim_send(&sim, 4);
    sim_reply(&sim, 20);
    sim_send(&sim, 4);
    sim_arrive(&sim, (struct segment){.seq = sim.edges.rcv_nxt - 20, .length = 20});
    CU_ASSERT_EQUAL(sim_time_left(&sim), 150 * MS);
}

TEST(response_waits_for_a_queued_tail_and_for_progress_in_flight)
{
    struct simulation sim = sim_open(DEADLINE_RESPONSE, 150 * MS);

    sim_write(&sim, 3 * MSS);
    sim_transmit(&sim, MSS);
    CU_ASSERT_EQUAL(verdict_earliest(&sim.clocks).due, NEVER);
    sim_transmit(&sim, 2 * MSS);
    simulated_now += 100 * MS;
    sim_ack(&sim, MSS, WINDOW);
    CU_ASSERT_EQUAL(sim_time_left(&sim), 150 * MS);
}

TEST(data_queued_after_the_last_packet_refutes_response)
{
    struct simulation sim = sim_open(DEADLINE_RESPONSE, 150 * MS);

    sim_send(&sim, MSS);
    sim_ack(&sim, MSS, 0);
    sim_write(&sim, MSS);
    CU_ASSERT_EQUAL(sim_weigh(&sim, DEADLINE_RESPONSE), EVIDENCE_REFUTES);
}

TEST(an_upload_that_the_peer_held_back_gets_time_to_drain)
{
    const __u32 buffer = 1 << 20;
    struct simulation sim = sim_open(DEADLINE_RESPONSE, 150 * MS);

    /* The peer reads a quarter of its buffer in 1,024 ms, so the rest will take it longer. */
    sim_write(&sim, buffer + buffer / 4);
    sim_transmit(&sim, buffer);
    sim_ack(&sim, buffer, 0);
    simulated_now += 1024 * MS;
    sim_transmit(&sim, buffer / 4);
    CU_ASSERT_EQUAL(sim_time_left(&sim), 150 * MS + 9 * 1024 * MS);
    CU_ASSERT_EQUAL(verdict_earliest(&sim.clocks).since, simulated_now);

    sim_reply(&sim, 2);
    sim_send(&sim, 4);
    CU_ASSERT_EQUAL(sim_time_left(&sim), 150 * MS);
}

TEST(a_window_update_shows_that_the_peer_is_reading_the_request)
{
    struct simulation sim = sim_open(DEADLINE_RESPONSE, 150 * MS);

    sim_send(&sim, MSS);
    sim_ack(&sim, MSS, WINDOW);
    simulated_now += 100 * MS;
    sim_ack(&sim, 0, WINDOW);
    CU_ASSERT_EQUAL(sim_time_left(&sim), 50 * MS);
    sim_ack(&sim, 0, 2 * WINDOW);
    CU_ASSERT_EQUAL(sim_time_left(&sim), 150 * MS);
}

TEST(ack_notices_a_peer_that_dies_behind_a_closed_window)
{
    struct simulation sim = sim_open(DEADLINE_ACK, 500 * MS);

    sim_write(&sim, 2 * MSS);
    sim_transmit(&sim, MSS);
    sim_ack(&sim, MSS, 0);

    const struct segment probe = {.seq = sim.edges.snd_una - 1};

    for (int unanswered = 0; unanswered < 2 * PROBES_FORGIVEN; unanswered++) {
        if (unanswered == PROBES_FORGIVEN)
            sim_ack(&sim, 0, 0);
        simulated_now += PROBES_SPACED_NS;
        sim_leave(&sim, probe);
        CU_ASSERT_EQUAL(sim_time_left(&sim), NEVER);
    }
    sim_leave(&sim, probe);
    CU_ASSERT_EQUAL(sim_time_left(&sim), 500 * MS);
}

TEST(new_writes_do_not_restart_ack)
{
    struct simulation sim = sim_open(DEADLINE_ACK, 1000 * MS);

    for (int write = 0; write < 9; write++) {
        sim_send(&sim, 10);
        simulated_now += 100 * MS;
    }
    CU_ASSERT_EQUAL(sim_time_left(&sim), 100 * MS);
    sim_ack(&sim, 10, WINDOW);
    CU_ASSERT_EQUAL(sim_time_left(&sim), 1000 * MS);
    sim_ack(&sim, 80, WINDOW);
    CU_ASSERT_EQUAL(sim_time_left(&sim), NEVER);
}

TEST(a_peer_that_answers_with_a_closed_window_meets_ack_but_not_write)
{
    struct simulation sim = sim_open(DEADLINE_ACK, 1000 * MS);

    sim_send(&sim, MSS);
    for (__u64 backoff = 200 * MS; backoff < 60000 * MS; backoff *= 2) {
        sim_ack(&sim, 0, 0);
        CU_ASSERT_EQUAL(sim_time_left(&sim), NEVER);
        simulated_now += backoff;
        sim_retransmit(&sim);
        CU_ASSERT_EQUAL(sim_time_left(&sim), 1000 * MS);
    }

    sim = sim_open(DEADLINE_WRITE, 1000 * MS);
    sim_write(&sim, 2 * MSS);
    sim_transmit(&sim, MSS);
    sim_ack(&sim, MSS, 0);
    simulated_now += 400 * MS;
    sim_ack(&sim, 0, 0);
    CU_ASSERT_EQUAL(sim_time_left(&sim), 600 * MS);
}

TEST(a_window_probe_starts_write_for_data_that_no_packet_showed)
{
    struct simulation sim = sim_open(DEADLINE_WRITE, 1000 * MS);

    sim_send(&sim, MSS);
    sim_ack(&sim, MSS, 0);
    sim_write(&sim, MSS);
    sim.edges.window_closed = true;
    CU_ASSERT_EQUAL(sim_time_left(&sim), NEVER);
    sim_leave(&sim, (struct segment){.seq = sim.edges.snd_una - 1});
    CU_ASSERT_EQUAL(sim_time_left(&sim), 1000 * MS);
}

TEST(a_sender_that_paces_itself_is_not_waiting_on_the_peer)
{
    struct simulation sim = sim_open(DEADLINE_WRITE, 1000 * MS);

    sim_write(&sim, 2 * MSS);
    sim_transmit(&sim, MSS);
    sim_ack(&sim, MSS, WINDOW);
    CU_ASSERT_EQUAL(sim_time_left(&sim), NEVER);
}

TEST(a_clock_left_running_by_a_race_does_not_shorten_the_next_wait)
{
    struct simulation sim = sim_open(DEADLINE_ACK, 1000 * MS);

    sim.clocks.since[DEADLINE_ACK] = simulated_now - 900 * MS;
    CU_ASSERT_EQUAL(sim_time_left(&sim), NEVER);
    sim_send(&sim, 10);
    CU_ASSERT_EQUAL(sim_time_left(&sim), 1000 * MS);
}

TEST(connect_runs_from_the_first_syn)
{
    struct simulation sim = sim_open(DEADLINE_CONNECT, 3000 * MS);
    const struct segment syn = {.seq = sim.edges.snd_nxt, .syn = true};

    sim.witness.phase = PHASE_CONNECTING;
    sim_leave(&sim, syn);
    sim.edges.snd_nxt++;
    simulated_now += 1000 * MS;
    sim_leave(&sim, syn);
    CU_ASSERT_EQUAL(sim_time_left(&sim), 2000 * MS);
    sim_arrive(&sim, (struct segment){.ack = sim.edges.snd_nxt, .syn = true});
    CU_ASSERT_EQUAL(sim_time_left(&sim), NEVER);
}

TEST(repeated_local_drops_count_from_the_first)
{
    struct simulation sim = sim_open(DEADLINE_RESPONSE, 500 * MS);

    sim_write(&sim, 100);
    clocks_on_local_drop(&sim.clocks, 152, &sim.edges, &sim.step);
    simulated_now += 200 * MS;
    sim.step = (struct step){0};
    clocks_on_local_drop(&sim.clocks, 152, &sim.edges, &sim.step);
    CU_ASSERT_EQUAL(sim_time_left(&sim), 300 * MS);
}

TEST(a_late_verdict_on_the_rule_counts_from_the_true_start)
{
    struct simulation sim = sim_open(DEADLINE_RESPONSE, 150 * MS);
    const struct clock_terms terms = sim.clocks.terms;

    sim.clocks.terms = (struct clock_terms){.mode = MODE_PENDING};
    sim_send(&sim, 4);
    simulated_now += 20 * MS;
    CU_ASSERT_EQUAL(sim_time_left(&sim), NEVER);
    sim.clocks.terms = terms;
    CU_ASSERT_EQUAL(sim_time_left(&sim), 130 * MS);
}
