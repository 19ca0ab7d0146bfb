/* A guard's events. */
#pragma once

#include "endpoints.h"
#include "guards/breaker.h"
#include "maps.h"

/* However many refusals there are, each guard tells of each kind this often at most. */
#define REFUSALS_SUMMED_NS NS_PER_S

static __always_inline bool guard_observes(const struct guard *guard)
{
    return guard->terms.mode != MODE_ENFORCE;
}

static __always_inline bool guard_is_standby(const struct guard *guard)
{
    return endpoints_are_same(&guard->peer, &guard->terms.fallback);
}

/* `count` is 0 for a change of the breaker's state. */
__weak __noinline int guard_report(const struct guard *guard, __u32 kind, __u64 count_of_refusals,
                                   __u32 cause, __u32 state)
{
    struct event_record *event = guard ? bpf_ringbuf_reserve(&events, sizeof(*event), 0) : NULL;

    if (!event) {
        count(COUNTER_EVENTS_LOST);
        return 0;
    }
    event_clear(event);
    event->time_ns = bpf_ktime_get_ns();
    event->dialled = guard->peer;
    event->owner = guard->owner;
    event->rule = guard->terms.rule;
    event->type = count_of_refusals ? event_of_refusal(kind) : EVENT_BREAKER;
    event->kind = kind;
    event->action = guard_observes(guard)   ? ACTION_OBSERVED
                    : kind == KIND_FALLBACK ? ACTION_REDIRECTED
                                            : ACTION_REFUSED;
    event->count = count_of_refusals;
    event->service = guard->reference.service;
    event->state = state;
    event->cause = cause;
    bpf_ringbuf_submit(event, 0);
    return 0;
}

static __always_inline void guard_report_state(const struct guard *guard, enum breaker_state state,
                                               enum breaker_cause cause)
{
    guard_report(guard, KIND_BREAKER, 0, cause, state);
}

/* Tells of the refusals of one kind that no event has yet, unless one has just been sent. */
__weak __noinline int guard_report_refusals(struct guard *guard, __u32 kind, __u64 now)
{
    if (!guard)
        return 0;

    struct refusals *refusals = &guard->refusals[index_below(kind - KIND_BREAKER, REFUSAL_KINDS)];
    const __u64 reported = LOAD(refusals->reported), total = LOAD(refusals->total);

    if (total == reported || now < LOAD(refusals->reported_at) + REFUSALS_SUMMED_NS)
        return 0;
    STORE(refusals->reported_at, now);
    if (__sync_bool_compare_and_swap(&refusals->reported, reported, total))
        guard_report(guard, kind, total - reported, CAUSE_NONE, BREAKER_OPEN);
    return 0;
}

static __always_inline void guard_count_refusal(struct guard *guard, __u32 kind, __u64 now)
{
    __sync_fetch_and_add(&guard->refusals[index_below(kind - KIND_BREAKER, REFUSAL_KINDS)].total,
                         1);
    guard_report_refusals(guard, kind, now);
}
