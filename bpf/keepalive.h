/* Asking for keepalive to be set. Only an iterator can do that to an open socket. */
#pragma once

#include "timer.h"

/* Applications set their own just after connecting, and should find the socket untouched. */
#define KEEPALIVE_DELAY_NS (50 * NS_PER_MS)

static __always_inline __u16 keepalive_wanted(const struct record *record)
{
    return record->clocks.terms.mode == MODE_ENFORCE ? record->keepalive_s : 0;
}

/* When the socket's keepalive may be brought into line with its terms, or NEVER if it is. */
static __always_inline __u64 keepalive_due(const struct record *record)
{
    /* It is never turned off: the application may have come to rely on it, or have set it too. */
    if (!keepalive_wanted(record) || keepalive_wanted(record) == record->keepalive_seen_s)
        return NEVER;
    return record->clocks.since[DEADLINE_MAX_AGE] + KEEPALIVE_DELAY_NS;
}

static __always_inline void keepalive_schedule(struct record *record)
{
    timer_arm(record, keepalive_due(record));
}

static __noinline void keepalive_ask(struct record *record, __u64 now)
{
    const __u64 due = keepalive_due(record);
    bool sent_fin;

    if (now < due) {
        timer_arm(record, due);
        return;
    }
    if (socket_phase(record->socket_address, &sent_fin) == PHASE_CLOSED)
        return;

    struct route *route = bpf_map_lookup_elem(&routes, &record->netns_cookie);

    /* One pass of the iterator serves the whole namespace. */
    if (!route) {
        report_need(record, NOTICE_NEEDS_TERMS, NULL);
    } else if (now > route->keepalive_asked_at + NS_PER_MS) {
        route->keepalive_asked_at = now;
        report_need(record, NOTICE_NEEDS_KEEPALIVE, NULL);
    }
    timer_arm(record, now + 4 * KEEPALIVE_DELAY_NS);
}
