/* An HTTP/1 message after its first line: the headers that frame it, and its chunks. */
#pragma once

#include "framing/calls.h"

#define HTTP_LINE_SHOWN (sizeof("Content-Type: text/eve") - 1)
#define WORDS_AT_ONCE 40
#define LONGEST_BODY (1ULL << 56)

enum http_state {
    HTTP_AT_START,
    HTTP_AT_METHOD,
    HTTP_AT_TARGET,
    HTTP_AT_VERSION,
    HTTP_AT_STATUS,
    HTTP_AT_LINE,
    HTTP_AT_NAME,
    HTTP_AT_LENGTH,
    HTTP_AT_TYPE,
    HTTP_AT_REST_OF_LINE,
    HTTP_AT_CHUNK_SIZE,
    HTTP_AT_CHUNK_EXTENSION,
    HTTP_AT_END,
};

enum http_flag {
    HTTP_HAS_LENGTH = 1,
    HTTP_IS_CHUNKED = 2,
    HTTP_IN_TRAILERS = 4,
    HTTP_HAS_DIGIT = 8,
    HTTP_PATH_IS_SETTLED = 16,
};

enum http_kind {
    HTTP_PLAIN,
    HTTP_HEAD,
    HTTP_CONNECT,
    HTTP_PREFACE,
};

/* Whether the header line at `line` may be one that matters, from the `size` bytes there. */
CLOCKS_INLINE bool http_may_matter(const __u8 *line, __u32 size)
{
    const __u64 start = word_at(line) | FOLD_CASE;

    if (size < 8)
        return true;
    if (start == WORD_OF("content-"))
        return size < HTTP_LINE_SHOWN ||
               first_bytes(word_at(line + 8) | FOLD_CASE, 6) != WORD_OF("type: ") ||
               line[14] <= ' ' || (word_at(line + 14) | FOLD_CASE) == WORD_OF("text/eve");
    return line[0] <= '\r' || start == WORD_OF("transfer") || start == WORD_OF("idempote") ||
           start == WORD_OF("x-idempo") || first_bytes(start, 7) == WORD_OF("expect:");
}

/* Reads on to the start of the next header line that may matter. Returns whether it got there. */
FRAMING_GLOBAL int http_pass_lines(struct view *view)
{
    if (!view)
        return false;

    const __u32 end = view->end;
    __u32 at = view->at;

    for (int round = 0; round < WORDS_AT_ONCE && at < end; round++) {
        const __u64 marks = word_marks(word_at(&view->bytes[at % VIEW_SIZE]), '\n');

        if (!marks) {
            at += 8;
            continue;
        }
        at += first_marked(marks) + 1;
        if (at >= end || http_may_matter(&view->bytes[at % VIEW_SIZE], end - at)) {
            view->at = least_of(at, end);
            return at <= end;
        }
    }
    view->at = least_of(at, end);
    return false;
}

CLOCKS_INLINE bool http_pass_header(struct reader *reader, struct view *view)
{
    return reader_go(reader, http_pass_lines(view) ? HTTP_AT_LINE : HTTP_AT_REST_OF_LINE, 0);
}

CLOCKS_INLINE bool http_begin_body(struct reader *reader, __u64 size_by_default)
{
    if (!(reader->flags & HTTP_IS_CHUNKED))
        return reader_go(reader, HTTP_AT_END,
                         reader->flags & HTTP_HAS_LENGTH ? reader->number : size_by_default);
    reader->flags = 0;
    reader->number = 0;
    return reader_go(reader, HTTP_AT_CHUNK_SIZE, 0);
}

CLOCKS_INLINE bool http_end_reply_head(struct dialogue *dialogue, struct view *view)
{
    struct reader *reader = &dialogue->in;
    const enum http_kind kind = dialogue->reply_began ? calls_oldest(dialogue)->kind : HTTP_PLAIN;
    const __u32 status = reader->code;

    if (status == 101 || (kind == HTTP_CONNECT && status / 100 == 2)) {
        calls_end_reply(dialogue, view);
        return view_stop(view, OUTCOME_TUNNEL);
    }
    if (status < 200) {
        calls_postpone_reply(dialogue, view);
        return reader_go(reader, HTTP_AT_START, 0);
    }
    if (kind == HTTP_HEAD || status == 204 || status == 304)
        return reader_go(reader, HTTP_AT_END, 0);
    return http_begin_body(reader, UNLIMITED);
}

CLOCKS_INLINE bool http_end_head(struct dialogue *dialogue, struct reader *reader,
                                 struct view *view, bool is_reply)
{
    if (reader->flags & HTTP_IN_TRAILERS)
        return reader_go(reader, HTTP_AT_END, 0);
    if (is_reply)
        return http_end_reply_head(dialogue, view);
    view->has_ended_head = view_position(view) == view->packet_end;
    return http_begin_body(reader, 0);
}

CLOCKS_INLINE bool http_read_length(struct reader *reader, struct view *view)
{
    const __u32 most = least_of(view_left(view), 8);
    __u64 bytes = view_peek(view), length = reader->number;
    __u32 count = 0;

    for (; count < most && count < 8; count++, bytes >>= 8) {
        if (length >= LONGEST_BODY)
            return view_stop(view, OUTCOME_MALFORMED);
        if (is_digit(bytes))
            length = length * 10 + (__u8)bytes - '0';
        else if ((__u8)bytes != ' ' && (__u8)bytes != '\t')
            break;
    }
    view->at += count;
    reader->number = length;
    if (count == most)
        return true;
    return http_pass_header(reader, view);
}

CLOCKS_INLINE bool http_read_name(struct dialogue *dialogue, struct reader *reader,
                                  struct view *view, bool is_reply)
{
    int delimiter = token_scan(reader, view, ':', '\n');

    if (delimiter == NO_DELIMITER)
        delimiter = token_scan(reader, view, ':', '\n');
    if (delimiter != ':')
        return delimiter == NO_DELIMITER || reader_go(reader, HTTP_AT_LINE, 0);
    if (TOKEN_IS(reader, "content-length")) {
        reader->flags |= HTTP_HAS_LENGTH;
        reader->number = 0;
        return reader_go(reader, HTTP_AT_LENGTH, 0);
    }
    if (is_reply && TOKEN_IS(reader, "content-type"))
        return reader_go(reader, HTTP_AT_TYPE, 0);
    if (TOKEN_IS(reader, "transfer-encoding"))
        reader->flags |= HTTP_IS_CHUNKED;
    if (!is_reply && (TOKEN_IS(reader, "idempotency-key") || TOKEN_IS(reader, "x-idempotency-key")))
        dialogue->write.is_active = false;
    if (!is_reply && TOKEN_IS(reader, "expect"))
        dialogue->write.expects_continue = true;
    return http_pass_header(reader, view);
}

CLOCKS_INLINE bool http_read_line_start(struct dialogue *dialogue, struct reader *reader,
                                        struct view *view, bool is_reply)
{
    const __u16 first = view_peek(view);
    const bool has_return = (__u8)first == '\r';

    if ((__u8)first == '\n' || (first == WORD_OF("\r\n") && view_left(view) > 1)) {
        view->at += 1 + has_return;
        return http_end_head(dialogue, reader, view, is_reply);
    }
    view->at += has_return;
    return has_return || reader_go(reader, HTTP_AT_NAME, 0);
}

CLOCKS_INLINE bool http_read_type(struct dialogue *dialogue, struct view *view)
{
    struct reader *reader = &dialogue->in;
    const __u8 byte = view_peek(view);

    if (!reader->have && (byte == ' ' || byte == '\t')) {
        view->at++;
        return true;
    }
    if (token_scan(reader, view, '\n', '\n') == NO_DELIMITER)
        return true;
    dialogue->is_endless = dialogue->reply_began && TOKEN_IS(reader, "text/event-stream");
    return reader_go(reader, HTTP_AT_LINE, 0);
}

CLOCKS_INLINE bool http_read_chunk_size(struct reader *reader, struct view *view)
{
    const __u8 byte = view_peek(view), letter = (byte | 0x20) - 'a';

    if (!is_digit(byte) && letter > 5)
        return reader->flags & HTTP_HAS_DIGIT && (byte <= ' ' || byte == ';')
                   ? reader_go(reader, HTTP_AT_CHUNK_EXTENSION, 0)
                   : view_stop(view, OUTCOME_MALFORMED);
    reader->number = reader->number * 16 + (is_digit(byte) ? byte - '0' : letter + 10);
    reader->flags |= HTTP_HAS_DIGIT;
    view->at++;
    return reader->number < LONGEST_BODY || view_stop(view, OUTCOME_MALFORMED);
}

CLOCKS_INLINE bool http_end_chunk_line(struct reader *reader)
{
    const __u64 chunk_size = reader->number;

    reader->flags = chunk_size ? 0 : HTTP_IN_TRAILERS;
    reader->number = 0;
    return chunk_size ? reader_go(reader, HTTP_AT_CHUNK_SIZE, chunk_size + 2)
                      : reader_go(reader, HTTP_AT_LINE, 0);
}

/*
 * The stages of a message follow each other within one step where they can, since a return costs
 * as much as a stage on processors that guard against speculation.
 */
#define STAGE(reader, view, wanted, read)                                                          \
    if ((reader)->state == (wanted) && view_left(view) && !(reader)->skip && !(read))              \
    return false

/* All that lies between a message's first line and its end. Returns whether to go on. */
CLOCKS_INLINE bool http_read_rest(struct dialogue *dialogue, struct reader *reader,
                                  struct view *view, bool is_reply)
{
    STAGE(reader, view, HTTP_AT_REST_OF_LINE, http_pass_header(reader, view));
    STAGE(reader, view, HTTP_AT_LINE, http_read_line_start(dialogue, reader, view, is_reply));
    STAGE(reader, view, HTTP_AT_NAME, http_read_name(dialogue, reader, view, is_reply));
    STAGE(reader, view, HTTP_AT_LENGTH, http_read_length(reader, view));
    STAGE(reader, view, HTTP_AT_CHUNK_SIZE, http_read_chunk_size(reader, view));
    STAGE(reader, view, HTTP_AT_CHUNK_EXTENSION,
          !view_pass_line(view) || http_end_chunk_line(reader));
    return reader_pass_over(reader, view);
}
