/* Asking for a slow statement to be cancelled, and holding the next one back meanwhile. */
#pragma once

#include "weigh.h"

#include "framing/mysql.h"
#include "framing/postgres.h"

#define KILL_TAKES_NS (50 * NS_PER_MS)

static __always_inline struct cancel *cancel_of(const struct record *record)
{
    return LOAD(record->cancelled) ? bpf_map_lookup_elem(&cancels, &record->head.cookie) : NULL;
}

/* Whether a cancel could hit only the statement that is waiting: nothing was sent after it. */
static __always_inline bool cancel_has_one_target(struct record *record)
{
    struct dialogue *dialogue = &record->clocks.dialogue;
    const struct call *call = calls_oldest(dialogue);

    if (dialogue->grip != GRIP_FRAMED || calls_pending(dialogue) != 1 ||
        call->end != dialogue->out.next)
        return false;
    return dialogue->protocol == PROTOCOL_MYSQL
               ? call->kind <= MYSQL_PREPARED
               : dialogue->protocol == PROTOCOL_POSTGRES && call->kind <= POSTGRES_FLUSH &&
                     dialogue->key.count;
}

static __always_inline struct wait cancel_wait(const struct record *record)
{
    const __u64 since = LOAD(record->clocks.since[DEADLINE_RESPONSE]) & ~SINCE_REPORTED;
    const __u64 limit = record->clocks.terms.cancel_ns;

    return (struct wait){since, limit, since && limit ? since + limit : NEVER, DEADLINE_RESPONSE};
}

static __always_inline bool cancel_send_order(const struct record *record)
{
    struct notice *notice = report_begin_notice(record, NOTICE_NEEDS_CANCEL);
    struct socket_id id;

    if (!notice)
        return false;
    socket_identify(record->socket_address, &id);
    notice->cancel.local = id.local;
    notice->cancel.remote = id.remote;
    notice->cancel.key = record->clocks.dialogue.key;
    notice->cancel.statement = record->clocks.dialogue.asked;
    bpf_ringbuf_submit(notice, 0);
    return true;
}

/* For the timer. Each statement is asked about once. */
static __noinline void cancel_ask(struct record *record, __u64 now)
{
    struct wait wait = cancel_wait(record);
    const __u32 statement = record->clocks.dialogue.asked;

    if (now < wait.due) {
        timer_arm(record, wait.due);
        return;
    }
    if (record->cancelled == statement || !statement || !clocks_expect_reply(&record->clocks) ||
        !cancel_has_one_target(record))
        return;

    const enum evidence evidence = weigh_wait(record, record->head.cookie, &wait);

    wait.kind = KIND_CANCEL;
    if (evidence == EVIDENCE_REFUTES)
        return;
    if (evidence == EVIDENCE_UNCLEAR ||
        (record->clocks.terms.mode == MODE_ENFORCE && !cancel_send_order(record))) {
        timer_arm(record, now + later_of(wait.limit, RETRY_MIN_NS));
        return;
    }
    record->cancelled = statement;
    if (record->clocks.terms.mode == MODE_OBSERVE)
        report_event(record, &wait, NULL, ACTION_OBSERVED);
}

static __always_inline bool cancel_holds(const struct record *record, struct step *step)
{
    const struct cancel *cancel = cancel_of(record);
    const __u64 until = cancel ? LOAD(cancel->held_until) : 0;

    return until && step_now(step) < until;
}

/*
 * A cancel may come too late, or reach the wrong server, so the statement's error is what shows
 * that one has landed. But a killed SLEEP() ends with none, and then MySQL's own word is taken.
 */
static __always_inline void cancel_report_outcome(struct record *record)
{
    const struct dialogue *dialogue = &record->clocks.dialogue;
    struct cancel *cancel = cancel_of(record);
    const __u64 since = cancel ? LOAD(cancel->since) : 0;

    if (!since)
        return;

    const __u32 statement = record->cancelled;
    const __u64 killed_at = LOAD(cancel->killed_at);
    const struct wait wait = {since, record->clocks.terms.cancel_ns, 0, KIND_CANCEL};
    const bool ended_at_kill = killed_at && dialogue->answered == statement &&
                               dialogue->answered_at + KILL_TAKES_NS > killed_at &&
                               dialogue->answered_at < killed_at + KILL_TAKES_NS;

    if ((dialogue->failed == statement || ended_at_kill) &&
        __sync_bool_compare_and_swap(&cancel->since, since, 0))
        report_event(record, &wait, NULL, ACTION_CANCELLED);
    else if (seq_after(dialogue->answered, statement))
        STORE(cancel->since, 0);
}
