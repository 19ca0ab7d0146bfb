/* The life of a tracked socket's record. */
#pragma once

#include "expiry.h"

/* Keeps the route to the socket's namespace open. Returns false when there is none. */
static __always_inline bool record_join_route(struct record *record)
{
    struct route *route = bpf_map_lookup_elem(&routes, &record->netns_cookie);

    if (route && __sync_bool_compare_and_swap(&record->membership, ROUTE_NOT_JOINED, ROUTE_JOINED))
        __sync_fetch_and_add(&route->sockets, 1);
    return route;
}

/* Returns a record with no terms, or NULL when the socket has one already or the table is full. */
static __always_inline struct record *record_create(__u64 cookie, __u64 socket_address)
{
    static const struct record blank = {.armed = NEVER};
    const long error = bpf_map_update_elem(&records, &cookie, &blank, BPF_NOEXIST);
    struct record *record = error ? NULL : bpf_map_lookup_elem(&records, &cookie);

    if (record && !bpf_timer_init(&record->timer, &records, CLOCK_MONOTONIC) &&
        !bpf_timer_set_callback(&record->timer, expiry_fire)) {
        record->clocks.since[DEADLINE_MAX_AGE] = since_from(bpf_ktime_get_ns());
        record->head.cookie = cookie;
        record->socket_address = socket_address;
        record->netns_cookie = SOCK_FIELD(socket_address, __sk_common.skc_net.net, net_cookie);
        return record;
    }
    if (record)
        bpf_map_delete_elem(&records, &cookie);
    if (error != -EEXIST)
        count(COUNTER_UNTRACKED);
    return NULL;
}

/* All but the mode. */
static __always_inline void record_copy_terms(struct record *record, const struct terms *terms)
{
    __builtin_memcpy(&record->clocks.terms, &terms->for_clocks,
                     __builtin_offsetof(struct clock_terms, mode));
    record->clocks.is_adaptive = terms->guard.is_adaptive;
    record->head.rule = terms->rule;
    record->keepalive_s = terms->keepalive_s;
}

static __always_inline void record_review(struct record *record)
{
    const __u64 address = record->socket_address;

    review_protocol(&record->clocks, TCP_FIELD(address, snd_nxt), TCP_FIELD(address, rcv_nxt),
                    !record->clocks.dialogue.has_spoken && !TCP_FIELD(address, data_segs_out) &&
                        !TCP_FIELD(address, data_segs_in));
    review_clocks(&record->clocks);
}

/*
 * Moves a socket to the guard that new terms name. One whose connect no guard has judged, for want
 * of a forecast, is judged now if it has yet to be used.
 */
static __noinline void record_change_guard(struct record *record, const struct terms *terms,
                                           bool was_pending)
{
    struct usage *usage = &record->usage;
    struct applicant applicant = {
        .guard = terms->guard,
        .owner = record->head.owner,
        .peer = record->head.dialled,
        .is_open = true,
        .has_been_used = !was_pending || !usage->awaits_guard ||
                         TCP_FIELD(record->socket_address, data_segs_out),
    };

    usage->awaits_guard = false;
    if (usage->is_diverted) {
        struct socket_id id;

        socket_identify(record->socket_address, &id);
        applicant.peer = id.remote;
    }

    const __u64 key = terms->guard.rule ? guard_key(&applicant.guard, &applicant.peer) : 0;

    if (key == (LOAD(usage->ticket) & ~TICKET_CALLS))
        return;
    guards_leave(usage);
    if (!key || usage->is_over)
        return;

    const int refusal = guards_admit(&applicant, usage);

    if (refusal)
        timer_doom(record, refusal);
    guards_recount(&record->clocks, usage);
    /* If the socket was closed meanwhile, its release hook has found no ticket to give back. */
    if (LOAD(record->membership) == ROUTE_LEFT || LOAD(usage->is_over))
        guards_leave(usage);
}

/* Its clocks have been running, so deadlines count from the true start. */
static __always_inline void record_take_terms(struct record *record, const struct terms *terms)
{
    const enum mode mode = record->clocks.terms.mode;

    /* The gate parts each step from the next, so no verdict rests on a mixture of old and new. */
    STORE(record->clocks.terms.mode, MODE_PENDING);
    clocks_pass_gate(&record->clocks);
    clocks_carry_limits(&record->clocks, mode, &terms->for_clocks);
    calls_carry_limits(&record->clocks, mode, &terms->for_clocks);
    record_copy_terms(record, terms);
    clocks_pass_gate(&record->clocks);
    record_review(record);
    STORE(record->clocks.terms.mode, terms->mode);
    record_join_route(record);
    if (may_guard && terms->mode != MODE_PENDING && (terms->guard.rule || record->usage.ticket))
        record_change_guard(record, terms, mode == MODE_PENDING);
    clocks_pass_gate(&record->clocks);
    timer_arm_for_clocks(record);
    keepalive_schedule(record);
    /* The timer finds out when a statement or a stream is due. */
    if (terms->cancel_ns || record->clocks.dialogue.protocol == PROTOCOL_HTTP2)
        timer_arm(record, bpf_ktime_get_ns());
    if (terms->mode == MODE_PENDING)
        timer_arm(record, bpf_ktime_get_ns() + ASK_AGAIN_NS);
}
