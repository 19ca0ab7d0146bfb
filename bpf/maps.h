/* State that the programs share. Every object defines it weakly, and the linker keeps one copy. */
#pragma once

#include "kernel.h"

#include "abort.h"
#include "clocks.h"
#include "commands.h"
#include "guard.h"
#include "measures.h"

#define MAX_THREADS 131072
#define MAX_NAMESPACES 16384
#define MAX_CACHED_TERMS 8192
#define MAX_TRACES 8192
#define MAX_CANCELS 16384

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

/* A selected process, keyed by its id in the initial pid namespace. */
struct process {
    __u64 start_time; /* tells it from a later process with the same id */
};

/* A selected thread's latest receive call, keyed like a process. */
struct receive_call {
    __u64 socket_address; /* 0: not on one blocking socket */
    __u64 own_timeout_ns;
    __u64 task_address;
    __u64 file_address, cookie; /* of the tracked socket that it read last */
};

/* What one connection of a process leaves for its later ones to find. */
enum trace {
    TRACE_WRITE,    /* the fingerprint of an aborted request, alone and mixed with its thread */
    TRACE_HEAD,     /* that of its headers */
    TRACE_CALLER,   /* a thread whose request to an address was aborted; 0 for any thread */
    TRACE_GREETING, /* that address is a server that speaks first */
};

struct trace_key {
    __u64 start_ns, detail;
    struct endpoint dialled;
    __u32 pid;
    __u64 trace; /* enum trace */
};

struct traces {
    __u64 at; /* of the latest */
    __s64 count;
};

#define LRU_MAP(name, key_type, value_type, size)                                                  \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_LRU_HASH);                                                       \
        __uint(max_entries, size);                                                                 \
        __type(key, key_type);                                                                     \
        __type(value, value_type);                                                                 \
    } name __weak SEC(".maps")

#define HASH_MAP(name, key_type, value_type, size)                                                 \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_HASH);                                                           \
        __uint(map_flags, BPF_F_NO_PREALLOC);                                                      \
        __uint(max_entries, size);                                                                 \
        __type(key, key_type);                                                                     \
        __type(value, value_type);                                                                 \
    } name __weak SEC(".maps")

#define RING_BUFFER(name, bytes)                                                                   \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_RINGBUF);                                                        \
        __uint(max_entries, bytes);                                                                \
    } name __weak SEC(".maps")

HASH_MAP(records, __u64, struct record, MAX_SOCKETS);
HASH_MAP(cancels, __u64, struct cancel, MAX_CANCELS);
HASH_MAP(processes, __u32, struct process, MAX_PROCESSES);
HASH_MAP(receive_calls, __u32, struct receive_call, MAX_THREADS);
HASH_MAP(routes, __u64, struct route, MAX_NAMESPACES);

/* User space's earlier answers, so that most connections never wait for one. */
LRU_MAP(cached_terms, struct terms_key, struct terms, MAX_CACHED_TERMS);
LRU_MAP(traces, struct trace_key, struct traces, MAX_TRACES);

/* Room for the policy in force, and for the one before it or after it. */
HASH_MAP(path_states, __u32, struct path_state, 2 * MAX_PATH_STATES);
HASH_MAP(command_deadlines, struct command_key, __u64, 2 * MAX_COMMAND_DEADLINES);

/* The hooks fill one while user space empties the other. */
HASH_MAP(even_measures, __u64, struct measures, MAX_MEASURES);
HASH_MAP(odd_measures, __u64, struct measures, MAX_MEASURES);

HASH_MAP(guard_terms, __u64, struct guard_terms, 2 * MAX_GUARDS); /* by the hash of a rule's name */
HASH_MAP(guards, __u64, struct guard, MAX_GUARDS);
HASH_MAP(forecasts, __u32, struct forecast, MAX_PROCESSES); /* keyed like a process */

RING_BUFFER(expiries, 256 << 10);
RING_BUFFER(notices, 256 << 10);
RING_BUFFER(events, 2 << 20);

/* Defined in globals.bpf.c. */
extern const volatile bool may_measure, may_guard;
extern __u64 tick_ns;
extern __u64 registers_offset;
extern __u64 own_pid_namespace;
extern __u32 own_pid_level;
extern __u32 own_kernel_pid;
extern __u64 scope_cgroup_id;
extern __u32 generation;
extern __u32 path_start;
extern __u64 last_abort_at;
extern __u32 expiring_core;
extern bool aborter_is_busy;
extern __u64 guards_act_until;
extern __u32 harvests;
extern bool rules_select_processes, is_measuring, has_guards;
extern __u64 counters[COUNTERS];
extern struct abort_request abort_requests[ABORT_BATCH];
extern struct event_record abort_events[ABORT_BATCH];

static __always_inline void count(enum counter counter)
{
    __sync_fetch_and_add(&counters[counter], 1);
}

/* A compound literal would be built on the stack, of which there is little. */
static __always_inline void event_clear(struct event_record *event)
{
    __builtin_memset(event, 0, sizeof(*event));
}

static __always_inline __u64 mix_endpoint(__u64 hash, const struct endpoint *endpoint)
{
    const __u64 mixer = 0x9e3779b97f4a7c15;

    hash = (hash ^ ((__u64)endpoint->address[0] << 32 | endpoint->address[1])) * mixer;
    hash = (hash ^ hash >> 29 ^ ((__u64)endpoint->address[2] << 32 | endpoint->address[3])) * mixer;
    return (hash ^ hash >> 29 ^ endpoint->port) * mixer;
}

static inline __u64 clock_read(void)
{
    return bpf_ktime_get_ns();
}
