/* Messages to user space about one tracked socket. */
#pragma once

#include "socket.h"

static __always_inline void report_describe(struct event_record *event, const struct record *record,
                                            const struct socket_id *id, const struct wait *wait,
                                            __u64 now)
{
    event_clear(event);
    event->time_ns = now;
    event->timeout_ns = wait->limit;
    event->elapsed_ns = now - wait->since;
    event->local = id->local;
    event->dialled = record->head.dialled;
    event->owner = record->head.owner;
    event->rule = record->head.rule;
    event->type = wait->kind == KIND_REPLAY                                       ? EVENT_REJECTED
                  : wait->kind == DEADLINE_IDLE || wait->kind == DEADLINE_MAX_AGE ? EVENT_RETIRED
                                                                                  : EVENT_TIMEOUT;
    event->kind = wait->kind;
    event->action = wait->kind == KIND_REPLAY ? ACTION_REFUSED : ACTION_ABORTED;
    event->protocol = record->clocks.dialogue.protocol;
    socket_traffic(record->socket_address, &event->traffic);
}

/* `ending` is NULL for a wait that goes on, or the segment that ended it, still unseen by TCP. */
static __noinline void report_event(const struct record *record, const struct wait *wait,
                                    const struct segment *ending, enum event_action action)
{
    struct event_record *event = bpf_ringbuf_reserve(&events, sizeof(*event), 0);
    struct socket_id id;

    if (!event) {
        count(COUNTER_EVENTS_LOST);
        return;
    }
    socket_identify(record->socket_address, &id);
    report_describe(event, record, &id, wait, bpf_ktime_get_ns());
    if (ending) {
        event->type = EVENT_SLOW;
        event->traffic.bytes_received += ending->length;
        event->traffic.delivered |= event->traffic.bytes_sent &&
                                    ending->ack == TCP_FIELD(record->socket_address, write_seq);
    }
    event->action = action;
    bpf_ringbuf_submit(event, 0);
}

/* The caller submits it. */
static __always_inline struct notice *report_begin_notice(const struct record *record,
                                                          enum notice_type type)
{
    struct notice *notice = bpf_ringbuf_reserve(&notices, sizeof(*notice), 0);

    if (!notice)
        return NULL;
    notice->type = type;
    notice->record = record->head;
    socket_locate(record->socket_address, &notice->where);
    return notice;
}

/* `key` may be NULL. A lost notice needs no count: the socket's timer asks again. */
static __noinline void report_need(const struct record *record, enum notice_type need,
                                   const struct terms_key *key)
{
    struct notice *notice = report_begin_notice(record, need);

    if (!notice)
        return;
    notice->key.generation = 0;
    if (key)
        notice->key = *key;
    bpf_ringbuf_submit(notice, 0);
}
