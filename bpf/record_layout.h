/* What the kernel keeps for each tracked socket. */
#pragma once

#include "kernel.h"

#include "clocks.h"
#include "selection.h"

/* A record is counted in its route at most once, and never after it is forgotten. */
enum membership {
    ROUTE_NOT_JOINED,
    ROUTE_JOINED,
    ROUTE_LEFT,
};

/* How far the abort for a deadline has got. A decision counts only while its fence is up. */
enum timeout_stage {
    TIMEOUT_NONE,
    TIMEOUT_DECIDED,
    TIMEOUT_CARRIED_OUT,
};

/* What the measures and the guards note on a socket. */
struct usage {
    __u64 ticket;        /* its guard's key, and its calls that the guard counts; see guards.h */
    __u64 probing_since; /* 0 unless it is a breaker's probe */
    union {
        __u64 answered_at;
        __u64 peer_idle_ns; /* once `was_left_idle`: for how long */
    };
    __u64 own_timeout_ns; /* of a receive call that waited for a reply; 0 once it is counted */
    __u64 doubted_since;  /* the start of a wait that a session ticket may have ended */
    bool was_answered;
    bool was_left_idle; /* the peer closed it between calls */
    bool is_over;       /* its end has been counted */
    bool is_diverted;   /* to the rule's fallback */
    bool is_reprieved;  /* from its adaptive deadline, for this call */
    bool has_failed;    /* this call has, although its reply may yet come */
    bool awaits_guard;  /* none could be found for its connect */
    bool was_refused;   /* its connect was, by a guard that only observes */
};

/* One tracked socket, keyed by its cookie. */
struct record {
    struct record_head head;
    struct clocks clocks;
    struct usage usage;
    __u64 armed; /* when the timer will fire, or NEVER */
    __u64 fence_until;
    __u64 socket_address; /* never trusted without a look at the cookie found there */
    __u64 netns_cookie;
    struct bpf_timer timer;
    __u64 sender_address;   /* of the task that sent the latest request, */
    __u32 sender;           /* and its thread id */
    __u32 reader;           /* the thread that started the read clock */
    __u32 cancelled;        /* the latest statement whose cancel was asked for, or 0 */
    __u32 membership;       /* enum membership */
    __u16 keepalive_s;      /* what the terms ask for, */
    __u16 keepalive_seen_s; /* and what they did when that was last seen to */
    bool has_set_keepalive; /* not so, if the application had its own */
    __u8 slot;              /* of its abort request, while fenced */
    bool connect_timed_out;
    __u8 timeout; /* enum timeout_stage */
};
_Static_assert(__builtin_offsetof(struct record, head) == 0, "user space reads it there");
_Static_assert(sizeof(struct record) <= 960, "the kernel adds 64, and rounds to a power of two");

/* Few sockets ever have a statement cancelled, so this is kept apart. Keyed like a record. */
struct cancel {
    __u64 held_until; /* new bytes may not leave before this */
    __u64 since;      /* of the wait of a statement whose cancel is on its way, or 0 */
    __u64 killed_at;  /* when MySQL was heard to have dealt with it, or 0 */
};
