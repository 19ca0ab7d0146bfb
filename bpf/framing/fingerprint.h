/* A hash of a write that is the same however the write is split into packets. */
#pragma once

#include "framing/packet.h"

#define FINGERPRINTED_BYTES (16 << 10)

CLOCKS_INLINE __u64 fingerprint_mix(__u64 hash, __u64 word)
{
    hash = (hash ^ word) * HASH_MIXER;
    return hash ^ hash >> 32;
}

static long fingerprint_once(__u32 round, const struct packet_reading *reading)
{
    struct write *write = &reading->clocks->dialogue.write;
    struct view *view = reading->view;
    const __u32 done = write->next - write->start;
    const __u32 left = least_of(write->end - write->next, FINGERPRINTED_BYTES - done);

    if (!left ||
        (!view_left(view) && !view_load(view, reading->packet, write->next, write->next + left)))
        return true;

    const __u32 count = least_of(8 - done % 8, view_left(view));

    write->word |= first_bytes(view_peek(view), count) << done % 8 * 8;
    view->at += count;
    write->next += count;
    if ((done + count) % 8 == 0) {
        write->hash = fingerprint_mix(write->hash, write->word);
        write->word = 0;
    }
    return false;
}

/* Takes in the packet's part of the newest request. `start` is the packet's sequence number. */
FRAMING_GLOBAL int fingerprint_packet(PACKET *packet, struct clocks *clocks, struct view *view,
                                      __u32 start)
{
    struct packet_reading reading = {packet, clocks, view};

    if (!clocks || !view)
        return 0;

    struct write *write = &clocks->dialogue.write;
    const bool is_whole = reader_is_between(&clocks->dialogue.out);

    /* Some of it went unseen. */
    if (seq_after(start, write->next) && write->next - write->start < FINGERPRINTED_BYTES)
        return write->is_active = false;
    if (!is_whole)
        write->end = view->packet_end;
    view->at = view->end = 0;
    repeat(FINGERPRINTED_BYTES / 8 + 2, fingerprint_once, &reading);
    if (is_whole) {
        write->hash =
            fingerprint_mix(fingerprint_mix(write->hash, write->word), write->end - write->start);
        write->is_whole = true;
    } else if (view->has_ended_head) {
        write->head_hash = fingerprint_mix(write->hash, write->word);
    }
    return 0;
}
