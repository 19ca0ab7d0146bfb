/*
 * Looking into a process that may be stalled. Whatever reads its memory, its command line included,
 * waits for a lock that a hung mount or swap device can hold for ever. For the loop's thread only.
 */
#pragma once

#include "base/failure.h"
#include "engine/kernel.h"

#include <stdbool.h>
#include <sys/types.h>

/* `data` is copied for the work and back again, so it must point to nothing of the caller's. */
struct inquiry {
    void (*work)(void *data);
    void (*discard)(void *data); /* frees a result that came too late */
    void *data;
    size_t size;
};

/* Returns -EAGAIN, at once if that is known, while the process is stalled. Leaves no sentence. */
int stalls_inquire(pid_t pid, struct inquiry inquiry);

/* Whether a failure to look into a process may pass: it is stalled, or descriptors have run out. */
static inline bool is_held_up(int error)
{
    return error == -EAGAIN || is_shortage(error);
}

/* As process_read(). Sets errno to EAGAIN while the process is stalled. */
char *stalls_read_cmdline(pid_t pid, size_t *size);

/* As iterator_collect(), for one that reads memory. It leaves the stalled processes out. */
int stalls_collect(const struct curfew_bpf *kernel, const struct bpf_program *iterator,
                   size_t row_size, void **rows, size_t *count);

#define stalls_list(kernel, iterator, list)                                                        \
    stalls_collect(kernel, iterator, sizeof(*(list)->items), (void **)&(list)->items,              \
                   &(list)->count)
