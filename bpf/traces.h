/* What one connection of a process leaves for its later ones to find. */
#pragma once

#include "maps.h"

#define MAX_TRACES 8192
#define RESEND_WITHIN_NS NS_PER_S
#define RECONNECT_WITHIN_NS (500 * NS_PER_MS)
#define GREETING_WITHIN_NS (3600 * NS_PER_S)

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

LRU_MAP(traces, struct trace_key, struct traces, MAX_TRACES);

static __always_inline struct trace_key trace_of(const struct record *record, enum trace trace,
                                                 __u64 detail)
{
    struct trace_key key = {.start_ns = record->head.owner.start_ns,
                            .detail = detail,
                            .pid = record->head.owner.pid,
                            .trace = trace};

    /* A request is known by its Host header, and may be resent to another address of that name. */
    if (trace != TRACE_WRITE && trace != TRACE_HEAD)
        key.dialled = record->head.dialled;
    return key;
}

static __always_inline __u64 trace_lifetime(enum trace trace)
{
    return trace == TRACE_GREETING ? GREETING_WITHIN_NS
           : trace == TRACE_CALLER ? RECONNECT_WITHIN_NS
                                   : RESEND_WITHIN_NS;
}

/* Leaves a trace that `count` more claims can take. */
static __noinline void trace_leave(const struct record *record, enum trace trace, __u64 detail,
                                   __u32 count)
{
    const struct trace_key key = trace_of(record, trace, detail);
    struct traces *so_far = bpf_map_lookup_elem(&traces, &key);
    const __u64 now = bpf_ktime_get_ns();

    if (so_far && so_far->count > 0 && now < so_far->at + trace_lifetime(trace)) {
        __sync_fetch_and_add(&so_far->count, count);
        so_far->at = now;
    } else {
        bpf_map_update_elem(&traces, &key, &(struct traces){now, count}, BPF_ANY);
    }
}

static __noinline void trace_erase(const struct record *record, enum trace trace)
{
    const struct trace_key key = trace_of(record, trace, 0);

    bpf_map_delete_elem(&traces, &key);
}

/* Returns NULL for one that is too old. */
static __noinline struct traces *trace_find(const struct record *record, enum trace trace,
                                            __u64 detail)
{
    const struct trace_key key = trace_of(record, trace, detail);
    struct traces *found = bpf_map_lookup_elem(&traces, &key);

    return found && bpf_ktime_get_ns() < found->at + trace_lifetime(trace) ? found : NULL;
}

/* Returns when the trace was left, or 0 if it has no claim to give. */
static __always_inline __u64 trace_claim(const struct record *record, enum trace trace,
                                         __u64 detail)
{
    struct traces *found = trace_find(record, trace, detail);

    return found && __sync_fetch_and_add(&found->count, -1) > 0 ? found->at : 0;
}
