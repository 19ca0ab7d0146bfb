/* State that the programs share. Every object defines it weakly, and the linker keeps one copy. */
#pragma once

#include "kernel.h"

#include "abort.h"
#include "commands.h"
#include "guard.h"
#include "measures.h"
#include "record_layout.h"

#define MAX_THREADS 131072
#define MAX_NAMESPACES 16384
#define MAX_CACHED_TERMS 8192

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
HASH_MAP(cancels, __u64, struct cancel, MAX_SOCKETS);
HASH_MAP(processes, __u32, struct process, MAX_PROCESSES);
HASH_MAP(receive_calls, __u32, struct receive_call, MAX_THREADS);
HASH_MAP(routes, __u64, struct route, MAX_NAMESPACES);

/* User space's earlier answers, so that most connections never wait for one. */
LRU_MAP(cached_terms, struct terms_key, struct terms, MAX_CACHED_TERMS);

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
extern __u32 stalled_pids[MAX_STALLED], pid_being_read;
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

static inline __u64 clock_read(void)
{
    return bpf_ktime_get_ns();
}
