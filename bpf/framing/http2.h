/* HTTP/2 frames (RFC 9113). Only their headers are read. */
#pragma once

#include "framing/streams.h"

#define HTTP2_HEADER_SIZE 9
#define HTTP2_STREAM_BITS 0x7fffffff
#define HTTP2_USUAL_LARGEST_FRAME 16384
#define HTTP2_END_STREAM 1
#define HTTP2_END_HEADERS 4

enum http2_type {
    HTTP2_DATA = 0,
    HTTP2_HEADERS = 1,
    HTTP2_PRIORITY = 2,
    HTTP2_RST_STREAM = 3,
    HTTP2_SETTINGS = 4,
    HTTP2_PING = 6,
    HTTP2_GOAWAY = 7,
    HTTP2_WINDOW_UPDATE = 8,
    HTTP2_CONTINUATION = 9,
    HTTP2_LAST_EXTENSION = 0x10,
};

enum http2_state {
    HTTP2_AT_HEADER,
    HTTP2_AT_LAST_STREAM,
    HTTP2_AT_END,
};

struct http2_header {
    __u32 size, stream;
    __u8 type, flags;
};

CLOCKS_INLINE struct http2_header http2_header_of(__u64 first, __u8 ninth)
{
    const __u64 word = __builtin_bswap64(first);

    return (struct http2_header){word >> 40, ((__u32)word << 8 | ninth) & HTTP2_STREAM_BITS,
                                 word >> 32, word >> 24};
}

/* Unknown types are allowed, but mid-stream they are likelier to be no frame at all. */
CLOCKS_INLINE bool http2_is_sound(const struct http2_header *header, bool is_midstream)
{
    switch (header->type) {
    case HTTP2_DATA:
    case HTTP2_HEADERS:
        return header->stream;
    case HTTP2_RST_STREAM:
        return header->size == 4 && header->stream;
    case HTTP2_SETTINGS:
        return header->size % 6 == 0 && !header->stream;
    case HTTP2_PING:
        return header->size == 8 && !header->stream;
    case HTTP2_GOAWAY:
        return header->size >= 8 && !header->stream;
    case HTTP2_WINDOW_UPDATE:
        return header->size == 4;
    default:
        return !is_midstream || header->type <= HTTP2_LAST_EXTENSION;
    }
}

/* Leaves the frame's type, flags and stream (in `left`) in the reader, and its size in `skip`. */
CLOCKS_INLINE bool http2_read_header(struct reader *reader, struct view *view, bool is_midstream)
{
    if (!token_gather(reader, view, HTTP2_HEADER_SIZE))
        return false;

    const struct http2_header header = http2_header_of(reader->token[0], reader->token[1]);

    if (!http2_is_sound(&header, is_midstream))
        return view_stop(view, OUTCOME_MALFORMED);
    reader->type = header.type;
    reader->flags = header.flags;
    reader->left = header.stream;
    return reader_go(reader, HTTP2_AT_END, header.size);
}

CLOCKS_INLINE bool http2_carries_message(const struct reader *reader)
{
    return reader->state == HTTP2_AT_END && reader->type <= HTTP2_HEADERS;
}

CLOCKS_INLINE bool http2_send_header(struct clocks *clocks, struct view *view)
{
    struct dialogue *dialogue = &clocks->dialogue;
    struct reader *reader = &dialogue->out;

    if (!reader->have)
        dialogue->began_at = view->now;
    if (!http2_read_header(reader, view, dialogue->is_midstream))
        return false;
    /* Mid-stream, any frame may be the first to show how many streams there have been. */
    if (reader->left <= dialogue->multiplex.last_stream || reader->type == HTTP2_PRIORITY ||
        (reader->type != HTTP2_HEADERS && !dialogue->is_midstream))
        return true;
    dialogue->multiplex.last_stream = reader->left;
    if (reader->type != HTTP2_HEADERS)
        return true;
    if (dialogue_is_engaged(clocks, view))
        streams_open(clocks, reader->left, dialogue->began_at);
    view->has_asked = true;
    return !view->outcome;
}

CLOCKS_INLINE bool http2_send(struct clocks *clocks, struct view *view)
{
    struct reader *reader = &clocks->dialogue.out;

    if (reader->state == HTTP2_AT_HEADER)
        return view_left(view) && http2_send_header(clocks, view);
    reader->state = HTTP2_AT_HEADER;
    if (reader->type > HTTP2_HEADERS && reader->type != HTTP2_RST_STREAM &&
        reader->type != HTTP2_CONTINUATION)
        return true;
    /* `phase` says that the stream ends with this frame, or with the last of its headers. */
    if (reader->type != HTTP2_CONTINUATION)
        reader->phase = reader->flags & HTTP2_END_STREAM;

    struct multiplex *multiplex = &clocks->dialogue.multiplex;
    struct stream *stream = streams_get(clocks, reader->left);
    const bool is_upload = !stream || view->now - stream->began_at > UPLOAD_AGE_NS;

    view->has_moved |= reader->type == HTTP2_DATA && is_upload;
    if (reader->type == HTTP2_RST_STREAM) {
        if (stream)
            stream_close(stream, reader->left);
        else if (multiplex->untimed > LOAD(multiplex->finished))
            multiplex->untimed--;
    } else if (stream && reader->phase &&
               (reader->type == HTTP2_DATA || reader->flags & HTTP2_END_HEADERS)) {
        STORE(stream->sent_at, view->now);
        view->has_asked = true;
        if (is_upload)
            clocks->awaited_end = view->packet_end;
    }
    return true;
}

CLOCKS_INLINE void http2_end_stream(struct clocks *clocks, __u32 id)
{
    struct multiplex *multiplex = &clocks->dialogue.multiplex;
    struct stream *stream = streams_get(clocks, id);

    if (stream)
        stream_close(stream, id);
    else if (id % 2 && LOAD(multiplex->untimed) > multiplex->finished)
        multiplex->finished++;
}

CLOCKS_INLINE bool http2_receive_goaway(struct clocks *clocks, struct view *view)
{
    struct reader *reader = &clocks->dialogue.in;

    if (!token_gather(reader, view, 4))
        return false;

    const __u32 first_refused = (token_big_endian(reader, 0, 4) & HTTP2_STREAM_BITS) + 1;

    STORE(clocks->dialogue.multiplex.first_refused, first_refused);
    for (int slot = 0; slot < MAX_STREAMS; slot++) {
        struct stream *stream = &clocks->dialogue.streams[slot];
        const __u32 id = LOAD(stream->id);

        if (id >= first_refused)
            stream_close(stream, id);
    }
    return reader_go(reader, HTTP2_AT_END, reader->number);
}

CLOCKS_INLINE bool http2_receive(struct clocks *clocks, struct view *view)
{
    struct reader *reader = &clocks->dialogue.in;
    struct stream *stream;

    if (reader->state == HTTP2_AT_LAST_STREAM)
        return http2_receive_goaway(clocks, view);
    if (reader->state == HTTP2_AT_END) {
        const bool is_message = http2_carries_message(reader);

        view->has_moved |= is_message;
        if (is_message ? reader->flags & HTTP2_END_STREAM : reader->type == HTTP2_RST_STREAM)
            http2_end_stream(clocks, reader->left);
        reader->state = HTTP2_AT_HEADER;
    }
    if (!view_left(view) || !http2_read_header(reader, view, clocks->dialogue.is_midstream))
        return false;
    if (clocks->dialogue.is_unproven && (reader->skip > HTTP2_USUAL_LARGEST_FRAME ||
                                         reader->left > clocks->dialogue.multiplex.last_stream))
        return view_stop(view, OUTCOME_MALFORMED);
    clocks->dialogue.is_guess = false;
    if (reader->type == HTTP2_GOAWAY) {
        reader->number = reader->skip - 4;
        return reader_go(reader, HTTP2_AT_LAST_STREAM, 0);
    }
    if (reader->type == HTTP2_HEADERS && (stream = streams_get(clocks, reader->left)))
        stream_answer(clocks, stream, view);
    return true;
}

DEFINE_READER(http2_read_sent, out, http2_send)
DEFINE_READER(http2_read_received, in, http2_receive)
