/* What becomes of each call. Compiled once, for all the hooks to call. */
#include "lookups.h"

#include "exchange.h"
#include "guards.h"
#include "measure.h"

/* A TLS alert, with the largest usual overhead. */
#define LONGEST_ALERT 31

static __always_inline void take_replies(RECORD_PARTS, const struct replies *replies, __u64 at)
{
    const __u64 waited = replies->since && at > replies->since ? at - replies->since : 0;

    if (has_ticket(usage))
        guards_take_replies(clocks, usage, replies, waited, at);
    /* A command that asked to wait says nothing of the peer's speed. */
    if (measures_are_on())
        measure_replies(head, usage, replies, clocks->extra_ns[0] ? 0 : waited);
    usage->was_answered = true;
    usage->answered_at = at;
}

__noinline int outcomes_settle_doubt(RECORD_PARTS, __u64 at)
{
    if (!clocks || !usage)
        return 0;

    const struct replies reply = {.since = LOAD(usage->doubted_since), .begun = 1, .finished = 1};

    if (reply.since && __sync_bool_compare_and_swap(&usage->doubted_since, reply.since, 0))
        take_replies(head, clocks, usage, &reply, at ?: usage->answered_at);
    return 0;
}

static __always_inline void settle_doubt(RECORD_PARTS, __u64 at)
{
    if (usage->doubted_since)
        outcomes_settle_doubt(head, clocks, usage, at);
}

static __always_inline bool is_goodbye(const struct dialogue *dialogue, __u32 length)
{
    if (dialogue->protocol == PROTOCOL_TLS)
        return length <= LONGEST_ALERT || tls_is_goodbye(dialogue, length);
    if (dialogue->protocol == PROTOCOL_MYSQL || dialogue->protocol == PROTOCOL_POSTGRES)
        return length <= SQL_GOODBYE_SIZE;
    return dialogue->protocol == PROTOCOL_HTTP2;
}

__noinline int outcomes_on_late_send(RECORD_PARTS, __u32 length)
{
    if (!clocks || !usage)
        return 0;
    if (usage->was_left_idle && !is_goodbye(&clocks->dialogue, length))
        measure_occurrence(head, SEEN_STALE_REUSES, usage->peer_idle_ns);
    usage->was_left_idle = false;
    return 0;
}

__weak __noinline int outcomes_on_peers_close(RECORD_PARTS, __u32 unanswered, __u64 now)
{
    if (!clocks || !usage)
        return 0;

    const __u64 used_at = usage->answered_at ?: clocks->since[DEADLINE_MAX_AGE];

    settle_doubt(head, clocks, usage, 0);
    usage->peer_idle_ns = now > used_at ? now - used_at : 1;
    usage->was_left_idle = !unanswered;
    if (unanswered && measures_are_on())
        measure_occurrence(head, SEEN_DROPPED, 0);
    if (has_ticket(usage))
        guards_take_end(clocks, usage, unanswered ? ENDING_PEER_CLOSED : ENDING_CLOSED, unanswered,
                        0);
    usage->is_over = true;
    return 0;
}

__noinline int outcomes_on_receive(RECORD_PARTS, struct passage *passage)
{
    if (!head || !clocks || !usage || !passage || usage->is_over)
        return 0;

    const struct replies *replies = &passage->step.replies;
    const struct segment *segment = &passage->segment;

    const __u64 now = step_now(&passage->step);
    const bool has_replies = replies->begun || replies->finished;
    const bool is_answer = has_replies && !exchange_is_opening(&clocks->dialogue);
    const bool is_doubtful = exchange_is_in_doubt(&clocks->dialogue, segment->length);
    const bool counts = is_answer && !is_doubtful;

    if (is_answer)
        settle_doubt(head, clocks, usage, 0);
    if (counts) {
        take_replies(head, clocks, usage, replies, now);
    } else if (is_answer || segment->meaning == MEANS_NO_REPLY) {
        usage->answered_at = now;
        STORE(usage->doubted_since, is_answer ? replies->since : 0);
    } else if (has_replies) {
        /* The opening may have had a timeout of its own. */
        STORE(usage->own_timeout_ns, 0);
    } else if (replies->missing && tls_has_left(&clocks->dialogue)) {
        return outcomes_on_end(head, clocks, usage, ENDING_GIVEN_UP,
                               replies->since ? now - replies->since : 0);
    } else if (segment->meaning == MEANS_TURN && segment->length > LONGEST_ALERT && !is_doubtful) {
        settle_doubt(head, clocks, usage, now);
    }
    if (may_guard && usage->probing_since && segment->length &&
        (segment->meaning == MEANS_TURN || segment->meaning == MEANS_FRAMED))
        guards_watch_probe(clocks, usage, true, now);
    if (segment->fin || replies->missing)
        outcomes_on_peers_close(head, clocks, usage, replies->missing, now);
    if (has_ticket(usage) && (!counts || segment->fin))
        guards_recount(clocks, usage);
    return 0;
}

__noinline int outcomes_on_end(RECORD_PARTS, __u32 ending, __u64 waited_ns)
{
    if (!clocks || !usage)
        return 0;

    /* Until a socket has terms, only its guard knows that what it sent was a call. */
    const __u32 calls = LOAD(clocks->terms.mode) == MODE_PENDING && usage->ticket & TICKET_CALLS
                            ? usage->ticket & TICKET_CALLS
                            : exchange_unanswered(clocks);

    if ((ending == ENDING_RESET && !calls) ||
        ((ending == ENDING_RESET || ending == ENDING_GIVEN_UP) && waited_ns < LONGEST_PARTING_NS &&
         tls_may_have_quit(&clocks->dialogue)))
        ending = ENDING_CLOSED;
    STORE(usage->doubted_since, 0);
    if (!usage->is_over && measures_are_on() && ending != ENDING_CLOSED &&
        ending != ENDING_OBSERVED)
        measure_end(head, usage, ending, clocks->extra_ns[0] ? 0 : waited_ns);
    if (!usage->is_over && has_ticket(usage))
        guards_take_end(clocks, usage, ending, calls, waited_ns);
    if (ending == ENDING_OBSERVED)
        return 0;
    usage->is_over = true;
    if (has_ticket(usage))
        guards_leave(usage);
    return 0;
}
