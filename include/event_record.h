/* The record that travels through the events ring buffer. It holds no payload. */
#pragma once

#include "connection.h"
#include "terms.h"

enum event_type {
    EVENT_TIMEOUT,
    EVENT_SLOW,
    EVENT_RETIRED,
    EVENT_REJECTED,
    EVENT_CUT,
    EVENT_SHORT_CIRCUITED,
    EVENT_BREAKER,
    EVENT_TYPES,
};

enum event_action {
    ACTION_ABORTED,
    ACTION_OBSERVED,
    ACTION_CANCELLED,
    ACTION_REFUSED,
    ACTION_REDIRECTED,
    ACTIONS,
};

struct event_record {
    __u64 time_ns; /* CLOCK_MONOTONIC */
    __u64 timeout_ns;
    __u64 elapsed_ns;
    struct traffic traffic;
    struct endpoint local;
    struct endpoint dialled;
    struct owner owner;
    struct rule_reference rule;
    __u8 type;     /* enum event_type */
    __u8 kind;     /* enum deadline_kind */
    __u8 action;   /* enum event_action */
    __u8 protocol; /* enum protocol */
    /* A guard's events have these in place of a socket's times, traffic and `local`. */
    __u64 count;   /* of refusals */
    __u32 service; /* as in a guard_reference */
    __u8 state;    /* enum breaker_state */
    __u8 cause;    /* enum breaker_cause */
};
_Static_assert(sizeof(struct event_record) == 176, "shared with BPF");

static inline enum event_type event_of_refusal(enum deadline_kind kind)
{
    return kind >= KIND_MAX_CONNECTIONS ? EVENT_REJECTED : EVENT_SHORT_CIRCUITED;
}

static inline int event_is_from_guard(const struct event_record *event)
{
    return event->kind >= KIND_BREAKER;
}

enum counter {
    COUNTER_EVENTS_LOST,
    COUNTER_UNTRACKED, /* a table was full, or the socket's namespace could not be reached */
    COUNTER_MPTCP,
    COUNTER_ABORTS_REFUSED,
    COUNTER_FRAMING_LOST,
    COUNTER_CANCELS_FAILED,
    COUNTER_UNMEASURED, /* the table of measures was full */
    COUNTER_UNGUARDED,  /* that of guards was */
    COUNTERS,
};
