/* Choosing the reader to try on a packet. The reader has the last word. */
#pragma once

#include "framing/http2.h"
#include "framing/mysql.h"
#include "framing/postgres.h"
#include "framing/tls.h"

/* These protocols open with text or numbers that no other has, so one byte is enough to start. */
CLOCKS_INLINE enum protocol recognise_opening(__u8 first, bool is_redis)
{
    if (first == '*' || (is_redis && is_letter(first)))
        return PROTOCOL_REDIS;
    if (first >= 'A' && first <= 'Z')
        return PROTOCOL_HTTP;
    return first == TLS_HANDSHAKE ? PROTOCOL_TLS : first ? PROTOCOL_OPAQUE : PROTOCOL_POSTGRES;
}

CLOCKS_INLINE bool starts_frame(const struct view *view, __u32 at)
{
    const __u8 *bytes = &view->bytes[known_below(at, VIEW_SIZE)];
    const struct http2_header header = http2_header_of(word_at(bytes), bytes[8]);

    return header.size <= HTTP2_USUAL_LARGEST_FRAME && http2_is_sound(&header, true);
}

CLOCKS_INLINE bool looks_like_http2(const struct view *view, __u32 length)
{
    const struct http2_header header = http2_header_of(word_at(view->bytes), view->bytes[8]);
    const __u32 end = HTTP2_HEADER_SIZE + header.size;

    /* The frame ends the packet, or another follows it. */
    if (!starts_frame(view, 0) ||
        (end != length && (end + HTTP2_HEADER_SIZE > view->end || !starts_frame(view, end))))
        return false;
    if (header.type == HTTP2_HEADERS)
        return header.stream % 2 && header.flags & HTTP2_END_HEADERS && header.size;
    if (header.type == HTTP2_DATA)
        return header.stream % 2 && header.flags <= HTTP2_END_STREAM && end == length;
    return header.flags <= 1 && (header.type == HTTP2_RST_STREAM || header.type == HTTP2_SETTINGS ||
                                 header.type == HTTP2_PING || header.type == HTTP2_WINDOW_UPDATE);
}

CLOCKS_INLINE bool looks_like_mysql(__u64 first, __u32 length)
{
    /* With the sequence id, which is 0 for a command. */
    const __u32 size = first;

    if (length <= MYSQL_HEADER_SIZE || size > length - MYSQL_HEADER_SIZE)
        return false;
    switch ((__u8)(first >> 32)) {
    case MYSQL_COM_QUERY:
    case MYSQL_COM_STMT_PREPARE:
        return size > 4;
    case MYSQL_COM_PING:
        return size == 1;
    case MYSQL_COM_STMT_CLOSE:
    case MYSQL_COM_STMT_RESET:
        return size == 5;
    case MYSQL_COM_STMT_EXECUTE:
        return size >= 10;
    default:
        return false;
    }
}

CLOCKS_INLINE bool looks_like_postgres(__u64 first, __u32 length)
{
    const __u8 type = first;
    const __u32 size = __builtin_bswap32(first >> 8);

    return (type == 'Q' || type == 'P' || type == 'B') && size > 4 && size < length;
}

/* A whole masked WebSocket frame, or a database replica's report. Neither is answered. */
CLOCKS_INLINE bool looks_like_stream(__u64 first, __u32 length)
{
    enum {
        MASK_SIZE = 4,
        LONGER = 126,
        MYSQL_REPLICA_ACK = 0xef,
    };
    const __u8 opcode = first & 0xbf, masked_size = (first >> 8) ^ 0x80;
    const __u32 frame_size = masked_size == LONGER ? 4 + MASK_SIZE + __builtin_bswap16(first >> 16)
                                                   : 2 + MASK_SIZE + masked_size;

    if (length > 13 &&
        first_bytes(first, 5) == ((__u64)MYSQL_REPLICA_ACK << 32 | (length - MYSQL_HEADER_SIZE)))
        return true;
    /* A MessagePack map starts the same way, and its first key passes for a size of 32 to 63. */
    if (opcode == 0x81 || opcode == 0x82 || opcode == 0x89 || opcode == 0x8a)
        return masked_size <= LONGER && masked_size / 32 != 1 && frame_size == length;
    return length >= POSTGRES_STANDBY_FEEDBACK_SIZE &&
           (first_bytes(first, 6) == WORD_OF("d\0\0\0\x26r") ||
            first_bytes(first, 6) == WORD_OF("d\0\0\0\x1dh"));
}

/* A packet that begins with a whole binary message, on a connection that is under way. */
CLOCKS_INLINE enum protocol recognise_midstream(const struct view *view, __u32 length)
{
    const __u64 first = word_at(view->bytes);

    if (length > TLS_HEADER_SIZE && tls_is_header(first) &&
        first_bytes(first, 3) == WORD_OF("\x17\x03\x03"))
        return PROTOCOL_TLS;
    if (looks_like_http2(view, length))
        return PROTOCOL_HTTP2;
    if (looks_like_mysql(first, length))
        return PROTOCOL_MYSQL;
    return looks_like_postgres(first, length) ? PROTOCOL_POSTGRES : PROTOCOL_OPAQUE;
}

/* Sets a reader on the view, which starts a packet or a new protocol, or else an outcome. */
FRAMING_GLOBAL int recognise(struct clocks *clocks, struct view *view)
{
    if (!clocks || !view)
        return 0;

    struct dialogue *dialogue = &clocks->dialogue;
    const __u64 first = word_at(view->bytes);
    const __u32 length = view->packet_end - view->seq;
    /* Where the thread was lost, a letter is likelier part of a value than an inline command. */
    const bool is_redis = terms_name_protocol(&clocks->terms, PROTOCOL_REDIS) && !dialogue->is_lost;
    const enum protocol joined =
        dialogue->is_midstream ? recognise_midstream(view, length) : PROTOCOL_OPAQUE;
    const enum protocol protocol = joined ?: recognise_opening(first, is_redis);

    if (dialogue->is_midstream && view->opens && !dialogue->is_lost &&
        !clocks->terms.barred_protocols && looks_like_stream(first, length))
        return view_stop(view, OUTCOME_STREAM);
    if (!protocol || (dialogue->is_lost && protocol != dialogue->protocol) ||
        (!view->opens && !dialogue->is_lost && protocol != PROTOCOL_REDIS))
        return view_stop(view, OUTCOME_FOREIGN);
    dialogue->out = (struct reader){.protocol = protocol, .next = view->seq};
    if (!dialogue->is_lost)
        __builtin_memset(&dialogue->key, 0, sizeof(dialogue->key));
    dialogue->is_guess =
        !dialogue->is_lost &&
        (joined || !view->opens || (dialogue->is_midstream && protocol == PROTOCOL_POSTGRES));
    /* PostgreSQL's sign is too weak to go by before its reader has reached a Sync. */
    if (joined && joined != PROTOCOL_POSTGRES && !dialogue_engage(clocks, view))
        return view_stop(view, OUTCOME_FOREIGN);
    return 0;
}
