/* What a guard learns from the calls that it has let through. */
#include "lookups.h"

#include "guard_events.h"
#include "guards.h"
#include "guards/adaptive.h"

#include "framing/call_clocks.h"

__noinline int guards_leave(struct usage *usage)
{
    const __u64 ticket = usage ? __sync_lock_test_and_set(&usage->ticket, 0) : 0;
    struct guard *guard = ticket ? guard_of(ticket) : NULL;

    if (!guard)
        return 0;

    const __u64 word = LOAD(guard->breaker.word);

    /* A probe that has shown nothing makes way for the next. */
    if (usage->probing_since && breaker_state(word) == BREAKER_HALF_OPEN)
        breaker_claim_probe(&guard->breaker, word, 0);
    usage->probing_since = 0;
    __sync_fetch_and_add(&guard->in_flight, -(ticket & TICKET_CALLS));
    __sync_fetch_and_add(&guard->connections, -1);
    return 0;
}

__weak __noinline int guard_count(struct guard *guard, struct usage *usage,
                                  const struct call_counts *counts, __u64 now)
{
    if (!guard || !usage || !counts || !guard->terms.breaker.window_ns ||
        guard->terms.override == OVERRIDE_CLOSE)
        return 0;
    if (usage->probing_since) {
        const bool has_succeeded = !counts->failures && !counts->slow;

        usage->probing_since = 0;
        if (breaker_end_probe(&guard->breaker, &guard->terms.breaker, has_succeeded, now,
                              bpf_get_prandom_u32()))
            guard_report_state(guard, has_succeeded ? BREAKER_CLOSED : BREAKER_OPEN, CAUSE_PROBE);
        return 0;
    }

    const enum breaker_cause cause =
        breaker_count(&guard->breaker, &guard->terms.breaker, counts, now);

    if (cause)
        guard_report_state(guard, BREAKER_OPEN, cause);
    return 0;
}

/* Nothing shows that this peer is meant to answer. */
static __always_inline bool may_be_one_way(const struct clocks *clocks, const struct guard *guard)
{
    return dialogue_goes_by_turns(&clocks->dialogue) && !guard->has_had_reply &&
           (!clocks_expect_reply(clocks) ||
            (!clocks->is_request && !clocks->terms.limit_ns[DEADLINE_RESPONSE] &&
             !clocks->terms.limit_ns[DEADLINE_TOTAL] && !clocks->terms.limit_ns[DEADLINE_READ]));
}

/* Inside TLS a short HTTP/2 request passes for a control frame, and only its reply shows. */
static __always_inline bool is_past_http2_opening(const struct dialogue *dialogue)
{
    return dialogue->grip == GRIP_SEALED && dialogue->tls.has_settings &&
           dialogue->tls.has_settings_ack;
}

/* Whether what is arriving is no reply yet, or one that will fail when it ends. */
static __always_inline bool is_unpromising(const struct clocks *clocks, const struct usage *usage,
                                           const struct guard *guard)
{
    return LOAD(clocks->since[DEADLINE_RESPONSE]) || usage->doubted_since ||
           (guard->terms.breaker.counts_server_errors &&
            clocks->dialogue.protocol == PROTOCOL_HTTP && clocks->dialogue.in.code >= 500);
}

__noinline int guards_watch_probe(struct clocks *clocks, struct usage *usage, __u32 is_receiving,
                                  __u64 now)
{
    struct guard *guard = usage ? guard_of(LOAD(usage->ticket)) : NULL;

    if (!guard || !clocks || (is_receiving && is_unpromising(clocks, usage, guard)))
        return 0;

    const bool has_lasted =
        now > usage->probing_since + later_of(guard->terms.breaker.open_for_ns / 2,
                                              clocks->terms.limit_ns[DEADLINE_TOTAL]);

    /* What lasts is a feed or a long reply; or else a sink. */
    if (is_receiving ? is_past_http2_opening(&clocks->dialogue) ||
                           (has_lasted && !exchange_is_opening(&clocks->dialogue))
                     : has_lasted && may_be_one_way(clocks, guard))
        guard_count(guard, usage, &(struct call_counts){.calls = 1}, now);
    return 0;
}

static __always_inline bool is_slow(const struct guard *guard, __u64 waited_ns)
{
    return guard->terms.breaker.slow_rate && waited_ns >= guard->terms.slow_ns;
}

__weak __noinline int guard_learn(struct guard *guard, __u64 waited_ns, __u32 was_reprieved,
                                  __u64 now)
{
    if (guard)
        adaptive_take_reply(&guard->adaptive, waited_ns, was_reprieved, now);
    return 0;
}

/* Not a command with a deadline of its own, or one that asked to wait. */
static __always_inline bool is_usual_call(const struct clocks *clocks)
{
    return !clocks->extra_ns[0] &&
           (!clocks->terms.command_set ||
            clocks->limit_at_start[DEADLINE_RESPONSE] == clocks->terms.limit_ns[DEADLINE_RESPONSE]);
}

static __always_inline void recount(struct clocks *clocks, struct usage *usage, struct guard *guard,
                                    __u64 ticket)
{
    /* Again, in case a request has left meanwhile. */
    for (int round = 0; round < 2; round++) {
        const __u64 next = ticket_with(ticket, usage->is_over ? 0 : exchange_calls(clocks));

        if (next == LOAD(usage->ticket))
            break;
        guard_set_ticket(guard, usage, next, 0);
    }
}

__noinline int guards_recount(struct clocks *clocks, struct usage *usage)
{
    const __u64 ticket = usage ? LOAD(usage->ticket) : 0;
    struct guard *guard = ticket ? guard_of(ticket) : NULL;

    if (guard && clocks)
        recount(clocks, usage, guard, ticket);
    return 0;
}

__noinline int guards_take_replies(struct clocks *clocks, struct usage *usage,
                                   const struct replies *replies, __u64 waited_ns, __u64 now)
{
    const __u64 ticket = usage ? LOAD(usage->ticket) : 0;
    struct guard *guard = usage ? guard_of(ticket) : NULL;

    if (!guard || !clocks || !replies)
        return 0;

    const struct call_counts counts = {
        .calls = replies->finished,
        .failures = guard->terms.breaker.counts_server_errors ? replies->errors : 0,
        .slow = !clocks->extra_ns[0] && is_slow(guard, waited_ns) ? replies->begun : 0,
    };

    if (!guard->has_had_reply && replies->finished)
        guard->has_had_reply = true;
    if (guard->terms.breaker.window_ns && !usage->has_failed && (counts.calls || counts.slow) &&
        (usage->probing_since ||
         !breaker_count_calmly(&guard->breaker, &guard->terms.breaker, &counts, now)))
        guard_count(guard, usage, &counts, now);
    if (guard->terms.least_response_ns && waited_ns && replies->begun && !usage->has_failed &&
        is_usual_call(clocks))
        guard_learn(guard, waited_ns, usage->is_reprieved, now);
    if (replies->finished)
        usage->has_failed = usage->is_reprieved = false;
    recount(clocks, usage, guard, ticket);
    return 0;
}

static __always_inline bool is_failure(const struct clocks *clocks, const struct usage *usage,
                                       const struct guard *guard, enum ending ending)
{
    if (ending == ENDING_CLOSED || ending == ENDING_ABANDONED || ending == ENDING_GIVEN_UP)
        return ending == ENDING_GIVEN_UP && usage->probing_since && !may_be_one_way(clocks, guard);
    /* Where only turns show, a goodbye that the peer closes on looks like an unanswered call. */
    if (ending == ENDING_PEER_CLOSED && dialogue_goes_by_turns(&clocks->dialogue))
        return !usage->was_answered && !may_be_one_way(clocks, guard);
    return true;
}

__noinline int guards_take_end(struct clocks *clocks, struct usage *usage, __u32 ending,
                               __u32 calls, __u64 waited_ns)
{
    struct guard *guard = usage ? guard_of(LOAD(usage->ticket)) : NULL;

    if (!guard || !clocks || usage->has_failed)
        return 0;

    const __u64 now = bpf_ktime_get_ns();
    const bool is_one_way = may_be_one_way(clocks, guard);
    struct call_counts counts = {.calls = calls ?: 1};

    if (is_failure(clocks, usage, guard, ending))
        counts.failures = counts.calls;
    /* What ends otherwise, as by `idle`, was not waiting for the peer. */
    if ((counts.failures || (ending == ENDING_GIVEN_UP && !is_one_way)) &&
        is_slow(guard, waited_ns) && !clocks->extra_ns[0])
        counts.slow = counts.calls;
    /* With no reply to count, a connection that was used is the call. */
    if (counts.failures || counts.slow || (is_one_way && clocks->dialogue.has_spoken))
        guard_count(guard, usage, &counts, now);
    if (guard->terms.least_response_ns && (ending == ENDING_CUT || ending == ENDING_OBSERVED) &&
        clocks->since[DEADLINE_RESPONSE])
        adaptive_take_cut(&guard->adaptive, now);
    usage->has_failed = ending == ENDING_OBSERVED;
    return 0;
}

__noinline int guards_set_deadline(struct clocks *clocks, __u64 limit_ns, struct step *step)
{
    if (!clocks)
        return false;

    /* Read before the mode: new terms make that pending before they replace this. */
    const __u64 current = LOAD(clocks->terms.limit_ns[DEADLINE_RESPONSE]);

    if (LOAD(clocks->terms.mode) == MODE_PENDING || !LOAD(clocks->is_adaptive) ||
        !__sync_bool_compare_and_swap(&clocks->terms.limit_ns[DEADLINE_RESPONSE], current,
                                      limit_ns))
        return false;
    if (step)
        step->started |= 1U << DEADLINE_RESPONSE;
    if (!dialogue_has_calls(&clocks->dialogue)) {
        clocks->limit_at_start[DEADLINE_RESPONSE] = limit_ns;
        return true;
    }
    for (int index = 0; index < MAX_CALLS; index++)
        clocks->dialogue.calls[index].limit_ns =
            command_limit(&clocks->terms, clocks->dialogue.calls[index].command);
    calls_time_oldest(clocks, step);
    return true;
}

__noinline int guards_reprieve(struct clocks *clocks, struct usage *usage)
{
    struct guard *guard = usage ? guard_of(LOAD(usage->ticket)) : NULL;

    if (!guard || !clocks || !guard->terms.least_response_ns || !is_usual_call(clocks) ||
        clocks->limit_at_start[DEADLINE_RESPONSE] >= guard->terms.response_ns ||
        !adaptive_grant_reprieve(&guard->adaptive, bpf_ktime_get_ns()))
        return false;
    usage->is_reprieved = guards_set_deadline(clocks, guard->terms.response_ns, NULL);
    return usage->is_reprieved;
}
