/*
 * The queue of unanswered requests, for protocols that answer in order. The includer defines
 * command_deadline().
 */
#pragma once

#include "framing/reader.h"

/* Requests that follow each other this closely come from one caller, who waits for them all. */
#define TOGETHER_NS NS_PER_MS

/* Returns 0 when the set has none for that command. */
static inline __u64 command_deadline(struct command_key key);

CLOCKS_INLINE __u64 command_limit(const struct clock_terms *terms, __u32 command)
{
    const __u32 set = terms->command_set;

    if (!set || command == COMMAND_NONE)
        return terms->limit_ns[DEADLINE_RESPONSE];
    if (!(command & COMMAND_IS_NAME) && command >> EDITION_SHIFT != set >> EDITION_SHIFT)
        return terms->longest_command_ns;
    return command_deadline((struct command_key){set, command})
               ?: terms->limit_ns[DEADLINE_RESPONSE];
}

CLOCKS_INLINE struct call *calls_newest(struct dialogue *dialogue)
{
    return &dialogue->calls[LOAD(dialogue->newest) % MAX_CALLS];
}

/* Meaningless when none is pending. */
CLOCKS_INLINE struct call *calls_oldest(struct dialogue *dialogue)
{
    const __u32 answered = LOAD(dialogue->answered), pending = LOAD(dialogue->asked) - answered;
    __u32 index = LOAD(dialogue->newest);

    for (int step = 1; step < MAX_CALLS; step++) {
        if (dialogue->calls[(index - 1) % MAX_CALLS].last - answered - 1 >= pending)
            break;
        index--;
    }
    return &dialogue->calls[index % MAX_CALLS];
}

CLOCKS_INLINE bool dialogue_lock(struct dialogue *dialogue)
{
    return !__sync_lock_test_and_set(&dialogue->in_lock, 1);
}

/* An exchange, so that what follows sees the other side's changes, or they see these. */
CLOCKS_INLINE void dialogue_unlock(struct dialogue *dialogue)
{
    __sync_lock_test_and_set(&dialogue->in_lock, 0);
}

CLOCKS_INLINE bool call_is_pending(const struct dialogue *dialogue, const struct call *call)
{
    return call->last - dialogue->answered - 1 < calls_pending(dialogue);
}

/* Whether a pending request is owed another form of reply than most. */
CLOCKS_INLINE bool calls_include_unusual(const struct dialogue *dialogue)
{
    bool is_found = false;

    for (int index = 0; index < MAX_CALLS; index++)
        is_found |=
            dialogue->calls[index].kind && call_is_pending(dialogue, &dialogue->calls[index]);
    return is_found;
}

/* The most that a pending request may wait beyond the usual, in milliseconds. */
CLOCKS_INLINE __u32 calls_longest_extra(const struct clocks *clocks)
{
    const struct dialogue *dialogue = &clocks->dialogue;
    const __u64 usual = clocks->terms.limit_ns[DEADLINE_RESPONSE];
    __u64 longest = 0;

    for (int index = 0; index < MAX_CALLS; index++) {
        const struct call *call = &dialogue->calls[index];

        if (call_is_pending(dialogue, call))
            longest = later_of(longest, call->extra_ms +
                                            (later_of(call->limit_ns, usual) - usual) / NS_PER_MS);
    }
    return longest < WAIT_FOR_EVER ? longest : WAIT_FOR_EVER;
}

/* Starts afresh, with no request pending. The caller holds the lock. */
CLOCKS_INLINE void dialogue_begin(struct clocks *clocks, enum protocol protocol)
{
    struct dialogue *dialogue = &clocks->dialogue;

    clocks_change_grip(clocks, GRIP_UNTIMED);
    __builtin_memset(dialogue->calls, 0, sizeof(dialogue->calls));
    for (int index = 0; protocol != PROTOCOL_HTTP2 && protocol != PROTOCOL_TLS && index < MAX_CALLS;
         index++)
        dialogue->calls[index].last = dialogue->asked;
    dialogue->answered = dialogue->asked;
    dialogue->transaction_since = dialogue->replying_since = 0;
    dialogue->clients_turn = TURN_NONE;
    dialogue->is_sending = dialogue->reply_began = dialogue->is_endless = dialogue->is_lost = false;
    dialogue->is_trying = false;
    dialogue->protocol = protocol;
    clocks->is_request = !dialogue->is_guess;
    clocks->request_is_open &= protocol != PROTOCOL_TLS;
    STORE(dialogue->grip, protocol == PROTOCOL_TLS ? GRIP_SEALED : GRIP_FRAMED);
}

/*
 * The sending side is sure of its protocol, and starts or restarts the reading of replies at the
 * next byte to come. Returns whether the messages are followed now.
 */
FRAMING_GLOBAL int dialogue_engage(struct clocks *clocks, struct view *view)
{
    if (!clocks || !view)
        return false;

    struct dialogue *dialogue = &clocks->dialogue;
    const enum protocol protocol = dialogue->out.protocol % 8;

    if (clocks->terms.barred_protocols & 1U << protocol)
        return view_stop(view, OUTCOME_FOREIGN);
    if (LOAD(dialogue->handover) || !dialogue_lock(dialogue))
        return false;
    dialogue->inherited_ms =
        dialogue->is_lost && (protocol == PROTOCOL_REDIS || protocol == PROTOCOL_HTTP)
            ? calls_longest_extra(clocks)
            : 0;
    /*
     * HTTP/2 and PostgreSQL send many replies at once, and little marks the start of one. In
     * HTTP/1, the reply to a HEAD that was lost track of would seem to have a body.
     */
    dialogue->is_unproven =
        dialogue->is_midstream && (protocol == PROTOCOL_HTTP2 || protocol == PROTOCOL_POSTGRES ||
                                   (protocol == PROTOCOL_HTTP && calls_include_unusual(dialogue)));
    dialogue->is_confirmed &= dialogue->is_lost;
    dialogue->in = (struct reader){.protocol = protocol, .next = view->rcv_nxt};
    dialogue_begin(clocks, protocol);
    dialogue_unlock(dialogue);
    return true;
}

CLOCKS_INLINE bool dialogue_is_engaged(struct clocks *clocks, struct view *view)
{
    return LOAD(clocks->dialogue.grip) == GRIP_FRAMED || dialogue_engage(clocks, view);
}

/* One more request in a run, which gets the more lenient of their terms. */
CLOCKS_INLINE void calls_join(struct clocks *clocks, struct call *call, __u32 command, __u8 marks)
{
    if (command != call->command) {
        call->limit_ns = later_of(call->limit_ns, command_limit(&clocks->terms, command));
        call->command = COMMAND_UNKNOWN;
    }
    if (marks & MARK_BLOCKS)
        call->extra_ms = WAIT_FOR_EVER;
    call->marks |= marks;
}

FRAMING_GLOBAL int calls_add(struct clocks *clocks, struct view *view, __u32 kind, __u32 command,
                             __u32 marks)
{
    if (!clocks || !view)
        return 0;

    struct dialogue *dialogue = &clocks->dialogue;
    const __u32 pending = calls_pending(dialogue), number = dialogue->asked + 1;
    const __u32 index = (dialogue->newest + 1) % MAX_CALLS;
    const bool follows = pending && view->now - dialogue->asked_at < TOGETHER_NS;
    const bool is_redis = dialogue->protocol == PROTOCOL_REDIS;
    struct call *call = calls_newest(dialogue);

    if (follows || (pending && (call->marks & (MARK_WAITS_TURN | MARK_BLOCKS) || call->extra_ms ||
                                !call->limit_ns ||
                                call->limit_ns > clocks->terms.limit_ns[DEADLINE_RESPONSE])))
        marks |= MARK_WAITS_TURN;
    if (follows && kind == call->kind && !((marks | call->marks) & MARK_BLOCKS) &&
        (command == call->command || is_redis)) {
        calls_join(clocks, call, command, marks);
    } else if (number - dialogue->calls[index].last > pending) {
        call = &dialogue->calls[index];
        *call = (struct call){
            .began_at = dialogue->began_at,
            .sent_at = view->now,
            .limit_ns = command_limit(&clocks->terms, command),
            .last = number,
            .end = view->packet_end,
            .command = command,
            .extra_ms = marks & MARK_BLOCKS ? WAIT_FOR_EVER : dialogue->inherited_ms,
            .kind = kind,
            .marks = marks,
        };
        dialogue->inherited_ms = 0;
        STORE(dialogue->newest, index);
    } else if (kind == call->kind) {
        calls_join(clocks, call, command, marks | MARK_CROWDED);
        call->began_at = dialogue->began_at;
        call->sent_at = view->now;
    } else {
        return view_stop(view, OUTCOME_BEHIND);
    }
    /* Redis answers the commands that it has read together only when it has run them all. */
    for (int other = 0; follows && is_redis && clocks->terms.command_set && other < MAX_CALLS;
         other++)
        dialogue->calls[other].limit_ns = later_of(dialogue->calls[other].limit_ns, call->limit_ns);
    dialogue->asked_at = view->now;
    view->has_asked = true;
    STORE(call->last, number);
    STORE(dialogue->is_sending, true);
    STORE(dialogue->asked, number);
    return 0;
}

/* A request that is owed a reply has begun to leave. calls_finish() follows at its last byte. */
CLOCKS_INLINE void calls_ask(struct clocks *clocks, struct view *view, __u32 kind, __u32 command,
                             __u32 marks)
{
    if (dialogue_is_engaged(clocks, view))
        calls_add(clocks, view, kind, command, marks);
}

CLOCKS_INLINE void calls_finish(struct dialogue *dialogue)
{
    STORE(dialogue->is_sending, false);
}

/* So many more requests like the newest have left whole, right behind it. */
CLOCKS_INLINE void calls_repeat(struct dialogue *dialogue, __u32 count)
{
    struct call *call = calls_newest(dialogue);

    call->marks |= MARK_WAITS_TURN;
    STORE(call->last, call->last + count);
    STORE(dialogue->asked, dialogue->asked + count);
}

/* A packet carries more of the newest request. One that is timed with it keeps its own time. */
CLOCKS_INLINE void calls_continue(struct dialogue *dialogue, const struct view *view)
{
    struct call *call = calls_newest(dialogue);

    if (calls_pending(dialogue) > 1 && calls_oldest(dialogue) == call)
        return;
    call->sent_at = view->now;
    call->end = view->packet_end;
}

/* The client has given what the server asked for, and waits again. */
CLOCKS_INLINE void calls_resume(struct dialogue *dialogue, const struct view *view)
{
    struct call *call = calls_oldest(dialogue);

    call->sent_at = view->now;
    call->end = view->packet_end;
    STORE(dialogue->clients_turn, TURN_NONE);
}

/* A message that may be a reply has begun to arrive. With no request pending, it is none. */
CLOCKS_INLINE void calls_begin_reply(struct dialogue *dialogue)
{
    STORE(dialogue->reply_began, calls_pending(dialogue) > 0);
}

CLOCKS_INLINE void calls_end_reply(struct dialogue *dialogue, const struct view *view)
{
    if (!dialogue->reply_began)
        return;
    dialogue->answered_at = view->now;
    dialogue->is_endless = dialogue->is_guess = false;
    STORE(dialogue->clients_turn, TURN_NONE);
    STORE(dialogue->reply_began, false);
    STORE(dialogue->answered, dialogue->answered + 1);
}

/* So many whole messages have arrived, which are replies as far as requests are pending. */
CLOCKS_INLINE void calls_answer(struct dialogue *dialogue, const struct view *view, __u32 count)
{
    const __u32 replies = least_of(count, calls_pending(dialogue));

    if (!replies)
        return;
    dialogue->answered_at = view->now;
    dialogue->is_guess = false;
    STORE(dialogue->answered, dialogue->answered + replies);
}

/* What arrived was not the reply after all, but shows that the server is at work on it. */
CLOCKS_INLINE void calls_postpone_reply(struct dialogue *dialogue, const struct view *view)
{
    dialogue->renewed_at = view->now;
    STORE(dialogue->reply_began, false);
}

CLOCKS_INLINE void calls_give_turn(struct dialogue *dialogue, const struct view *view,
                                   enum client_turn turn)
{
    STORE(dialogue->clients_turn, turn);
    calls_postpone_reply(dialogue, view);
}

/* Whether the token, from `start` on, is SQL that goes back to a savepoint. */
CLOCKS_INLINE bool token_rewinds(const struct reader *reader, __u32 start)
{
    const __u8 *text = (const __u8 *)reader->token + known_below(start, 4);

    return (word_at(text) | FOLD_CASE) == WORD_OF("rollback") &&
           first_bytes(word_at(text + 8) | FOLD_CASE, 3) == WORD_OF(" to");
}

/* The server says whether a transaction is open, at the end of a statement. */
CLOCKS_INLINE void calls_note_transaction(struct dialogue *dialogue, const struct view *view,
                                          bool is_open)
{
    if (!is_open)
        dialogue->transaction_since = 0;
    else if (!dialogue->transaction_since)
        dialogue->transaction_since =
            dialogue->reply_began
                ? later_of(calls_oldest(dialogue)->began_at, dialogue->answered_at)
                : view->now;
}
