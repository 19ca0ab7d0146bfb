/* Stopping a client's silent resend of a request that curfew has aborted. */
#pragma once

#include "process.h"
#include "receive_call.h"
#include "timer.h"
#include "traces.h"

#include "framing/passage.h"

/* As many as any known client makes. */
#define RESENDS_PER_ABORT 3

static __always_inline bool replay_is_guarded(const struct record *record)
{
    return record->clocks.terms.mode != MODE_OBSERVE && record->clocks.terms.mode != MODE_IGNORE &&
           record->clocks.terms.replay != REPLAY_ALLOW;
}

/* A request's first packet leaves in the call that wrote it, unless TCP had to keep it. */
static __always_inline void replay_note_sender(struct record *record)
{
    const struct task_struct *task = bpf_get_current_task_btf();
    const __u32 tid = task->pid;

    if (tid == record->sender || task->group_leader->start_time != record->head.owner.start_ns)
        return;
    record->sender = tid;
    record->sender_address = address_of(task);
}

/* The thread that sent the request and now waits for it in a receive call, or 0. */
static __always_inline __u32 replay_waiting_thread(const struct record *record)
{
    const struct task_struct *task = (void *)record->sender_address;
    const __u32 tid = record->sender;

    return is_asleep(task) && is_in_receive_call(task, tid) ? tid : 0;
}

static __always_inline bool is_java(const struct owner *owner)
{
    return first_bytes(word_at(owner->exe), sizeof("java")) == WORD_OF("java");
}

/* Just before an abort. */
static __noinline void replay_expect(const struct record *record, __u64 now)
{
    const struct clocks *clocks = &record->clocks;
    const struct dialogue *dialogue = &clocks->dialogue;
    const bool is_waiting = clocks->since[DEADLINE_RESPONSE] || clocks->since[DEADLINE_TOTAL];

    if (!replay_is_guarded(record) || !is_waiting)
        return;

    const __u32 waiter = replay_waiting_thread(record);

    if (dialogue->protocol == PROTOCOL_HTTP && dialogue->write.is_active &&
        dialogue->write.is_whole) {
        /* A thread that waits resends by itself, so the others' like requests are likelier new. */
        trace_leave(record, TRACE_WRITE, dialogue->write.hash, waiter ? 1 : RESENDS_PER_ABORT);
        if (waiter)
            trace_leave(record, TRACE_WRITE, dialogue->write.hash ^ waiter, 1);
        if (dialogue->write.head_hash)
            trace_leave(record, TRACE_HEAD, dialogue->write.head_hash, 1);
    }
    if (clocks->terms.replay == REPLAY_DENY)
        trace_leave(record, TRACE_CALLER, waiter, 1);
    else if (dialogue->protocol == PROTOCOL_TLS && dialogue->tls.has_asked && !dialogue->inner &&
             record->sender && is_java(&record->head.owner))
        trace_leave(record, TRACE_CALLER, record->sender, 1);
    STORE(last_abort_at, now);
}

static __always_inline bool replay_is_possible(struct step *step)
{
    const __u64 last = LOAD(last_abort_at);

    return last && step_now(step) < last + RESEND_WITHIN_NS;
}

/*
 * Returns whether the packet is to be kept back. Headers that may be a resend's are refused once:
 * TCP offers them again with the body, so that the whole can be judged before the server sees any.
 */
static __always_inline bool replay_withholds(struct record *record, struct passage *passage)
{
    const struct write *write = &record->clocks.dialogue.write;

    if (!(passage->has_ended_write || passage->has_ended_head) || !replay_is_guarded(record) ||
        !replay_is_possible(&passage->step))
        return false;
    if (passage->has_ended_head)
        return trace_find(record, TRACE_HEAD, write->head_hash);
    if (!(record->sender && trace_find(record, TRACE_WRITE, write->hash ^ record->sender)) &&
        !trace_claim(record, TRACE_WRITE, write->hash))
        return false;
    timer_doom(record, KIND_REPLAY);
    return true;
}
