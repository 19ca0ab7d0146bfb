/*
 * The clocks of one connection, and the ways to change them. Plain C, which the unit tests also
 * compile for the host. The includer defines clock_read().
 *
 * Packets only stamp times, and may race each other. Nothing here is trusted alone: verdict.h
 * checks an expired clock against the socket itself.
 */
#pragma once

#include "abort.h"
#include "framing/dialogue.h"

#define NEVER (~0ULL)

/* Set in a start time once an observing rule has reported that wait. */
#define SINCE_REPORTED 1ULL

/* How long a decided abort stays valid, and then how long the fence outlasts it. */
#define FENCE_LEASE_NS (250 * NS_PER_MS)

/* How long a connection that is marked for an abort may send nothing. */
#define DOOM_LEASE_NS (2 * FENCE_LEASE_NS)

/* The gate is the word on which a packet and a deadline race. See verdict.h. */
#define GATE_FENCED 1U
#define GATE_VOID 2U
#define GATE_PACKET 4U

/* Every clock runs whatever the terms are, so terms can come late, and can change. */
struct clocks {
    __u64 since[DEADLINE_KINDS];          /* 0: stopped */
    __u64 limit_at_start[CALL_DEADLINES]; /* what a call keeps when the terms change under it */
    __u64 extra_ns[2];                    /* what this request adds to `response` and `total` */
    __u64 doomed_at;                      /* when it was marked for an abort without a wait, or 0 */
    __u64 overrun_at;                     /* when a reply was last seen to outlast `total` */
    __u64 stalled_at; /* when the peer's window first held this request back, or 0 */
    __u64 drain_ns;   /* extra time for the peer to read what it has acknowledged */
    __u32 gate;
    __u32 request_start;  /* sequence numbers of the request's first byte, */
    __u32 stalled_seq;    /* of the first that was held back, */
    __u32 request_end;    /* of its end so far, */
    __u32 reply_start;    /* and of the byte that would begin its reply */
    __u32 awaited_end;    /* with framing: the end of the request that is being timed */
    __u16 window;         /* the peer's latest, unscaled */
    __u8 probes;          /* window probes since the peer was last heard */
    __u8 request_is_open; /* something was sent, and nothing has come since */
    __u8 is_request;      /* an answer is owed, whether or not the rule names the port */
    __u8 is_withheld;     /* curfew itself is keeping the next bytes back */
    __u8 is_adaptive;     /* a guard sets `response` in the terms */
    __u8 doom;            /* enum deadline_kind: why it is doomed */
    struct clock_terms terms;
    struct dialogue dialogue;
};

/* The socket's sequence numbers, as a packet hook finds them. */
struct edges {
    __u32 snd_una, snd_nxt, write_seq, rcv_nxt;
    bool window_closed;
};

/* What a segment's payload is, where only turns can be told: in TLS and in unknown protocols. */
enum meaning {
    MEANS_TURN, /* sent, a request; received, its reply */
    MEANS_PART, /* a request that has more to come */
    MEANS_MORE, /* progress in a wait that is under way, and nothing otherwise */
    MEANS_NOTHING,
    MEANS_WITHDRAWAL, /* the caller may have given up on its request */
    MEANS_NO_REPLY,   /* what passed for the reply a moment ago was not */
    MEANS_FRAMED,     /* the dialogue sets the clocks itself */
};

struct segment {
    __u32 seq, ack, length;
    __u16 window;
    __u8 meaning; /* enum meaning */
    bool syn, fin, rst;
};

struct wait {
    __u64 since;
    __u64 limit;
    __u64 due; /* NEVER when it cannot expire */
    enum deadline_kind kind;
};

/* What one packet that arrived did to the calls. */
struct replies {
    __u64 since; /* when the first that began was first waited for, or 0 */
    __u16 begun, finished;
    __u16 errors;  /* HTTP 5xx, among those that finished */
    __u16 missing; /* calls that the peer has closed the connection on */
};

/* What one packet did to the clocks, for the caller to act on. */
struct step {
    __u64 now;        /* read at most once: it is the dearest part of the hot path */
    __u32 started;    /* a bit for each kind whose deadline may have come closer */
    bool is_late;     /* the packet itself missed a deadline, and must not be delivered */
    struct wait slow; /* a wait that it ended and that is to be reported; `since` is 0 for none */
    struct replies replies;
};

static inline __u64 clock_read(void);

/* For a value that is known to be below `bound`, a power of two. It shows the verifier as much. */
CLOCKS_INLINE __u64 known_below(__u64 value, __u64 bound)
{
    __asm__ volatile("" : "+r"(value));
    return value % bound;
}

/* The same for any bound. */
CLOCKS_INLINE __u64 index_below(__u64 value, __u64 bound)
{
    __asm__ volatile("" : "+r"(value));
    return value < bound ? value : 0;
}

CLOCKS_INLINE bool seq_after(__u32 later, __u32 earlier)
{
    return (__s32)(later - earlier) > 0;
}

/* Rounds up, so that making room for SINCE_REPORTED never brings a deadline forward. */
CLOCKS_INLINE __u64 since_from(__u64 time)
{
    return (time + 1) & ~SINCE_REPORTED;
}

CLOCKS_INLINE __u64 step_now(struct step *step)
{
    if (!step->now)
        step->now = since_from(clock_read());
    return step->now;
}

CLOCKS_INLINE bool clocks_expect_reply(const struct clocks *clocks)
{
    return clocks->terms.peer_answers | clocks->is_request;
}

CLOCKS_INLINE __u64 later_of(__u64 time, __u64 other)
{
    return time > other ? time : other;
}

CLOCKS_INLINE bool clock_has_limit(const struct clocks *clocks, enum deadline_kind kind)
{
    return LOAD(clocks->terms.limit_ns[kind]) ||
           (kind == DEADLINE_RESPONSE && clocks->terms.longest_command_ns);
}

CLOCKS_INLINE __u64 clock_base_limit(const struct clocks *clocks, enum deadline_kind kind)
{
    if (!clock_has_limit(clocks, kind) ||
        ((kind == DEADLINE_RESPONSE || kind == DEADLINE_TOTAL) && !clocks_expect_reply(clocks)))
        return 0;
    return kind < CALL_DEADLINES && clocks->limit_at_start[kind]
               ? clocks->limit_at_start[kind]
               : LOAD(clocks->terms.limit_ns[kind]);
}

CLOCKS_INLINE __u64 clock_limit(const struct clocks *clocks, enum deadline_kind kind)
{
    const __u64 limit = clock_base_limit(clocks, kind);

    return limit && (kind == DEADLINE_RESPONSE || kind == DEADLINE_TOTAL)
               ? limit + clocks->extra_ns[kind == DEADLINE_TOTAL]
               : limit;
}

/*
 * What a call in flight keeps when new terms offer it another limit: the first that applied to it.
 * One that was only observed is not enforced, unless it is the longer.
 */
CLOCKS_INLINE __u64 limit_carried(__u64 kept, bool was_observed, __u64 offered, enum mode next_mode)
{
    return !kept || (was_observed && next_mode == MODE_ENFORCE && offered > kept) ? offered : kept;
}

CLOCKS_INLINE void clocks_carry_limits(struct clocks *clocks, enum mode mode,
                                       const struct clock_terms *next)
{
    if (mode != MODE_PENDING)
        clocks->dialogue.was_observing = mode == MODE_OBSERVE;
    for (int kind = 0; kind < CALL_DEADLINES; kind++) {
        const __u64 stored = clocks->limit_at_start[kind];
        const __u64 kept = mode == MODE_PENDING ? stored : clock_base_limit(clocks, kind);

        __sync_val_compare_and_swap(
            &clocks->limit_at_start[kind], stored,
            limit_carried(kept, clocks->dialogue.was_observing, next->limit_ns[kind], next->mode));
    }
}

CLOCKS_INLINE void clock_note_slow(const struct clocks *clocks, enum deadline_kind kind,
                                   __u64 since, struct step *step)
{
    if (since & SINCE_REPORTED)
        step->slow = (struct wait){
            .since = since & ~SINCE_REPORTED, .limit = clock_limit(clocks, kind), .kind = kind};
}

CLOCKS_INLINE void clock_set(struct clocks *clocks, enum deadline_kind kind, __u64 since,
                             struct step *step)
{
    STORE(clocks->since[kind], since);
    step->started |= 1U << kind;
}

CLOCKS_INLINE void clock_start(struct clocks *clocks, enum deadline_kind kind, struct step *step)
{
    if (kind < CALL_DEADLINES)
        clocks->limit_at_start[kind] = clocks->terms.limit_ns[kind];
    clock_set(clocks, kind, step_now(step), step);
}

CLOCKS_INLINE void clock_stop(struct clocks *clocks, enum deadline_kind kind, struct step *step)
{
    const __u64 since = LOAD(clocks->since[kind]);

    if (since) {
        STORE(clocks->since[kind], 0);
        clock_note_slow(clocks, kind, since, step);
    }
}

/* Gives a running clock its whole time again. The deadline only moves later: no timer to set. */
CLOCKS_INLINE void clock_renew(struct clocks *clocks, enum deadline_kind kind, struct step *step)
{
    const __u64 since = LOAD(clocks->since[kind]);

    if (since && since < step_now(step)) {
        __sync_val_compare_and_swap(&clocks->since[kind], since, step->now);
        clock_note_slow(clocks, kind, since, step);
    }
}

/* The caller stops waiting for a reply, because it has come or because the caller gives up. */
CLOCKS_INLINE void clocks_end_response(struct clocks *clocks, struct step *step)
{
    const __u64 since = LOAD(clocks->since[DEADLINE_RESPONSE]) & ~SINCE_REPORTED;
    const __u64 slow = clocks->terms.slow_ns;

    clock_stop(clocks, DEADLINE_RESPONSE, step);
    if (slow && since && clocks_expect_reply(clocks) &&
        step_now(step) >= since + slow + clocks->extra_ns[0])
        step->slow = (struct wait){.since = since, .limit = slow, .kind = DEADLINE_RESPONSE};
}

/* Changes what the clocks go by, and stops those that went by something else. */
CLOCKS_INLINE void clocks_change_grip(struct clocks *clocks, enum grip grip)
{
    STORE(clocks->since[DEADLINE_RESPONSE], 0);
    STORE(clocks->since[DEADLINE_TOTAL], 0);
    STORE(clocks->since[DEADLINE_TRANSACTION], 0);
    STORE(clocks->dialogue.grip, grip);
    clocks->extra_ns[0] = clocks->extra_ns[1] = 0;
}

CLOCKS_INLINE void clocks_go_opaque(struct clocks *clocks)
{
    clocks_change_grip(clocks, GRIP_OPAQUE);
    clocks->dialogue.protocol = PROTOCOL_OPAQUE;
    clocks->is_request = clocks->request_is_open = false;
}

CLOCKS_INLINE void clocks_stop_all(struct clocks *clocks)
{
    for (int kind = 0; kind <= DEADLINE_IDLE; kind++)
        STORE(clocks->since[kind], 0);
    clocks->request_is_open = false;
}

CLOCKS_INLINE bool clocks_are_fenced(const struct clocks *clocks)
{
    return LOAD(clocks->gate) & GATE_FENCED;
}

/* Lets a packet through, unless a deadline has won. Call it after the packet's clock changes. */
CLOCKS_INLINE bool clocks_pass_gate(struct clocks *clocks)
{
    return !(add_in_order(&clocks->gate, GATE_PACKET) & GATE_FENCED);
}
