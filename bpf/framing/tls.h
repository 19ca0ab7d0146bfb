/* TLS 1.2 and 1.3. The clocks go by turns, and this says what each record means for them. */
#pragma once

#include "framing/mysql.h"
#include "framing/tls_calls.h"

/* A record as long as a TLS 1.3 Finished ends the handshake, and shows the overhead. */
CLOCKS_INLINE bool tls_take_finished(struct tls_session *tls, __u32 length)
{
    const __u32 overhead = length - 4 - tls->hash_size;

    if (overhead != TLS13_OVERHEAD && overhead != TLS13_PADDED_OVERHEAD &&
        overhead != TLS13_SHORT_TAG_OVERHEAD)
        return false;
    tls->overhead = overhead;
    tls->is_version_13 = true;
    tls->phase = TLS_OPEN;
    tls->sent = 0;
    tls->has_asked = false;
    return true;
}

/* In TLS 1.2 the server answers the client's key exchange. Nothing answers a Finished alone. */
CLOCKS_INLINE enum meaning tls_meaning_in_handshake(struct tls_session *tls, __u8 content,
                                                    __u32 length)
{
    if (content == TLS_HANDSHAKE && !(tls->has_changed_cipher && length <= TLS12_LONGEST_FINISHED))
        return MEANS_TURN;
    if (content == TLS_HANDSHAKE) {
        tls->overhead = length - TLS12_FINISHED_SIZE;
        tls->offered = tls->chosen ?: tls->offered & ALPN_HTTP1;
        tls->phase = TLS_OPEN;
        tls->sent = 0;
    }
    tls->has_changed_cipher |= content == TLS_CHANGE_CIPHER;
    /* Data before the server has spoken is early data, and part of the opening. */
    if (content != TLS_DATA || !tls->has_heard)
        return content == TLS_ALERT ? MEANS_NOTHING : MEANS_MORE;

    if (tls_take_finished(tls, length) || length >= TLS_FULL_RECORD)
        return MEANS_NOTHING;
    /* The first may be a certificate or a whole flight, so the second may be a request already. */
    if (tls->sent)
        tls->phase = TLS_UNSEEN_HANDSHAKE;
    tls->sent = 1;
    return MEANS_NOTHING;
}

CLOCKS_INLINE enum meaning tls_meaning_in_http2(struct tls_session *tls, __u32 size)
{
    const bool is_preface =
        tls->sent == 1 && (size == PREFACE_SIZE || is_settings_size(size - PREFACE_SIZE, 6));
    const bool is_settings = tls->owes_settings && is_settings_size(size, 6);

    tls->has_sent_preface |= is_preface;
    tls->owes_settings = is_preface && size == PREFACE_SIZE;
    if (is_preface || is_settings)
        return MEANS_NOTHING;
    /* Before the first request there is little to control, and that request is a long one. */
    if (!is_control_size(size) || (!tls->has_asked && size > 2 * RESET_SIZE))
        return MEANS_TURN;
    /* With no sign of HTTP/2 so far, the server has chosen HTTP/1, and these are not resets. */
    if (size >= 5 * RESET_SIZE && tls->offered & ALPN_HTTP1 &&
        !(tls->has_sent_preface | tls->has_sent_control))
        return MEANS_TURN;
    tls->has_sent_control = true;
    return meaning_of_control(size);
}

CLOCKS_INLINE enum meaning tls_meaning_of_data(struct dialogue *dialogue, __u32 length, __u64 now)
{
    struct tls_session *tls = &dialogue->tls;
    const __u32 size = length - tls->overhead;

    tls->sent += tls->sent < 255;
    /* What passed for a request was the certificate's signature, which Finished follows at once. */
    if (tls->phase == TLS_UNSEEN_HANDSHAKE)
        return tls->hash_size && tls->sent == 3 && now - tls->asked_at < TOGETHER_NS &&
                       tls_take_finished(tls, length)
                   ? MEANS_WITHDRAWAL
                   : meaning_of_bare_length(length);
    if (!size || (size == TLS_ALERT_SIZE && tls->is_version_13))
        return MEANS_NOTHING;
    if (dialogue->inner == PROTOCOL_MYSQL)
        return size == MYSQL_CLOSE_SIZE ? MEANS_NOTHING : MEANS_TURN;
    if (dialogue->inner == PROTOCOL_POSTGRES)
        return size == POSTGRES_STANDBY_STATUS_SIZE || size == POSTGRES_STANDBY_FEEDBACK_SIZE
                   ? MEANS_NOTHING
                   : MEANS_TURN;
    if (tls->offered & ALPN_HTTP2)
        return tls_meaning_in_http2(tls, size);
    return tls->offered & ALPN_HTTP1 && size < SHORTEST_HTTP_REQUEST ? MEANS_MORE : MEANS_TURN;
}

CLOCKS_INLINE bool tls_send_header(struct clocks *clocks, struct view *view)
{
    struct dialogue *dialogue = &clocks->dialogue;
    struct reader *reader = &dialogue->out;
    struct tls_session *tls = &dialogue->tls;

    const bool was_open = tls->phase == TLS_OPEN;

    if (!tls_read_header(reader, view))
        return false;
    reader->type = MEANS_TURN;
    if (dialogue->grip != GRIP_SEALED)
        return reader->phase == TLS_HANDSHAKE && reader->number > 6
                   ? reader_go(reader, TLS_AT_HELLO, 0)
                   : view_stop(view, OUTCOME_FOREIGN);
    if (tls->phase == TLS_IN_HANDSHAKE)
        reader->type = tls_meaning_in_handshake(tls, reader->phase, reader->number);
    if (tls->phase == TLS_UNSEEN_HANDSHAKE || was_open) {
        reader->type = reader->phase == TLS_DATA
                           ? tls_meaning_of_data(dialogue, reader->number, view->now)
                           : MEANS_NOTHING;
        /* The caller has taken what came for its reply. */
        tls->has_replied |= reader->type == MEANS_TURN && tls->may_have_replied;
        tls->has_asked |= reader->type == MEANS_TURN;
        /* gRPC offers only h2, and its streams carry messages that get no answer. */
        clocks->is_request = tls->is_web || dialogue->inner;
        tls_note_sent(dialogue);
    }
    return tls_pass_record(reader, view);
}

CLOCKS_INLINE bool tls_send(struct clocks *clocks, struct view *view)
{
    struct reader *reader = &clocks->dialogue.out;
    struct tls_session *tls = &clocks->dialogue.tls;

    if (reader->state > TLS_AT_END)
        return tls_read_hello(clocks, reader, view, false);
    if (reader->state == TLS_AT_END) {
        if (reader->type == MEANS_TURN || reader->type == MEANS_WITHDRAWAL) {
            view->meaning = reader->type;
            tls->asked_at = reader->type == MEANS_TURN && tls->has_asked ? view->now : 0;
        } else if (reader->type == MEANS_MORE && view->meaning == MEANS_NOTHING) {
            view->meaning = MEANS_MORE;
        }
        reader->state = TLS_AT_START;
    }
    return tls_send_header(clocks, view);
}

/* Whether a record is among an HTTP/2 server's opening frames, which end with a SETTINGS ACK. */
CLOCKS_INLINE bool tls_opens_http2(struct tls_session *tls, __u32 size)
{
    const bool is_certain = tls->has_sent_preface || tls->offered == ALPN_HTTP2 || !tls->has_asked;
    const bool may_be_settings = is_certain && !tls->has_settings;

    if (!(tls->offered & ALPN_HTTP2) || tls->has_settings_ack)
        return false;
    /* An empty SETTINGS is as long as an ACK. Taking it for one only ends the watch early. */
    if (size == SETTINGS_ACK_SIZE || size == SETTINGS_ACK_SIZE + RESET_SIZE ||
        (may_be_settings && is_settings_size(size - SETTINGS_ACK_SIZE, 8)))
        tls->has_settings_ack = true;
    /* Until then the server has no stream to reset, so this is a window update. */
    else if (size != RESET_SIZE && !(may_be_settings && is_settings_size(size, 8)))
        return false;
    tls->has_settings = true;
    return true;
}

/*
 * The first records after the handshake may be the server's own opening. Taking a reply for one of
 * those would end a healthy connection, so all else is a reply, and ends the watch.
 */
CLOCKS_INLINE enum meaning tls_meaning_of_answer(struct tls_session *tls, __u32 length,
                                                 bool is_early)
{
    const __u32 index = tls->received++;
    const bool may_be_reply = tls->has_asked && !is_early;
    const bool may_be_ticket = index ? index == 1 && length == tls->ticket_size
                                     : tls->is_version_13 && is_ticket_length(length);

    tls->possible_ticket = may_be_ticket ? length : 0;
    /* One ticket before the request and as long a record after it may be a ticket and the reply. */
    if (index && may_be_ticket && may_be_reply == tls->may_have_replied) {
        tls->may_have_replied = false;
        return tls->has_asked && tls->asked_at ? MEANS_NO_REPLY : MEANS_NOTHING;
    }
    if (tls_opens_http2(tls, length - (tls->is_version_13 ? TLS13_OVERHEAD : tls->overhead)))
        return MEANS_NOTHING;
    /* A resumed session gets one ticket, not two. */
    if (!index && may_be_ticket && !tls->is_resumed) {
        tls->ticket_size = length;
        tls->may_have_replied = may_be_reply;
    } else {
        tls->has_replied |= may_be_reply;
        /* It may have held the acknowledgement, among other frames. */
        tls->has_settings_ack |= tls->has_settings || index > 1 || !tls->is_version_13;
    }
    return tls->has_asked && is_early ? MEANS_NOTHING : MEANS_TURN;
}

CLOCKS_INLINE bool tls_receive(struct clocks *clocks, struct view *view)
{
    struct reader *reader = &clocks->dialogue.in;
    struct tls_session *tls = &clocks->dialogue.tls;

    if (reader->state > TLS_AT_END)
        return tls_read_hello(clocks, reader, view, true);
    reader->state = TLS_AT_START;
    if (!view_left(view))
        return false;
    if (tls->phase == TLS_UNSEEN_HANDSHAKE || tls->has_replied ||
        tls->received >= TLS_RECORDS_WATCHED)
        return view_stop(view, OUTCOME_DONE);
    if (!tls_read_header(reader, view))
        return false;
    reader->type = tls->phase == TLS_OPEN && reader->phase == TLS_DATA
                       ? tls_meaning_of_answer(tls, reader->number, view->is_early)
                       : MEANS_TURN;
    if (reader->type != MEANS_NOTHING)
        view->meaning = reader->type;
    if (tls->phase == TLS_IN_HANDSHAKE && !tls->has_heard && reader->phase == TLS_HANDSHAKE &&
        reader->number > 6) {
        tls->has_heard = true;
        return reader_go(reader, TLS_AT_HELLO, 0);
    }
    return tls_pass_record(reader, view);
}

DEFINE_READER(tls_read_sent, out, tls_send)
DEFINE_READER(tls_read_received, in, tls_receive)
