/* The lines of Redis's serialisation protocol, RESP2 and RESP3, and its replies. */
#pragma once

#include "framing/calls.h"

#define NOT_A_NUMBER NEVER
#define LONGEST_RESP_VALUE (1ULL << 40)
#define MOST_RESP_VALUES (1U << 30)
#define LINES_AT_ONCE 32

enum resp_state {
    RESP_AT_START,
    RESP_AT_VALUE,
    RESP_AT_END,
};

/* The decimal number in the token from `start` on, in thousandths. Later decimals are dropped. */
FRAMING_GLOBAL __u64 resp_thousandths(const struct reader *reader, __u32 start)
{
    __u64 number = 0, weight = 1000;
    bool is_fraction = false;

    if (!reader || !is_digit(token_byte(reader, start)))
        return NOT_A_NUMBER;
    for (__u32 index = start ? 1 : 0; index < TOKEN_SIZE; index++) {
        const __u8 byte = token_byte(reader, index);

        if (!byte || byte == '\r')
            break;
        if (byte == '.' && !is_fraction)
            is_fraction = true;
        else if (!is_digit(byte))
            return NOT_A_NUMBER;
        else if (is_fraction)
            number += (byte - '0') * (weight /= 10);
        else
            number = number * 10 + (byte - '0') * weight;
    }
    return number;
}

struct resp_line {
    __u64 number; /* 0 for a null */
    __u8 type;
    bool is_null;
};

CLOCKS_INLINE bool resp_has_count(__u8 type)
{
    return type == '$' || type == '*' || type == '%' || type == '~' || type == '>' || type == '|' ||
           type == '=' || type == '!';
}

/* Reads on towards the end of a line, and returns whether it has the whole of it. */
CLOCKS_INLINE bool resp_read_line(struct reader *reader, struct view *view, struct resp_line *line)
{
    if (token_scan(reader, view, '\n', '\n') == NO_DELIMITER)
        return false;
    *line = (struct resp_line){.type = reader->token[0],
                               .is_null = reader->token[0] >> 8 == WORD_OF("-1\r")};
    if (!line->is_null && resp_has_count(line->type))
        line->number = resp_thousandths(reader, 1) / 1000;
    return true;
}

/* Takes the count out of a line of up to eight bytes. Returns its size, or 0 for another line. */
CLOCKS_INLINE __u32 resp_short_count(__u64 line, __u32 *count)
{
    *count = 0;
#pragma GCC unroll 5
    for (int digits = 1; digits <= 5; digits++) {
        const __u8 digit = (line >> digits * 8) - '0';

        if (digit > 9)
            break;
        *count = *count * 10 + digit;
        if ((__u16)(line >> (digits + 1) * 8) == WORD_OF("\r\n"))
            return digits + 3;
    }
    return 0;
}

/* Passes over whole replies of the commonest forms, and returns how many. The steps do the rest. */
FRAMING_GLOBAL int resp_pass_replies(struct view *view)
{
    __u32 count;

    if (!view)
        return 0;
    view->messages = 0;
    view->parts_left = 1;
    for (__u32 round = 0, at = view->at; round < LINES_AT_ONCE; round++) {
        const __u64 line = word_at(&view->bytes[at % VIEW_SIZE]);
        const __u8 type = line;
        __u32 size;

        if (type == '+' || type == ':' || first_bytes(line, 5) == WORD_OF("$-1\r\n")) {
            size = first_marked(word_marks(line, '\n')) + 1;
            if (size > 8)
                break;
        } else if ((type == '$' || type == '*') && (size = resp_short_count(line, &count))) {
            size += type == '$' ? count + 2 : 0;
            view->parts_left += type == '*' ? count : 0;
        } else {
            break;
        }
        at = at + size;
        if (at > view->end)
            break;
        if (!--view->parts_left) {
            view->at = at;
            view->parts_left = 1;
            view->messages++;
        }
    }
    return view->messages;
}

/* A reply is read as a count of values still to come, so any depth of nesting takes no room. */
CLOCKS_INLINE bool resp_read_value(struct reader *reader, struct view *view)
{
    struct resp_line line;
    __u64 values = reader->left - 1;

    if (!resp_read_line(reader, view, &line))
        return true;
    switch (line.type) {
    case '$':
    case '=':
    case '!':
        if (line.number > LONGEST_RESP_VALUE)
            return view_stop(view, OUTCOME_MALFORMED);
        reader->skip = line.is_null ? 0 : line.number + 2;
        break;
    case '*':
    case '~':
    case '>':
    case '%':
    case '|':
        if (line.number > MOST_RESP_VALUES)
            return view_stop(view, OUTCOME_MALFORMED);
        /* Attributes are pairs that come before the value that they describe. */
        values += (line.number << (line.type == '%' || line.type == '|')) + (line.type == '|');
        break;
    case '+':
    case '-':
    case ':':
    case '_':
    case ',':
    case '#':
    case '(':
        break;
    default:
        return view_stop(view, OUTCOME_MALFORMED);
    }
    reader->left = values;
    reader->state = values ? RESP_AT_VALUE : RESP_AT_END;
    return values <= MOST_RESP_VALUES || view_stop(view, OUTCOME_MALFORMED);
}

CLOCKS_INLINE bool resp_receive(struct clocks *clocks, struct view *view)
{
    struct dialogue *dialogue = &clocks->dialogue;
    struct reader *reader = &dialogue->in;

    if (reader->state == RESP_AT_END) {
        calls_end_reply(dialogue, view);
        reader->state = RESP_AT_START;
    }
    if (!view_left(view))
        return false;
    if (reader->state == RESP_AT_START) {
        const __u32 replies = resp_pass_replies(view);

        if (replies) {
            calls_answer(dialogue, view, replies);
            return view_left(view);
        }
        if ((__u8)view_peek(view) != '>' || calls_oldest(dialogue)->marks & MARK_SUBSCRIBES)
            calls_begin_reply(dialogue);
        reader->left = 1;
        reader->state = RESP_AT_VALUE;
    }
    return resp_read_value(reader, view);
}

DEFINE_READER(redis_read_received, in, resp_receive)
