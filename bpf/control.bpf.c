/* Programs that curfew's own threads run, to act on one socket at an exact moment. */
#include "record.h"
#include "replay.h"

#define COMMIT_ATTEMPTS 4

/* Not context arguments, for the reason given in adopt.bpf.c. */
struct terms_call terms_argument;
struct abort_batch abort_batch;

/* Settles a tracked socket's rule. Returns 1 when it was still tracked. */
SEC("syscall")
int apply_terms(void *unused)
{
    const struct terms_call *call = &terms_argument;
    const __u64 cookie = call->cookie;
    struct record *record = bpf_map_lookup_elem(&records, &cookie);

    if (!record)
        return 0;
    if (call->terms.mode == MODE_UNTRACKED)
        record_forget(record, cookie);
    else
        record_take_terms(record, &call->terms);
    return 1;
}

/* The timer counts on the abort, so it must be told when there is none yet. */
static __always_inline int look_again(struct record *record, const struct wait *wait, __u64 now,
                                      int result)
{
    const __u64 wake = verdict_wake_time(&record->clocks, wait);

    timer_arm(record, wake > now ? wake : verdict_retry_time(wait->due, now, false));
    return result;
}

/*
 * Decides a timeout: raises the fence and writes the abort request into a slot. Returns the
 * descriptor to send it through, -EAGAIN when a packet got in the way, or -ESRCH when the socket
 * is not to be aborted. Before the deadline it is a rehearsal: no fence, and a request that
 * matches no socket.
 */
static __always_inline int commit(__u64 cookie, __u32 slot)
{
    struct record *record = bpf_map_lookup_elem(&records, &cookie);
    struct socket_id id;

    if (!record)
        return -ESRCH;

    const __u32 gate = LOAD(record->clocks.gate);
    struct wait wait = {};

    review_clocks(&record->clocks);
    timer_earliest_wait(&record->clocks, &wait);

    const __u64 now = bpf_ktime_get_ns();

    if (gate & GATE_FENCED)
        return -ESRCH;
    if (record->clocks.terms.mode != MODE_ENFORCE || wait.due == NEVER ||
        weigh_wait(record, cookie, &wait) != EVIDENCE_CONFIRMS)
        return look_again(record, &wait, now, -ESRCH);

    const struct route *route = bpf_map_lookup_elem(&routes, &record->netns_cookie);

    if (!route) {
        report_need(record, NOTICE_NEEDS_TERMS, NULL);
        return look_again(record, &wait, now, -ESRCH);
    }
    socket_identify(record->socket_address, &id);
    id.cookie = now < wait.due ? 0 : cookie;
    abort_request_fill(&abort_requests[slot], &id, slot);
    report_describe(&abort_events[slot], record, &id, &wait, now);
    if (now < wait.due)
        return look_again(record, &wait, now, route->fd);
    record->slot = slot;
    record->fence_until = now + FENCE_LEASE_NS;
    if (!verdict_raise_fence(&record->clocks, gate))
        return look_again(record, &wait, now, -EAGAIN);
    STORE(record->timeout, wait.kind < CALL_DEADLINES ? TIMEOUT_DECIDED : TIMEOUT_NONE);
    if (wait.kind < CALL_DEADLINES)
        replay_expect(record, now);
    expiry_count(record, &wait, ENDING_CUT, now);
    record->connect_timed_out = wait.kind == DEADLINE_CONNECT;
    timer_arm(record, record->fence_until);
    return route->fd;
}

/* On the stack, the verifier would walk the loop once for each of their values. */
static __u32 committed, attempts;

static long commit_next(__u32 round, void *unused)
{
    const __u32 slot = known_below(abort_batch.filled, ABORT_BATCH);
    const int route = commit(abort_batch.cookies[known_below(committed, ABORT_BATCH)], slot);

    if (route == -EAGAIN && ++attempts < COMMIT_ATTEMPTS)
        return 0;
    abort_batch.routes[slot] = route;
    abort_batch.filled += route >= 0;
    attempts = 0;
    return ++committed < abort_batch.count ? 0 : 1;
}

/* One call for a whole batch, since the call costs half as much as a decision. */
SEC("syscall")
int commit_aborts(void *unused)
{
    abort_batch.filled = committed = attempts = 0;
    bpf_loop(abort_batch.count * COMMIT_ATTEMPTS, commit_next, NULL, 0);
    return abort_batch.filled;
}

static __always_inline void confirm_timeout(struct abort_request *request)
{
    const __u64 cookie = *abort_request_cookie(request);
    struct record *record = bpf_map_lookup_elem(&records, &cookie);

    if (record && record->timeout == TIMEOUT_DECIDED)
        STORE(record->timeout, TIMEOUT_CARRIED_OUT);
}

static long report_slot(__u32 slot, const __u64 *slots)
{
    const __u64 from_here = *slots >> slot;

    if (from_here & 1)
        confirm_timeout(&abort_requests[known_below(slot, ABORT_BATCH)]);
    if (from_here & 1 && bpf_ringbuf_output(&events, &abort_events[known_below(slot, ABORT_BATCH)],
                                            sizeof(struct event_record), 0))
        count(COUNTER_EVENTS_LOST);
    return from_here <= 1 ? 1 : 0;
}

/* Publishes the events of a batch. The argument has a bit for each slot. */
SEC("syscall")
int report_aborts(const __u64 *argument)
{
    __u64 slots = *argument;

    bpf_loop(ABORT_BATCH, report_slot, &slots, 0);
    return 0;
}
