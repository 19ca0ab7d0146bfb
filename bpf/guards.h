/*
 * What sockets ask of their guards. guards.bpf.c has the functions.
 *
 * A socket's ticket is one word: its guard's key above, and below the calls that the guard counts
 * for it. Whoever changes the word corrects the guard's counts, so no race can leak one.
 */
#pragma once

#include "endpoints.h"
#include "outcomes.h"

#define TICKET_CALLS 0xffffULL

/* A connection that asks to be let in, and what the guard makes of it. */
struct applicant {
    struct guard_reference guard;
    struct owner owner;
    struct endpoint peer; /* becomes the fallback's, if it is diverted */
    bool is_ipv4_only;
    bool is_open; /* already, so it can be neither diverted nor, if it has been used, refused */
    bool has_been_used;
};

static __always_inline __u64 guard_key(const struct guard_reference *guard,
                                       const struct endpoint *peer)
{
    return (mix_endpoint(guard->rule ^ guard->service, peer) | (TICKET_CALLS + 1)) & ~TICKET_CALLS;
}

static __always_inline struct guard *guard_of(__u64 ticket)
{
    return bpf_map_lookup_elem(&guards, &(__u64){ticket & ~TICKET_CALLS});
}

/* `next` is the ticket that the socket is to have. The guard has `counted` of its calls already. */
static __always_inline void guard_set_ticket(struct guard *guard, struct usage *usage, __u64 next,
                                             __u32 counted)
{
    __s64 change = -(__s64)counted;

    for (int attempt = 0; attempt < 2; attempt++) {
        const __u64 ticket = LOAD(usage->ticket);

        if ((ticket ^ next) <= TICKET_CALLS &&
            __sync_bool_compare_and_swap(&usage->ticket, ticket, next)) {
            change += (__s64)(next - ticket);
            break;
        }
    }
    if (change)
        __sync_fetch_and_add(&guard->in_flight, change);
}

static __always_inline __u64 ticket_with(__u64 ticket, __u32 calls)
{
    return (ticket & ~TICKET_CALLS) | least_of(calls, TICKET_CALLS);
}

/* Gives `usage` a ticket. Returns ADMITTED, or the kind of refusal. */
extern int guards_admit(struct applicant *applicant, struct usage *usage);
extern int guards_leave(struct usage *usage);

/* Judges by its payload a probe that may never be seen to finish a call. */
extern int guards_watch_probe(struct clocks *clocks, struct usage *usage, __u32 is_receiving,
                              __u64 now);

/* Gives the calls that are in flight, and later ones, that `response`. `step` may be NULL. */
extern int guards_set_deadline(struct clocks *clocks, __u64 limit_ns, struct step *step);

/* Returns whether a call that has reached an adaptive deadline now has the longest instead. */
extern int guards_reprieve(struct clocks *clocks, struct usage *usage);

/* Brings the count of calls in flight up to date. The second does so too. */
extern int guards_recount(struct clocks *clocks, struct usage *usage);
extern int guards_take_replies(struct clocks *clocks, struct usage *usage,
                               const struct replies *replies, __u64 waited_ns, __u64 now);
extern int guards_take_end(struct clocks *clocks, struct usage *usage, __u32 ending, __u32 calls,
                           __u64 waited_ns);
