/* Bringing the clocks of a framed connection up to date, apart from any packet. Plain C. */
#pragma once

#include "framing/call_clocks.h"
#include "framing/streams.h"
#include "segments.h"

/* Call it before a verdict. It only ever moves deadlines later. */
FRAMING_GLOBAL int review_clocks(struct clocks *clocks)
{
    if (!clocks || LOAD(clocks->dialogue.grip) != GRIP_FRAMED || clocks->dialogue.is_stuck)
        return 0;
    if (clocks->dialogue.protocol != PROTOCOL_HTTP2)
        return calls_time_oldest(clocks, NULL);
    streams_correct_clock(clocks, DEADLINE_RESPONSE);
    streams_correct_clock(clocks, DEADLINE_TOTAL);
    return 0;
}

/*
 * New terms are in place, and may name another protocol than the one that was recognised while they
 * were pending. The sequence numbers are the socket's; `is_unused` says that it has carried no
 * payload.
 */
FRAMING_GLOBAL int review_protocol(struct clocks *clocks, __u32 snd_nxt, __u32 rcv_nxt,
                                   __u32 is_unused)
{
    if (!clocks)
        return 0;

    struct dialogue *dialogue = &clocks->dialogue;
    const __u64 quiet_since = LOAD(clocks->since[DEADLINE_IDLE]) & ~SINCE_REPORTED;
    struct step step = {};

    if (dialogue->protocol && clocks->terms.barred_protocols & 1U << dialogue->protocol % 8) {
        const bool sent_last = clocks->request_is_open;

        clocks_go_opaque(clocks);
        STORE(dialogue->handover, HANDOVER_OPAQUE);
        if (sent_last) {
            clocks->request_is_open = true;
            clocks_time_turn(clocks, &step);
            clock_set(clocks, DEADLINE_RESPONSE, step.now, &step);
        }
    } else if (is_unused && quiet_since && terms_name_protocol(&clocks->terms, PROTOCOL_MYSQL)) {
        clocks->reply_start = rcv_nxt;
        clocks_await_greeting(clocks, quiet_since, snd_nxt, &step);
    }
    return 0;
}
