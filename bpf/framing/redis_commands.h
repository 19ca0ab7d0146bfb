/* Redis commands: which are owed a reply, and how long each has asked to wait. */
#pragma once

#include "framing/resp.h"

/* Redis looks for blocked clients whose time is up ten times a second, by default. */
#define REDIS_TIMER_SLACK_MS 200

enum redis_state {
    REDIS_AT_START,
    REDIS_AT_COUNT,
    REDIS_AT_SIZE,
    REDIS_AT_WORD,
    REDIS_AT_INLINE_NAME,
    REDIS_AT_INLINE_REST,
};

/* What the rest of a command is read for. It is in the reader's `type`. */
enum redis_trait {
    REDIS_UNNAMED,
    REDIS_PLAIN,
    REDIS_SUBSCRIBES,
    REDIS_QUEUES,
    REDIS_RUNS_QUEUE,
    REDIS_RESETS,
    REDIS_REPLICATES,
    REDIS_MONITORS,
    REDIS_CLIENT_OTHER,
    /* The arguments of these are read. */
    REDIS_CLIENT,
    REDIS_CLIENT_REPLY,
    REDIS_CLIENT_SILENT,
    /* And these block. */
    REDIS_SECONDS_FIRST,
    REDIS_SECONDS_LAST,
    REDIS_MILLISECONDS_LAST,
    REDIS_GROUP_NAME,
    REDIS_CONSUMER_NAME,
    REDIS_BLOCK_OPTION,
    REDIS_BLOCK_VALUE,
    REDIS_BLOCK_KNOWN,
};

enum redis_flag {
    REDIS_IS_MUTED = 1,
    REDIS_SKIPS_NEXT = 2,
    REDIS_IS_QUEUING = 4,
    REDIS_HAS_ASKED = 8,
};

/* The first eight bytes tell these from every other command. */
CLOCKS_INLINE enum redis_trait redis_trait_of(__u64 name)
{
#define IS(text) ((name | FOLD_CASE) == word_at(text "        "))
    if (IS("blpop") || IS("brpop") || IS("brpoplpush") || IS("blmove") || IS("bzpopmin") ||
        IS("bzpopmax"))
        return REDIS_SECONDS_LAST;
    if (IS("blmpop") || IS("bzmpop"))
        return REDIS_SECONDS_FIRST;
    if (IS("wait") || IS("waitaof"))
        return REDIS_MILLISECONDS_LAST;
    if (IS("xread") || IS("xreadgroup"))
        return REDIS_BLOCK_OPTION;
    if (IS("subscribe") || IS("psubscribe") || IS("ssubscribe") || IS("unsubscribe") ||
        IS("punsubscribe") || IS("sunsubscribe"))
        return REDIS_SUBSCRIBES;
    if (IS("sync") || IS("psync") || IS("replconf"))
        return REDIS_REPLICATES;
    return IS("multi")     ? REDIS_QUEUES
           : IS("exec")    ? REDIS_RUNS_QUEUE
           : IS("client")  ? REDIS_CLIENT
           : IS("reset")   ? REDIS_RESETS
           : IS("monitor") ? REDIS_MONITORS
                           : REDIS_PLAIN;
#undef IS
}

CLOCKS_INLINE void redis_ask(struct clocks *clocks, struct view *view, __u32 command, __u32 marks)
{
    struct reader *reader = &clocks->dialogue.out;

    if (!(reader->flags & (REDIS_IS_MUTED | REDIS_SKIPS_NEXT))) {
        calls_ask(clocks, view, 0, command, marks);
        reader->flags |= REDIS_HAS_ASKED;
    }
    reader->flags &= ~REDIS_SKIPS_NEXT;
}

/* Queued commands run at EXEC. Returns the command whose deadline this one gets. */
CLOCKS_INLINE __u32 redis_queue(struct clocks *clocks, __u32 command)
{
    struct dialogue *dialogue = &clocks->dialogue;
    const struct clock_terms *terms = &clocks->terms;

    if (dialogue->out.type == REDIS_QUEUES) {
        dialogue->out.flags |= REDIS_IS_QUEUING;
        dialogue->queued_command = COMMAND_NONE;
    }
    if (!(dialogue->out.flags & REDIS_IS_QUEUING))
        return command;
    if (terms->mode == MODE_PENDING)
        dialogue->queued_command = COMMAND_UNKNOWN;
    else if (command_limit(terms, command) > command_limit(terms, dialogue->queued_command) ||
             (dialogue->out.type == REDIS_RUNS_QUEUE && dialogue->queued_command == COMMAND_NONE))
        dialogue->queued_command = command;
    if (dialogue->out.type != REDIS_RUNS_QUEUE)
        return command;
    dialogue->out.flags &= ~REDIS_IS_QUEUING;
    return dialogue->queued_command;
}

/* The token is a command's name. */
FRAMING_GLOBAL int redis_take_name(struct clocks *clocks, struct view *view)
{
    if (!clocks || !view)
        return 0;

    struct dialogue *dialogue = &clocks->dialogue;
    struct reader *reader = &dialogue->out;
    const enum redis_trait trait = redis_trait_of(reader->token[0]);

    reader->type = trait;
    if (!dialogue_is_engaged(clocks, view) && view->outcome)
        return 0;
    if (trait == REDIS_REPLICATES)
        return view_stop(view, OUTCOME_STREAM);
    if (trait == REDIS_RESETS)
        reader->flags = dialogue->is_subscribed = 0;
    dialogue->is_subscribed |= trait == REDIS_SUBSCRIBES || trait == REDIS_MONITORS;
    /* Whether CLIENT is answered depends on its arguments. */
    if (trait != REDIS_CLIENT)
        redis_ask(clocks, view, redis_queue(clocks, command_of_name(reader->token)),
                  trait >= REDIS_SECONDS_FIRST ? MARK_BLOCKS
                  : trait == REDIS_SUBSCRIBES  ? MARK_SUBSCRIBES
                                               : 0);
    return 0;
}

/* Until this is called, a blocking command may wait for ever. */
CLOCKS_INLINE void redis_set_wait(struct dialogue *dialogue, __u64 wait_ms)
{
    struct call *call = calls_newest(dialogue);

    if (dialogue->out.flags & REDIS_HAS_ASKED && !(call->marks & MARK_CROWDED))
        call->extra_ms = wait_ms < WAIT_FOR_EVER ? wait_ms : WAIT_FOR_EVER;
}

CLOCKS_INLINE __u64 redis_wait_in_token(const struct reader *reader, __u32 thousandths_per_ms)
{
    const __u64 thousandths = resp_thousandths(reader, 0);

    return thousandths && thousandths != NOT_A_NUMBER
               ? thousandths / thousandths_per_ms + REDIS_TIMER_SLACK_MS
               : WAIT_FOR_EVER;
}

CLOCKS_INLINE void redis_take_client_word(struct reader *reader)
{
    if (reader->type == REDIS_CLIENT) {
        reader->type = TOKEN_IS(reader, "reply") ? REDIS_CLIENT_REPLY : REDIS_CLIENT_OTHER;
    } else if (TOKEN_IS(reader, "on")) {
        reader->flags &= ~(REDIS_IS_MUTED | REDIS_SKIPS_NEXT);
    } else {
        reader->flags |= TOKEN_IS(reader, "skip") ? REDIS_SKIPS_NEXT : REDIS_IS_MUTED;
        reader->type = REDIS_CLIENT_SILENT;
    }
}

/* XREAD and XREADGROUP have options, up to the word STREAMS. */
CLOCKS_INLINE void redis_take_option(struct dialogue *dialogue)
{
    struct reader *reader = &dialogue->out;

    if (TOKEN_IS(reader, "block")) {
        reader->type = REDIS_BLOCK_VALUE;
    } else if (TOKEN_IS(reader, "group")) {
        reader->type = REDIS_GROUP_NAME;
    } else if (TOKEN_IS(reader, "streams")) {
        redis_set_wait(dialogue, 0);
        reader->type = REDIS_BLOCK_KNOWN;
    }
}

/* The token is an argument. */
FRAMING_GLOBAL int redis_take_argument(struct dialogue *dialogue)
{
    if (!dialogue)
        return 0;

    struct reader *reader = &dialogue->out;
    const enum redis_trait trait = reader->type;
    const bool is_in_seconds = trait == REDIS_SECONDS_FIRST || trait == REDIS_SECONDS_LAST;

    if (trait < REDIS_SECONDS_FIRST) {
        redis_take_client_word(reader);
    } else if (trait == REDIS_GROUP_NAME || trait == REDIS_CONSUMER_NAME) {
        reader->type++;
    } else if (trait == REDIS_BLOCK_OPTION) {
        redis_take_option(dialogue);
    } else if (trait == REDIS_SECONDS_FIRST || trait == REDIS_BLOCK_VALUE ||
               (trait != REDIS_BLOCK_KNOWN && !reader->left)) {
        redis_set_wait(dialogue, redis_wait_in_token(reader, is_in_seconds ? 1 : 1000));
        reader->type = REDIS_BLOCK_KNOWN;
    }
    return 0;
}

CLOCKS_INLINE void redis_end_command(struct clocks *clocks, struct view *view)
{
    struct reader *reader = &clocks->dialogue.out;
    const __u64 name[2] = {WORD_OF("client")};

    if (reader->type >= REDIS_CLIENT_OTHER && reader->type <= REDIS_CLIENT_REPLY)
        redis_ask(clocks, view, command_of_name(name), 0);
    calls_finish(&clocks->dialogue);
    reader->flags &= ~REDIS_HAS_ASKED;
    reader->state = REDIS_AT_START;
}
