#include "hooks.h"
#include "tables.h"

#include "framing/follow_received.h"
#include "framing/follow_sent.h"
#include "framing/review.h"

#include <assert.h>
#include <string.h>

#define HEADERS_SIZE 52

bool views_are_exhausted;

static struct view only_view;
static size_t payload_size;

static inline __u64 command_deadline(struct command_key key)
{
    return tables_deadline(key);
}

static inline __u32 first_path_state(void)
{
    return tables_first_state();
}

static inline const struct path_state *path_state(__u32 id)
{
    return tables_state(id);
}

/* A view holds what other connections left in it, so fill it with bytes that mean something. */
static inline struct view *view_claim(void)
{
    static const char leftovers[] = "\n\r0 :\xff";

    assert(!only_view.is_claimed);
    if (views_are_exhausted)
        return NULL;
    memset(&only_view, 1, sizeof(only_view));
    memset(only_view.bytes, leftovers[(simulated_now / MS + payload_size) % sizeof(leftovers)],
           sizeof(only_view.bytes));
    return &only_view;
}

static inline void view_release(struct view *view)
{
    view->is_claimed = 0;
}

/* The kernel would only refuse a load from outside the payload, which would hide the fault. */
static inline bool packet_load(const PACKET *packet, __u32 offset, void *to, __u32 size)
{
    assert(offset >= HEADERS_SIZE && (size_t)offset - HEADERS_SIZE + size <= payload_size);
    memcpy(to, packet + (offset - HEADERS_SIZE), size);
    return true;
}

static struct passage begin(const struct simulation *sim, struct segment segment,
                            struct bytes payload)
{
    segment.length = payload_size = payload.size;
    return (struct passage){.segment = segment, .edges = sim->edges, .payload = HEADERS_SIZE};
}

static bool finish(struct simulation *sim, const struct passage *passage)
{
    assert(!only_view.is_claimed && !sim->clocks.dialogue.in_lock);
    clocks_pass_gate(&sim->clocks);
    sim->step = passage->step;
    return passage->has_lost_framing;
}

bool hook_egress(struct simulation *sim, struct segment segment, struct bytes payload)
{
    struct passage passage = begin(sim, segment, payload);

    passage_read_sent((PACKET *)payload.data, &sim->clocks, &passage);
    clocks_on_send(&sim->clocks, &passage.segment, &passage.edges, &passage.step);
    return finish(sim, &passage);
}

bool hook_ingress(struct simulation *sim, struct segment segment, struct bytes payload)
{
    struct passage passage = begin(sim, segment, payload);

    passage_receive((PACKET *)payload.data, &sim->clocks, &passage);
    return finish(sim, &passage);
}

void hook_review(struct simulation *sim)
{
    review_clocks(&sim->clocks);
}

void hook_take_terms(struct simulation *sim, const struct terms *terms)
{
    struct clocks *clocks = &sim->clocks;

    clocks_carry_limits(clocks, clocks->terms.mode, &terms->for_clocks);
    calls_carry_limits(clocks, clocks->terms.mode, &terms->for_clocks);
    clocks->terms = terms->for_clocks;
    review_protocol(clocks, sim->edges.snd_nxt, sim->edges.rcv_nxt, !clocks->dialogue.has_spoken);
    review_clocks(clocks);
}

bool hook_is_in_doubt(const struct simulation *sim, __u32 length)
{
    return exchange_is_in_doubt(&sim->clocks.dialogue, length);
}
