/* What a socket's timer does when it fires. */
#pragma once

#include "guards.h"
#include "keepalive.h"
#include "late_streams.h"
#include "statements.h"

#define ASK_AGAIN_NS (200 * NS_PER_MS)

/* No socket has cookie 0, so sock_diag will find nothing to abort. */
static __always_inline void withdraw_abort(const struct record *record, __u64 cookie)
{
    __sync_val_compare_and_swap(abort_request_cookie(&abort_requests[record->slot % ABORT_BATCH]),
                                cookie, 0);
}

static __always_inline void record_forget(struct record *record, __u64 cookie)
{
    const __u64 netns_cookie = record->netns_cookie;
    const bool is_counted =
        __sync_lock_test_and_set(&record->membership, ROUTE_LEFT) == ROUTE_JOINED;

    if (clocks_are_fenced(&record->clocks))
        withdraw_abort(record, cookie);
    if (has_ticket(&record->usage))
        guards_leave(&record->usage);
    if (record->cancelled)
        bpf_map_delete_elem(&cancels, &cookie);
    bpf_map_delete_elem(&records, &cookie);
    if (!is_counted)
        return;

    struct route *route = bpf_map_lookup_elem(&routes, &netns_cookie);

    if (route)
        __sync_fetch_and_add(&route->sockets, -1);
}

/* `ending` says whether the deadline has cut the connection. Only a peer's silence is a failure. */
static __always_inline void expiry_count(struct record *record, const struct wait *wait,
                                         enum ending ending, __u64 now)
{
    if (!outcomes_matter(record) || (wait->kind >= DEADLINE_TRANSACTION && ending != ENDING_CUT))
        return;
    if (wait->kind >= DEADLINE_TRANSACTION)
        ending = ENDING_CLOSED;
    else if (wait->kind == DEADLINE_CONNECT && ending == ENDING_CUT)
        ending = ENDING_NO_CONNECTION;
    outcomes_on_end(PARTS_OF(record), ending, now - wait->since);
}

static __always_inline void expiry_check_clocks(struct record *record, __u64 cookie, __u64 now)
{
    struct clocks *clocks = &record->clocks;
    struct wait wait = {};

    timer_earliest_wait(clocks, &wait);
    if (now >= verdict_wake_time(clocks, &wait)) {
        const enum evidence evidence = weigh_wait(record, cookie, &wait);

        if (evidence != EVIDENCE_CONFIRMS) {
            verdict_dismiss(clocks, wait, evidence, now);
        } else if (may_guard && wait.kind == DEADLINE_RESPONSE && clocks->is_adaptive &&
                   guards_reprieve(clocks, &record->usage)) {
            /* It has more time now. */
        } else if (clocks->terms.mode == MODE_ENFORCE) {
            struct expiry expiry = {.due_ns = wait.due, .cookie = cookie};
            const bool is_told = !bpf_ringbuf_output(&expiries, &expiry, sizeof(expiry),
                                                     LOAD(aborter_is_busy) ? BPF_RB_NO_WAKEUP : 0);

            expiring_core = bpf_get_smp_processor_id();
            timer_arm(record, verdict_retry_time(wait.due, now, is_told));
            return;
        } else if (now >= wait.due && verdict_observe(clocks, &wait)) {
            report_event(record, &wait, NULL, ACTION_OBSERVED);
            expiry_count(record, &wait, ENDING_OBSERVED, now);
        }
    }
    timer_arm_for_clocks(record);
}

static int expiry_fire(void *map, __u64 *cookie, struct record *record)
{
    const __u64 now = bpf_ktime_get_ns();

    /* An atomic exchange, so that a packet either sees it or is seen by the reads that follow. */
    __sync_lock_test_and_set(&record->armed, NEVER);

    /* The release hook has missed it, having run just before the socket was adopted. */
    if (!socket_is_held(record->socket_address, *cookie)) {
        record_forget(record, *cookie);
        return 0;
    }
    if (clocks_are_fenced(&record->clocks)) {
        const enum fence_move move = verdict_age_fence(&record->clocks, &record->fence_until, now);

        if (move == FENCE_VOID_ABORT)
            withdraw_abort(record, *cookie);
        if (move != FENCE_LIFT) {
            timer_arm(record, record->fence_until);
            return 0;
        }
    }
    if (record->clocks.terms.mode == MODE_PENDING) {
        report_need(record, NOTICE_NEEDS_TERMS, NULL);
        timer_arm(record, now + ASK_AGAIN_NS);
        return 0;
    }
    keepalive_ask(record, now);
    review_clocks(&record->clocks);
    late_streams_report(record, now);
    cancel_ask(record, now);
    expiry_check_clocks(record, *cookie, now);
    return 0;
}
