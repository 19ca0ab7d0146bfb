/* The clocks that follow from the queue of unanswered requests. */
#pragma once

#include "framing/calls.h"

/* Moves a clock's start forward, and never back: a verdict or an upload may have renewed it. */
CLOCKS_INLINE void clock_advance(struct clocks *clocks, enum deadline_kind kind, __u64 since,
                                 struct step *step)
{
    const __u64 current = LOAD(clocks->since[kind]);

    if (step ? since <= current : !current || since <= current)
        return;
    if (kind == DEADLINE_TOTAL)
        clocks->limit_at_start[kind] = clocks->terms.limit_ns[kind];
    STORE(clocks->since[kind], since);
    if (step)
        step->started |= 1U << kind;
}

/*
 * Sets `response` and `total` for the oldest request. Both sides may do so at once, and one may be
 * out of date, so a verdict does it again first: without a step, it starts no clock.
 */
FRAMING_GLOBAL int calls_time_oldest(struct clocks *clocks, struct step *step)
{
    if (!clocks || !calls_pending(&clocks->dialogue))
        return 0;

    struct dialogue *dialogue = &clocks->dialogue;
    const struct call *call = calls_oldest(dialogue);
    const __u64 usual = clocks->terms.limit_ns[DEADLINE_RESPONSE];
    const __u64 limit = call->limit_ns ?: command_limit(&clocks->terms, call->command);
    const __u64 extra = call->extra_ms == WAIT_FOR_EVER ? UNLIMITED : call->extra_ms * NS_PER_MS;
    const __u64 turn = call->marks & MARK_WAITS_TURN ? dialogue->answered_at : 0;

    if (limit + extra < clocks->limit_at_start[DEADLINE_RESPONSE] + clocks->extra_ns[0] && step)
        step->started |= 1U << DEADLINE_RESPONSE | 1U << DEADLINE_TOTAL;
    clocks->limit_at_start[DEADLINE_RESPONSE] = limit;
    clocks->extra_ns[0] = extra;
    clocks->extra_ns[1] = extra + (limit > usual && clocks->terms.command_set ? limit - usual : 0);
    clocks->awaited_end = call->end;
    if (calls_await_reply(dialogue))
        clock_advance(clocks, DEADLINE_RESPONSE,
                      later_of(call->sent_at, later_of(turn, dialogue->renewed_at)), step);
    if (dialogue->is_endless)
        STORE(clocks->since[DEADLINE_TOTAL], 0);
    else
        clock_advance(clocks, DEADLINE_TOTAL, later_of(call->began_at, turn), step);
    return 0;
}

/* As clocks_carry_limits(), and after it, for the requests in the queue. */
FRAMING_GLOBAL int calls_carry_limits(struct clocks *clocks, __u32 mode,
                                      const struct clock_terms *next)
{
    if (!clocks || !next || !dialogue_has_calls(&clocks->dialogue))
        return 0;
    for (int index = 0; index < MAX_CALLS; index++) {
        struct call *call = &clocks->dialogue.calls[index];
        const __u64 stored = call->limit_ns;
        const bool had_limit = mode == MODE_PENDING || clock_has_limit(clocks, DEADLINE_RESPONSE);

        __sync_val_compare_and_swap(&call->limit_ns, stored,
                                    limit_carried(had_limit ? stored : 0,
                                                  clocks->dialogue.was_observing,
                                                  command_limit(next, call->command), next->mode));
    }
    return 0;
}
