/* Taking apart what a Redis client sends. */
#pragma once

#include "framing/redis_commands.h"

#define LONGEST_REDIS_NAME 64

/* `number` is the word's size, and `left` how many follow it. */
CLOCKS_INLINE bool redis_read_word(struct clocks *clocks, struct view *view)
{
    struct reader *reader = &clocks->dialogue.out;
    const __u32 size = reader->number < TOKEN_SIZE ? reader->number : TOKEN_SIZE;

    if (!token_gather(reader, view, size))
        return false;
    if (reader->type != REDIS_UNNAMED)
        redis_take_argument(&clocks->dialogue);
    else if (size && reader->number <= LONGEST_REDIS_NAME)
        redis_take_name(clocks, view);
    else
        view->outcome = OUTCOME_MALFORMED;
    return !view->outcome && reader_go(reader, REDIS_AT_SIZE, reader->number - size + 2);
}

CLOCKS_INLINE bool redis_read_size(struct reader *reader, struct view *view)
{
    const bool is_count = reader->state == REDIS_AT_COUNT;
    struct resp_line line;

    if (!resp_read_line(reader, view, &line))
        return reader->have < TOKEN_SIZE || view_stop(view, OUTCOME_MALFORMED);
    if (line.type != (is_count ? '*' : '$') || line.is_null ||
        line.number > (is_count ? MOST_RESP_VALUES : LONGEST_RESP_VALUE))
        return view_stop(view, OUTCOME_MALFORMED);
    if (is_count) {
        reader->left = line.number;
        return reader_go(reader, REDIS_AT_SIZE, 0);
    }
    reader->left--;
    reader->number = line.number;
    return reader->type == REDIS_UNNAMED || reader->type >= REDIS_CLIENT
               ? reader_go(reader, REDIS_AT_WORD, 0)
               : reader_go(reader, REDIS_AT_SIZE, line.number + 2);
}

/* The arguments are not read, so a command that may block or may go unanswered is not timed. */
CLOCKS_INLINE bool redis_read_inline_name(struct clocks *clocks, struct view *view)
{
    struct reader *reader = &clocks->dialogue.out;
    const int delimiter = token_scan(reader, view, ' ', '\n');

    if (delimiter == NO_DELIMITER)
        return reader->have <= LONGEST_REDIS_NAME || view_stop(view, OUTCOME_MALFORMED);
    for (int half = 0; half < 2; half++)
        reader->token[half] =
            first_bytes(reader->token[half], first_marked(word_marks(reader->token[half], '\r')));
    if (redis_trait_of(reader->token[0]) == REDIS_CLIENT)
        return view_stop(view, OUTCOME_STREAM);
    redis_take_name(clocks, view);
    reader->left = 0;
    return !view->outcome &&
           reader_go(reader, delimiter == ' ' ? REDIS_AT_INLINE_REST : REDIS_AT_SIZE, 0);
}

/*
 * Passes over a run of whole commands that have one short name, and returns how many. That name is
 * left in the token.
 */
FRAMING_GLOBAL int redis_pass_commands(struct reader *reader, struct view *view)
{
    __u32 count;

    if (!reader || !view)
        return 0;
    view->messages = view->parts_left = 0;
    for (__u32 round = 0, at = view->at; round < LINES_AT_ONCE; round++) {
        __u64 line = word_at(&view->bytes[at % VIEW_SIZE]);
        __u32 size = resp_short_count(line, &count);

        if (!size || (__u8)line != (view->parts_left ? '$' : '*'))
            break;
        at += size;
        if (!view->parts_left) {
            view->parts_left = count;
            line = word_at(&view->bytes[at % VIEW_SIZE]);
            count = (__u8)(line >> 8) - '0';
            if (!view->parts_left || count - 1 > 7 ||
                ((__u32)line & 0xffff00ff) != WORD_OF("$\0\r\n"))
                break;
            at += 4;
            line = first_bytes(word_at(&view->bytes[at % VIEW_SIZE]), count);
            if (view->messages && line != reader->token[0])
                break;
            reader->token[0] = line;
        }
        at += count + 2;
        if (at > view->end)
            break;
        if (!--view->parts_left) {
            view->at = at;
            view->messages++;
        }
    }
    reader->token[1] = 0;
    return view->messages;
}

/* The quick way through commands whose arguments do not matter. Returns whether it took any. */
CLOCKS_INLINE bool redis_send_plain(struct clocks *clocks, struct view *view)
{
    struct dialogue *dialogue = &clocks->dialogue;
    const __u32 start = view->at, asked = dialogue->asked;
    const __u32 commands = dialogue->out.flags ? 0 : redis_pass_commands(&dialogue->out, view);

    if (!commands || redis_trait_of(dialogue->out.token[0]) != REDIS_PLAIN) {
        view->at = start;
        return false;
    }
    calls_ask(clocks, view, 0, command_of_name(dialogue->out.token), 0);
    if (commands > 1 && dialogue->asked != asked)
        calls_repeat(dialogue, commands - 1);
    calls_finish(dialogue);
    return true;
}

CLOCKS_INLINE bool redis_begin_command(struct clocks *clocks, struct view *view)
{
    struct dialogue *dialogue = &clocks->dialogue;
    const __u8 first = view_peek(view);

    dialogue->began_at = view->now;
    if (redis_send_plain(clocks, view))
        return view_left(view) && !view->outcome;
    dialogue->out.type = REDIS_UNNAMED;
    if (first == '*')
        return reader_go(&dialogue->out, REDIS_AT_COUNT, 0);
    if (first == '\r' || first == '\n' || first == ' ') {
        view->at++;
        return true;
    }
    return is_letter(first) ? reader_go(&dialogue->out, REDIS_AT_INLINE_NAME, 0)
                            : view_stop(view, OUTCOME_MALFORMED);
}

CLOCKS_INLINE bool redis_send(struct clocks *clocks, struct view *view)
{
    struct reader *reader = &clocks->dialogue.out;

    if (reader->state == REDIS_AT_SIZE && !reader->left)
        redis_end_command(clocks, view);
    if (!view_left(view) || view->outcome)
        return false;
    switch (reader->state) {
    case REDIS_AT_START:
        return redis_begin_command(clocks, view);
    case REDIS_AT_WORD:
        return redis_read_word(clocks, view);
    case REDIS_AT_INLINE_NAME:
        return redis_read_inline_name(clocks, view);
    case REDIS_AT_INLINE_REST:
        return !view_pass_line(view) || reader_go(reader, REDIS_AT_SIZE, 0);
    default:
        return redis_read_size(reader, view);
    }
}

DEFINE_READER(redis_read_sent, out, redis_send)
