/*
 * Deciding that a deadline has passed, and the fence that follows. Plain C, like clocks.h.
 *
 * A packet changes the clocks and then counts itself in the gate. A verdict reads the gate, then
 * the clocks, then sets GATE_FENCED by compare-and-swap. So either the verdict sees the packet and
 * fails, or the packet sees the fence and is dropped.
 */
#pragma once

#include "abort.h"
#include "clocks.h"

/* The least silence that max_age takes for the end of a reply: longer than a retransmission. */
#define QUIET_NS NS_PER_S

#define RETRY_MIN_NS (2 * NS_PER_MS)
#define TIMER_GRID_NS (1ULL << 17)
#define REMINDER_NS (200 * NS_PER_MS)
#define RETRY_MAX_NS (500 * NS_PER_MS)

enum tcp_phase {
    PHASE_CLOSED,
    PHASE_CONNECTING,
    PHASE_OPEN,        /* the peer may still send */
    PHASE_PEER_CLOSED, /* it may only acknowledge */
};

enum reader_state {
    READER_GONE,
    READER_AWAKE, /* its last receive call was on this socket, but it is not asleep there */
    READER_ASLEEP,
};

/* The socket as it is at the moment of a verdict. */
struct witness {
    __u32 snd_una, write_seq, rcv_nxt, copied_seq;
    enum tcp_phase phase;
    enum reader_state reader;
    bool sent_fin;
    bool is_full; /* its receive window has no room for a segment */
};

enum evidence {
    EVIDENCE_REFUTES, /* the wait is over */
    EVIDENCE_UNCLEAR, /* the application is not waiting on the peer just now */
    EVIDENCE_CONFIRMS,
};

enum fence_move {
    FENCE_HOLD,
    FENCE_VOID_ABORT,
    FENCE_LIFT,
};

/*
 * Up to a tenth is added, so that a pool that was filled at once is not emptied at once. The last
 * nanoseconds of the connection's start serve as the random number.
 */
CLOCKS_INLINE __u64 verdict_retirement(const struct clocks *clocks, __u64 since, __u64 limit)
{
    const __u64 idle_since = LOAD(clocks->since[DEADLINE_IDLE]);
    const __u8 share = since / 2;
    const __u64 quiet = later_of(QUIET_NS, later_of(clocks->terms.limit_ns[DEADLINE_TOTAL],
                                                    clocks->terms.limit_ns[DEADLINE_READ]));

    return idle_since ? later_of(since + limit + limit / 2560 * share, idle_since + quiet) : NEVER;
}

CLOCKS_INLINE struct wait verdict_wait(const struct clocks *clocks, enum deadline_kind kind)
{
    struct wait wait = {.due = NEVER, .kind = kind};

    if (!clock_has_limit(clocks, kind))
        return wait;
    wait.since = LOAD(clocks->since[kind]);
    wait.limit = clock_limit(clocks, kind);
    if (!wait.since || !wait.limit ||
        (wait.since & SINCE_REPORTED && clocks->terms.mode == MODE_OBSERVE))
        return wait;
    if (kind == DEADLINE_MAX_AGE)
        wait.due = verdict_retirement(clocks, wait.since, wait.limit);
    else if (kind == DEADLINE_RESPONSE)
        wait.due = wait.since + wait.limit + clocks->drain_ns;
    else if (kind != DEADLINE_TOTAL || clocks->request_is_open ||
             clocks->dialogue.grip == GRIP_FRAMED || clocks->overrun_at >= wait.since + wait.limit)
        wait.due = wait.since + wait.limit;
    return wait;
}

CLOCKS_INLINE struct wait verdict_earliest(const struct clocks *clocks)
{
    struct wait earliest = {.due = NEVER};
    const __u64 doomed_at = LOAD(clocks->doomed_at);
    __u64 marks = 0;

    if (doomed_at && clocks->terms.mode == MODE_ENFORCE)
        return (struct wait){.since = doomed_at, .due = doomed_at, .kind = clocks->doom};
#pragma GCC unroll 9
    for (int kind = 0; kind < DEADLINE_KINDS; kind++) {
        const struct wait wait = verdict_wait(clocks, kind);

        marks |= kind < CALL_DEADLINES ? wait.since : 0;
        if (wait.due < earliest.due)
            earliest = wait;
    }
    /* Enforcing would have ended the call at its first timeout, so report only that one. */
    if (marks & SINCE_REPORTED && clocks->terms.mode == MODE_OBSERVE)
        earliest.due = NEVER;
    return earliest;
}

/* For the kinds that depend on what the messages are, where turns are not gone by. */
CLOCKS_INLINE enum evidence verdict_weigh_dialogue(const struct dialogue *dialogue,
                                                   enum deadline_kind kind,
                                                   const struct witness *socket)
{
    const bool has_unread = socket->rcv_nxt != socket->copied_seq;
    const bool has_streams = dialogue->protocol == PROTOCOL_HTTP2;

    /* Bytes that TCP has taken and the reader has not seen could be anything. */
    if (socket->phase != PHASE_OPEN || dialogue->grip != GRIP_FRAMED ||
        seq_after(socket->rcv_nxt, dialogue->in.next) || dialogue_may_be_astray(dialogue))
        return EVIDENCE_REFUTES;
    switch (kind) {
    case DEADLINE_RESPONSE:
        if (!has_streams && !calls_await_reply(dialogue))
            return EVIDENCE_REFUTES;
        /* The reply may be stuck behind a full buffer, or behind a message that is not one. */
        return has_unread || (!has_streams && !reader_is_between(&dialogue->in))
                   ? EVIDENCE_UNCLEAR
                   : EVIDENCE_CONFIRMS;
    case DEADLINE_TOTAL:
        if (!has_streams && (!calls_pending(dialogue) || dialogue->is_endless))
            return EVIDENCE_REFUTES;
        return has_unread && socket->is_full ? EVIDENCE_UNCLEAR : EVIDENCE_CONFIRMS;
    case DEADLINE_TRANSACTION:
        return dialogue->transaction_since ? EVIDENCE_CONFIRMS : EVIDENCE_REFUTES;
    default:
        if (!dialogue_is_at_rest(dialogue))
            return EVIDENCE_REFUTES;
        return has_unread || socket->write_seq != socket->snd_una ||
                       (kind == DEADLINE_MAX_AGE && dialogue->transaction_since)
                   ? EVIDENCE_UNCLEAR
                   : EVIDENCE_CONFIRMS;
    }
}

CLOCKS_INLINE enum evidence verdict_weigh(const struct clocks *clocks, enum deadline_kind kind,
                                          const struct witness *socket)
{
    const bool has_unread = socket->rcv_nxt != socket->copied_seq;
    const bool is_exchange = kind == DEADLINE_RESPONSE || kind == DEADLINE_TOTAL;

    if (kind >= DEADLINE_KINDS)
        return socket->phase >= PHASE_OPEN ? EVIDENCE_CONFIRMS : EVIDENCE_REFUTES;
    if (kind == DEADLINE_TOTAL && clocks->is_withheld && clocks->dialogue.protocol == PROTOCOL_HTTP)
        return EVIDENCE_UNCLEAR;
    if (kind == DEADLINE_TRANSACTION ||
        (!dialogue_goes_by_turns(&clocks->dialogue) &&
         (is_exchange ? !clocks->dialogue.is_stuck : kind >= DEADLINE_IDLE)))
        return verdict_weigh_dialogue(&clocks->dialogue, kind, socket);
    switch (kind) {
    case DEADLINE_CONNECT:
        return socket->phase == PHASE_CONNECTING ? EVIDENCE_CONFIRMS : EVIDENCE_REFUTES;
    case DEADLINE_RESPONSE:
        if (socket->phase != PHASE_OPEN || socket->rcv_nxt != clocks->reply_start ||
            socket->write_seq - socket->sent_fin != clocks->request_end)
            return EVIDENCE_REFUTES;
        /* A paused application's full buffer may be what keeps the reply out. */
        return has_unread ? EVIDENCE_UNCLEAR : EVIDENCE_CONFIRMS;
    case DEADLINE_TOTAL:
        if (socket->phase != PHASE_OPEN)
            return EVIDENCE_REFUTES;
        if (!clocks->request_is_open)
            return clocks->overrun_at > clocks->since[DEADLINE_TOTAL] ? EVIDENCE_CONFIRMS
                                                                      : EVIDENCE_UNCLEAR;
        return socket->rcv_nxt != clocks->reply_start ? EVIDENCE_REFUTES
               : has_unread                           ? EVIDENCE_UNCLEAR
                                                      : EVIDENCE_CONFIRMS;
    case DEADLINE_IDLE:
    case DEADLINE_MAX_AGE:
        if (socket->phase != PHASE_OPEN || clocks->request_is_open)
            return EVIDENCE_REFUTES;
        return has_unread || socket->write_seq != socket->snd_una ? EVIDENCE_UNCLEAR
                                                                  : EVIDENCE_CONFIRMS;
    case DEADLINE_READ:
        if (socket->phase != PHASE_OPEN || socket->reader == READER_GONE)
            return EVIDENCE_REFUTES;
        return has_unread || socket->reader == READER_AWAKE || clocks->is_withheld
                   ? EVIDENCE_UNCLEAR
                   : EVIDENCE_CONFIRMS;
    default:
        return socket->phase >= PHASE_OPEN && socket->write_seq != socket->snd_una
                   ? EVIDENCE_CONFIRMS
                   : EVIDENCE_REFUTES;
    }
}

/* Replaces a wait's start time, unless a packet has changed it meanwhile. */
CLOCKS_INLINE bool verdict_amend(struct clocks *clocks, const struct wait *wait, __u64 since)
{
#pragma GCC unroll 9
    for (int kind = 0; kind < DEADLINE_KINDS; kind++) {
        if (kind == (int)wait->kind)
            return __sync_bool_compare_and_swap(&clocks->since[kind], wait->since, since);
    }
    return false;
}

/* Stops or restarts a clock that expired without the socket bearing it out. */
CLOCKS_INLINE void verdict_dismiss(struct clocks *clocks, struct wait wait, enum evidence evidence,
                                   __u64 now)
{
    /* Not sooner than RETRY_MIN_NS, or a very short deadline would spin the timer. */
    const __u64 again = since_from(now + (wait.limit < RETRY_MIN_NS ? RETRY_MIN_NS : 0));

    if (wait.kind >= DEADLINE_KINDS)
        STORE(clocks->doomed_at, 0);
    /* A connection's age stands. What was in doubt is the quiet moment. */
    if (wait.kind == DEADLINE_MAX_AGE)
        wait = (struct wait){.since = LOAD(clocks->since[DEADLINE_IDLE]), .kind = DEADLINE_IDLE};
    if (wait.since)
        verdict_amend(clocks, &wait, evidence == EVIDENCE_UNCLEAR ? again : 0);
}

/* Marks an expired wait as reported. Returns false when a packet has ended it meanwhile. */
CLOCKS_INLINE bool verdict_observe(struct clocks *clocks, const struct wait *wait)
{
    /* No packet will show the end of a reply that is under way. */
    const bool is_over = wait->kind == DEADLINE_TOTAL && !clocks->request_is_open &&
                         dialogue_goes_by_turns(&clocks->dialogue);

    return verdict_amend(clocks, wait, is_over ? 0 : wait->since | SINCE_REPORTED);
}

/* `gate` is the value that was read before the clocks and the socket were. */
CLOCKS_INLINE bool verdict_raise_fence(struct clocks *clocks, __u32 gate)
{
    return !(gate & GATE_FENCED) &&
           __sync_bool_compare_and_swap(&clocks->gate, gate, gate | GATE_FENCED);
}

/*
 * If curfew freezes with the fence up, the abort is withdrawn first and the fence lifts a whole
 * lease later, so that a request that is already inside the kernel lands behind the fence.
 */
CLOCKS_INLINE enum fence_move verdict_age_fence(struct clocks *clocks, __u64 *until, __u64 now)
{
    if (now < *until)
        return FENCE_HOLD;
    if (!(__sync_fetch_and_or(&clocks->gate, GATE_VOID) & GATE_VOID)) {
        *until = now + FENCE_LEASE_NS;
        return FENCE_VOID_ABORT;
    }
    __sync_fetch_and_and(&clocks->gate, ~(GATE_FENCED | GATE_VOID));
    return FENCE_LIFT;
}

/* Rounds up. In a storm, one interrupt then serves many timers; one each would fill a core. */
CLOCKS_INLINE __u64 on_grid(__u64 time)
{
    return (time + TIMER_GRID_NS - 1) / TIMER_GRID_NS * TIMER_GRID_NS;
}

/* A short deadline gets a short lead, or every healthy call would set the abort thread spinning. */
CLOCKS_INLINE __u64 verdict_wake_time(const struct clocks *clocks, const struct wait *wait)
{
    if (wait->due == NEVER || clocks->terms.mode != MODE_ENFORCE || wait->kind >= CALL_DEADLINES)
        return wait->due;
    return wait->limit / 4 < ABORT_LEAD_NS ? wait->due - wait->limit / 4
                                           : on_grid(wait->due - ABORT_LEAD_NS);
}

/* When the timer must fire for what a step started. Call it after the gate, to see new terms. */
CLOCKS_INLINE __u64 verdict_wake_after(const struct clocks *clocks, __u32 started)
{
    __u64 earliest = NEVER;

    if (started & 1U << DEADLINE_IDLE)
        started |= 1U << DEADLINE_MAX_AGE;
#pragma GCC unroll 9
    for (int kind = 0; kind < DEADLINE_KINDS; kind++) {
        if (!(started & 1U << kind))
            continue;

        const struct wait wait = verdict_wait(clocks, kind);
        const __u64 wake = verdict_wake_time(clocks, &wait);

        earliest = wake < earliest ? wake : earliest;
    }
    if (started & 1U << DEADLINE_RESPONSE && clocks->terms.cancel_ns) {
        const __u64 wake = LOAD(clocks->since[DEADLINE_RESPONSE]) + clocks->terms.cancel_ns;

        earliest = wake < earliest ? wake : earliest;
    }
    return earliest;
}

/*
 * When to tell the abort thread again: soon if the word was lost, and otherwise late enough not to
 * bury a thread that is behind. Ever more rarely, in case it is frozen.
 */
CLOCKS_INLINE __u64 verdict_retry_time(__u64 due, __u64 now, bool was_told)
{
    const __u64 from = later_of(now, due), overdue = from - due;

    return from + later_of(was_told ? REMINDER_NS : RETRY_MIN_NS,
                           overdue < RETRY_MAX_NS ? overdue : RETRY_MAX_NS);
}
