/* A packet's way through the dialogue and the clocks. Plain C, like clocks.h. */
#pragma once

#include "exchange.h"
#include "framing/http_fields.h"
#include "segments.h"

/* Turns at which an unknown protocol is looked at again, for a switch to a known one. */
#define MAX_ATTEMPTS 64

struct passage {
    struct segment segment;
    struct edges edges;
    struct step step;
    __u32 payload; /* where it starts in the packet */
    /* What the hook may have to act on. */
    bool has_lost_framing, was_greeted;
    bool has_ended_head, has_ended_write; /* of a request that must not be sent twice */
};

/* These are in follow_sent.h and follow_received.h. */
FRAMING_EXTERN int follow_sent(PACKET *packet, struct clocks *clocks, struct passage *passage);
FRAMING_EXTERN int follow_received(PACKET *packet, struct clocks *clocks, struct passage *passage);

CLOCKS_INLINE bool passage_sends_new_bytes(const struct passage *passage)
{
    const struct segment *segment = &passage->segment;

    return segment->length &&
           seq_after(segment->seq + segment->syn + segment->length, passage->edges.snd_nxt);
}

/* Reads what is being sent. The caller may still keep the packet back from clocks_on_send(). */
CLOCKS_INLINE void passage_read_sent(PACKET *packet, struct clocks *clocks, struct passage *passage)
{
    struct dialogue *dialogue = &clocks->dialogue;

    if (!passage_sends_new_bytes(passage))
        return;
    /* It was a greeting that was waited for. */
    if (!dialogue->has_spoken && !dialogue->is_midstream && !dialogue->is_stuck)
        clocks->request_is_open = clocks->is_request = false;
    /* Until the handshake is over there is no telling where replies will start. */
    dialogue->is_midstream |= passage->segment.syn;
    passage->segment.meaning = MEANS_NOTHING;
    if (!passage->segment.syn && (dialogue->out.protocol || dialogue->is_lost ||
                                  dialogue->attempts < MAX_ATTEMPTS || dialogue->handover))
        follow_sent(packet, clocks, passage);
    dialogue->has_spoken = true;
    dialogue->is_stuck = false;
    if (dialogue->grip != GRIP_SEALED)
        passage->segment.meaning = dialogue->grip == GRIP_OPAQUE ? MEANS_TURN : MEANS_FRAMED;
}

CLOCKS_INLINE void passage_take_close(struct clocks *clocks, struct replies *replies)
{
    const struct dialogue *dialogue = &clocks->dialogue;

    /* That is how a body of no stated length ends. */
    if (dialogue->protocol == PROTOCOL_HTTP && dialogue->in.skip > LONGEST_BODY) {
        replies->finished++;
        replies->errors += dialogue->in.code >= 500;
    } else {
        replies->missing = exchange_unanswered(clocks);
    }
    /* No reply is to come, and that is no loss of framing. */
    clocks_change_grip(clocks, GRIP_UNTIMED);
}

CLOCKS_INLINE void passage_receive(PACKET *packet, struct clocks *clocks, struct passage *passage)
{
    struct dialogue *dialogue = &clocks->dialogue;
    struct segment *segment = &passage->segment;
    const bool went_by_turns = dialogue_goes_by_turns(dialogue);

    if (segment->length && !segment->syn) {
        if (LOAD(dialogue->in.protocol) || !dialogue->has_spoken)
            follow_received(packet, clocks, passage);
        dialogue->has_spoken = true;
    }
    if (!went_by_turns && !dialogue->is_stuck)
        segment->meaning = MEANS_FRAMED;
    /* An HTTP/2 server's ping is not more of its last reply. */
    if (dialogue->protocol == PROTOCOL_TLS && dialogue->tls.offered != ALPN_HTTP1 &&
        !clocks->request_is_open && segment->meaning == MEANS_TURN &&
        is_ping_length(segment->length - TLS_HEADER_SIZE))
        segment->meaning = MEANS_NOTHING;
    clocks_on_receive(clocks, segment, &passage->edges, &passage->step);
    if (dialogue->grip == GRIP_SEALED)
        tls_review_replies(clocks, segment->length, &passage->step.replies);
    if (segment->fin && dialogue->grip == GRIP_FRAMED &&
        segment->seq + segment->length == dialogue->in.next)
        passage_take_close(clocks, &passage->step.replies);
}
