/* curfew's BPF object: loading it, and calling into it. Nothing is pinned. */
#pragma once

#include "abort.h"
#include "selection.h"

#include "curfew.skel.h"

/* Checking a program takes the kernel a while, so a command loads only what it may use. */
enum kernel_use {
    KERNEL_SURVEY = 0, /* only the programs that select processes and list their sockets */
    KERNEL_ENFORCE = 1 << 0,
    KERNEL_MEASURE = 1 << 1,
    KERNEL_GUARD = 1 << 2,
    KERNEL_LISTENERS = 1 << 3,
    KERNEL_STACKS = 1 << 4,
    KERNEL_ALL = ~0,
};

/* Loads the programs and attaches the host-wide ones. cgroups.h attaches the rest. */
int kernel_open(enum kernel_use use, struct curfew_bpf **kernel);
void kernel_close(struct curfew_bpf **kernel);

/* Attaches or detaches the hook that the read deadline needs. */
int kernel_hook_syscalls(struct curfew_bpf *kernel, bool is_wanted);

/*
 * Attaches, for good, the hooks that make a timed-out socket's calls fail with ETIMEDOUT. Returns
 * -EOPNOTSUPP where the kernel does not allow them. curfew can run without.
 */
int kernel_hook_errors(struct curfew_bpf *kernel);

/* Adds one to a counter that the programs add to as well. */
static inline void kernel_count(const struct curfew_bpf *kernel, enum counter counter)
{
    __atomic_fetch_add(&kernel->bss->counters[counter], 1, __ATOMIC_RELAXED);
}

/* Runs a syscall program on this thread and returns its result. */
int kernel_call(const struct bpf_program *program, const void *argument, size_t size);

enum map_fate {
    MAP_KEEP,
    MAP_EMPTY,
};

/* Calls back with each entry of a hash map whose keys are 64-bit. */
int kernel_visit_map(const struct bpf_map *map, enum map_fate fate,
                     void (*visit)(void *context, __u64 key, const void *value), void *context);
