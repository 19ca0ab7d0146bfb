/* What each segment, sent or received, does to the clocks. Plain C, like clocks.h. */
#pragma once

#include "clocks.h"

/* Linux's default ceiling on a receive buffer: how much of an upload a peer may hold unread. */
#define PEER_BUFFER_BYTES (6U << 20)

/* A live peer ignores window probes that come close together, and one or two may be lost. */
#define PROBES_SPACED_NS NS_PER_S
#define PROBES_FORGIVEN 2

CLOCKS_INLINE void clocks_note_stall(struct clocks *clocks, const struct edges *edges,
                                     struct step *step)
{
    if (clocks->stalled_at)
        return;
    clocks->stalled_seq = edges->snd_nxt;
    clocks->stalled_at = step_now(step);
}

/*
 * A slow reader may still be draining its buffer long after it has acknowledged an upload's last
 * byte, and no packet shows that. Allow it the time that a buffer's worth has taken since the first
 * stall. The buffer held what went before the stall; it may have doubled since, or grown by all
 * that came after, up to the ceiling.
 */
CLOCKS_INLINE __u64 clocks_drain_time(const struct clocks *clocks, __u64 now)
{
    if (!clocks->stalled_at || now < clocks->stalled_at)
        return 0;

    const __u64 before = clocks->stalled_seq - clocks->request_start;
    const __u64 after = clocks->request_end - clocks->stalled_seq;
    const __u64 buffer = 2 * before + (after < PEER_BUFFER_BYTES ? after : PEER_BUFFER_BYTES);
    /* A window reopens only when a sixteenth of the buffer is free, however little is then sent. */
    const __u64 drained = after > before / 16 ? after : before / 16 + 1;

    return (now - clocks->stalled_at) / 1024 * (buffer * 1024 / drained);
}

CLOCKS_INLINE void clocks_open_request(struct clocks *clocks, __u32 start)
{
    /* A reported read that ended without data would otherwise hide this call's timeout. */
    if (LOAD(clocks->since[DEADLINE_READ]) & SINCE_REPORTED)
        STORE(clocks->since[DEADLINE_READ], 0);
    clocks->request_start = start;
    clocks->stalled_at = 0;
    STORE(clocks->request_is_open, true);
}

CLOCKS_INLINE void clocks_time_turn(struct clocks *clocks, struct step *step)
{
    STORE(clocks->since[DEADLINE_IDLE], 0);
    clock_start(clocks, DEADLINE_TOTAL, step);
    clocks->limit_at_start[DEADLINE_RESPONSE] = clocks->terms.limit_ns[DEADLINE_RESPONSE];
}

/* Bytes that ask for nothing. A wait that is under way must still find its request last. */
CLOCKS_INLINE void clocks_send_aside(struct clocks *clocks, __u32 end, enum meaning meaning,
                                     struct step *step)
{
    clocks->request_end = end;
    if (clocks->request_is_open && meaning != MEANS_WITHDRAWAL)
        return;
    STORE(clocks->since[DEADLINE_RESPONSE], 0);
    /* What these bytes draw from the peer would pass for more of the last reply. */
    STORE(clocks->since[DEADLINE_TOTAL], 0);
    STORE(clocks->request_is_open, false);
    clock_start(clocks, DEADLINE_IDLE, step);
}

CLOCKS_INLINE void clocks_send_new_bytes(struct clocks *clocks, __u32 end, enum meaning meaning,
                                         const struct edges *edges, struct step *step)
{
    const __u64 now = step_now(step);
    const __u32 read_to = LOAD(clocks->dialogue.in.next);
    const bool opens = !clocks->request_is_open || seq_after(edges->rcv_nxt, clocks->reply_start);

    if (meaning == MEANS_NOTHING || meaning == MEANS_WITHDRAWAL ||
        (meaning == MEANS_MORE && opens)) {
        clocks_send_aside(clocks, end, meaning, step);
        return;
    }
    if (opens)
        clocks_open_request(clocks, edges->snd_nxt);
    clocks->request_end = end;
    /* What the reader has seen may still be waiting for the socket's lock. */
    clocks->reply_start = LOAD(clocks->dialogue.in.protocol) && seq_after(read_to, edges->rcv_nxt)
                              ? read_to
                              : edges->rcv_nxt;
    clocks->drain_ns = clocks_drain_time(clocks, now);
    if (meaning == MEANS_FRAMED) {
        clock_start(clocks, DEADLINE_IDLE, step);
        return;
    }
    if (opens)
        clocks_time_turn(clocks, step);
    /*
     * One sequence number of slack: a FIN may be queued behind the request. What is queued behind a
     * whole record may be no part of it, so there the verdict decides.
     */
    if (meaning == MEANS_PART ||
        (seq_after(edges->write_seq, end + 1) && clocks->dialogue.grip != GRIP_SEALED))
        STORE(clocks->since[DEADLINE_RESPONSE], 0);
    else
        clock_set(clocks, DEADLINE_RESPONSE, now, step);
}

CLOCKS_INLINE void clocks_await_ack(struct clocks *clocks, bool is_first, struct step *step)
{
    if (is_first || !LOAD(clocks->since[DEADLINE_ACK]))
        clock_start(clocks, DEADLINE_ACK, step);
    if (is_first || !LOAD(clocks->since[DEADLINE_WRITE]))
        clock_start(clocks, DEADLINE_WRITE, step);
}

/* A window probe is the only sign of data that was queued after the window closed. */
CLOCKS_INLINE void clocks_probe_window(struct clocks *clocks, const struct segment *segment,
                                       const struct edges *edges, struct step *step)
{
    const __u64 blocked_since = LOAD(clocks->since[DEADLINE_WRITE]);

    clocks_note_stall(clocks, edges, step);
    if (!blocked_since)
        clock_start(clocks, DEADLINE_WRITE, step);
    if (segment->seq != edges->snd_una - 1 || !blocked_since ||
        step_now(step) < blocked_since + PROBES_SPACED_NS)
        return;
    if (clocks->probes < PROBES_FORGIVEN)
        clocks->probes++;
    else if (!LOAD(clocks->since[DEADLINE_ACK]))
        clock_start(clocks, DEADLINE_ACK, step);
}

/* A segment is leaving. The socket is locked, and snd_nxt does not count the segment yet. */
CLOCKS_INLINE void clocks_on_send(struct clocks *clocks, const struct segment *segment,
                                  const struct edges *edges, struct step *step)
{
    const __u32 end = segment->seq + segment->syn + segment->length;
    const bool is_new = seq_after(end, edges->snd_nxt);

    if (segment->syn) {
        if (is_new)
            clock_start(clocks, DEADLINE_CONNECT, step);
        /* Fast Open data: its clock starts in clocks_take_handshake(). */
        if (is_new && segment->length) {
            clocks_open_request(clocks, segment->seq);
            clocks_time_turn(clocks, step);
            clocks->request_end = end;
        }
        return;
    }
    if (!segment->length) {
        if (edges->window_closed && edges->write_seq != edges->snd_nxt)
            clocks_probe_window(clocks, segment, edges, step);
        return;
    }
    clocks_await_ack(clocks, is_new && edges->snd_una == edges->snd_nxt, step);
    if (is_new)
        clocks_send_new_bytes(clocks, end, segment->meaning, edges, step);
}

/* A segment was lost inside this host, to a firewall or for want of a route. It counts as sent. */
CLOCKS_INLINE void clocks_on_local_drop(struct clocks *clocks, __u32 length,
                                        const struct edges *edges, struct step *step)
{
    const __u32 queued = edges->write_seq - edges->snd_nxt;

    if (!queued || edges->snd_una != edges->snd_nxt || edges->window_closed)
        return;
    clocks_await_ack(clocks, false, step);
    if (length < queued || (clocks->request_is_open && clocks->request_end == edges->write_seq))
        return;
    if (!dialogue_goes_by_turns(&clocks->dialogue)) {
        /* A request that is owed a reply has the clocks already. */
        if (clocks->dialogue.grip != GRIP_FRAMED || calls_pending(&clocks->dialogue))
            return;
        clocks->request_is_open = false;
        clocks->extra_ns[0] = clocks->extra_ns[1] = 0;
        clocks->dialogue.is_stuck = true;
    } else if (!clocks->request_is_open) {
        clocks->is_request = false;
    }
    clocks_send_new_bytes(clocks, edges->write_seq, MEANS_TURN, edges, step);
}

/* Whether the request is still on its way, or a window update shows that the peer is reading it. */
CLOCKS_INLINE bool clocks_request_moves(const struct clocks *clocks, const struct segment *segment,
                                        const struct edges *edges)
{
    const __u32 end = clocks->dialogue.grip == GRIP_FRAMED ? clocks->awaited_end : edges->snd_nxt;

    if (seq_after(segment->ack, edges->snd_una))
        return seq_after(end, segment->ack);
    return end == edges->snd_nxt && !segment->length && segment->window > clocks->window;
}

CLOCKS_INLINE void clocks_take_ack(struct clocks *clocks, const struct segment *segment,
                                   const struct edges *edges, struct step *step)
{
    const bool advances = seq_after(segment->ack, edges->snd_una);
    const bool in_flight = seq_after(edges->snd_nxt, segment->ack);
    const bool is_held_back =
        seq_after(edges->write_seq, segment->ack) && (!segment->window || edges->window_closed);

    /* A peer that answers but takes nothing is alive: wait for the next retransmission. */
    if (advances && in_flight && segment->window)
        clock_renew(clocks, DEADLINE_ACK, step);
    else
        clock_stop(clocks, DEADLINE_ACK, step);

    if (is_held_back && !in_flight)
        clocks_note_stall(clocks, edges, step);
    if (clocks_request_moves(clocks, segment, edges))
        clock_renew(clocks, DEADLINE_RESPONSE, step);
    clocks->window = segment->window;
    clocks->probes = 0;
    if (!advances)
        return;
    /* Queued data behind an open window is the sender's own doing: pacing, or a cork. */
    if (in_flight || is_held_back)
        clock_renew(clocks, DEADLINE_WRITE, step);
    else
        clock_stop(clocks, DEADLINE_WRITE, step);
}

/*
 * The end of a reply cannot be seen, so `total` acts on one only when more of it comes after the
 * deadline. Bytes that follow a silence as long as the deadline are taken for something else.
 */
CLOCKS_INLINE void clocks_continue_reply(struct clocks *clocks, struct step *step)
{
    const __u64 since = LOAD(clocks->since[DEADLINE_TOTAL]);
    const __u64 limit = clock_limit(clocks, DEADLINE_TOTAL);
    const __u64 now = step_now(step);

    if (!since || !limit || now < since + limit)
        return;
    if (clocks->overrun_at < since + limit && now < LOAD(clocks->since[DEADLINE_IDLE]) + limit) {
        clocks->overrun_at = now;
        step->started |= 1U << DEADLINE_TOTAL;
    }
    if (clocks->overrun_at >= since + limit && now < clocks->overrun_at + FENCE_LEASE_NS)
        step->is_late = clocks->terms.mode == MODE_ENFORCE;
    else
        __sync_val_compare_and_swap(&clocks->since[DEADLINE_TOTAL], since, 0);
}

CLOCKS_INLINE void clocks_take_reply(struct clocks *clocks, bool is_end, struct step *step)
{
    if (is_end || LOAD(clocks->since[DEADLINE_TOTAL]) & SINCE_REPORTED)
        clock_stop(clocks, DEADLINE_TOTAL, step);
    else if (!clocks->request_is_open)
        clocks_continue_reply(clocks, step);
    clocks_end_response(clocks, step);
}

CLOCKS_INLINE void clocks_take_payload(struct clocks *clocks, const struct segment *segment,
                                       struct step *step)
{
    const enum meaning meaning = segment->fin ? MEANS_TURN : segment->meaning;

    /* The thread may need more than this (MSG_WAITALL). If it wakes, the verdict sees that. */
    clock_renew(clocks, DEADLINE_READ, step);
    if (meaning == MEANS_NO_REPLY && !clocks->request_is_open) {
        STORE(clocks->since[DEADLINE_IDLE], 0);
        STORE(clocks->request_is_open, true);
        clock_set(clocks, DEADLINE_RESPONSE, clocks->dialogue.tls.asked_at, step);
        step->started |= 1U << DEADLINE_TOTAL;
    }
    if (meaning != MEANS_TURN && meaning != MEANS_FRAMED && clocks->request_is_open) {
        if (seq_after(segment->seq + segment->length, clocks->reply_start))
            clocks->reply_start = segment->seq + segment->length;
        if (meaning == MEANS_MORE)
            clock_renew(clocks, DEADLINE_RESPONSE, step);
        return;
    }
    if (meaning == MEANS_TURN && clocks->request_is_open && segment->meaning == MEANS_TURN)
        step->replies = (struct replies){
            .since = LOAD(clocks->since[DEADLINE_RESPONSE]) & ~SINCE_REPORTED,
            .begun = segment->length > 0,
            .finished = segment->length > 0,
            .missing = !segment->length && clocks_expect_reply(clocks),
        };
    if (meaning == MEANS_TURN)
        clocks_take_reply(clocks, segment->fin, step);
    STORE(clocks->request_is_open, false);
    clock_start(clocks, DEADLINE_IDLE, step);
}

/* The server is to speak first, as if the connection itself were a request. */
CLOCKS_INLINE void clocks_await_greeting(struct clocks *clocks, __u64 since, __u32 snd_nxt,
                                         struct step *step)
{
    clocks->request_start = clocks->request_end = snd_nxt;
    clocks->is_request = true;
    clocks->limit_at_start[DEADLINE_RESPONSE] = clocks->terms.limit_ns[DEADLINE_RESPONSE];
    STORE(clocks->request_is_open, true);
    STORE(clocks->since[DEADLINE_IDLE], 0);
    clock_set(clocks, DEADLINE_RESPONSE, since, step);
    clock_set(clocks, DEADLINE_TOTAL, since, step);
}

CLOCKS_INLINE void clocks_take_handshake(struct clocks *clocks, const struct segment *segment,
                                         struct step *step)
{
    if (!LOAD(clocks->since[DEADLINE_CONNECT]))
        return;
    clock_stop(clocks, DEADLINE_CONNECT, step);
    clocks->reply_start = segment->seq + 1;
    clocks->window = segment->window;
    if (clocks->request_is_open)
        clock_start(clocks, DEADLINE_RESPONSE, step);
    else if (clocks->dialogue.has_greeted_before ||
             terms_name_protocol(&clocks->terms, PROTOCOL_MYSQL))
        clocks_await_greeting(clocks, step_now(step), segment->ack, step);
    else
        clock_start(clocks, DEADLINE_IDLE, step);
}

/*
 * A segment has arrived. TCP has not checked it and the edges may lag, so a stray or repeated one
 * can pass for progress.
 */
CLOCKS_INLINE void clocks_on_receive(struct clocks *clocks, const struct segment *segment,
                                     const struct edges *edges, struct step *step)
{
    if (segment->syn) {
        clocks_take_handshake(clocks, segment, step);
        return;
    }
    clocks_take_ack(clocks, segment, edges, step);
    if (segment->fin ||
        (segment->length && seq_after(segment->seq + segment->length, edges->rcv_nxt)))
        clocks_take_payload(clocks, segment, step);
    /* A bare FIN is no late reply. */
    if (segment->fin && !segment->length)
        step->slow.since = 0;
}
