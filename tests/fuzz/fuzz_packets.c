/*
 * Any bytes, in any packets, with any mishap. The hooks check that no load leaves its packet, and
 * that views and locks are given back.
 */
#include "script.h"

#include "conversation.h"
#include "delivery.h"

#include <assert.h>

/* Enough to pass the cap on work. */
#define HUGE_PACKET (140 << 10)

enum mishap {
    NO_MISHAP,
    IS_CUT_AT_RANDOM,
    IS_MISSED,
    COMES_EARLY,
    OVERLAPS,
    FINDS_NO_VIEW,
    IS_HUGE,
    FOLLOWS_NEW_TERMS,
    CLOSES,
    MISHAPS = 32,
};

static void play(struct wire *wire, const struct line *line, __u8 settings)
{
    const enum mishap mishap = line->manner % MISHAPS;
    const __u32 seq = wire_position(wire, line->direction), size = line->payload.size;

    views_are_exhausted = mishap == FINDS_NO_VIEW;
    if (mishap == FOLLOWS_NEW_TERMS)
        wire_take_terms(wire, script_terms(settings));
    if (mishap == IS_CUT_AT_RANDOM)
        deliver(wire, (struct delivery){.cut = CUT_RANDOM, .repeats = 4, .gaps = 16, .swaps = 16},
                line->direction, line->payload);
    else if (mishap == IS_MISSED)
        wire_smuggle(wire, line->direction, seq, size);
    else if (mishap == COMES_EARLY && line->direction == RECEIVED)
        wire_carry(wire, RECEIVED, seq + 1 + line->pause_ns / PAUSE_UNIT_NS, line->payload);
    else if (mishap == OVERLAPS)
        wire_carry(wire, line->direction, seq - size / 2, line->payload);
    else if (mishap == IS_HUGE && size)
        wire_carry(wire, line->direction, seq, bytes_repeat(line->payload, HUGE_PACKET / size));
    else if (mishap == CLOSES)
        wire_close(wire);
    else
        deliver(wire, (struct delivery){.cut = CUT_LARGEST}, line->direction, line->payload);
}

/* Whatever the bytes were, no wait began before the connection, or before it was first used. */
static void check_never_early(const struct wire *wire, __u64 used_at)
{
    static const __u64 limits[] = {[DEADLINE_RESPONSE] = USUAL_NS,
                                   [DEADLINE_TOTAL] = TOTAL_NS,
                                   [DEADLINE_TRANSACTION] = TRANSACTION_NS};

    for (enum deadline_kind kind = 0; kind <= DEADLINE_TRANSACTION; kind++) {
        const __u64 left = limits[kind] ? wire_left(wire, kind) : NEVER;

        assert(left == NEVER || (used_at && simulated_now + left >= used_at + limits[kind]));
    }
}

int LLVMFuzzerTestOneInput(const __u8 *data, size_t size)
{
    if (!size)
        return 0;

    struct bytes script = {data + 1, size - 1};
    struct wire wire = script_connect(data[0]);
    const struct terms terms = script_terms(data[0]);
    __u64 used_at = terms_name_protocol(&terms.for_clocks, PROTOCOL_MYSQL) ? simulated_now : 0;
    int huge_packets = 0;

    chance_seed(data[0]);
    for (struct line line; script_next(&script, &line) && wire.sim.witness.phase == PHASE_OPEN;) {
        wire_wait(&wire, line.pause_ns);
        if (wire.aborted_at || (line.manner % MISHAPS == IS_HUGE && huge_packets++))
            break;
        used_at = used_at ?: simulated_now;
        play(&wire, &line, data[0]);
        check_never_early(&wire, used_at);
    }
    bytes_release_all();
    return 0;
}
