#include "engine/stalls.h"

#include "base/clock.h"
#include "base/deputy.h"
#include "base/failure.h"
#include "base/list.h"
#include "base/process.h"
#include "engine/iterator.h"

#include <stdatomic.h>
#include <string.h>

/* One that stalls again and again must leave the loop most of its time. */
#define SHORTEST_STALL_NS (400 * NS_PER_MS)
#define WARN_EVERY_NS (600 * NS_PER_S)

struct job {
    struct inquiry inquiry;
    pid_t pid;
    uint64_t stalled_ns;
    atomic_bool is_over;
    _Alignas(max_align_t) char data[];
};

/* A stuck job may outlast any engine. */
static struct deputy *deputy;
static LIST(struct job *) stalled;
static uint64_t quiet_until_ns;

static void work(void *context)
{
    struct job *job = context;

    job->inquiry.work(job->data);
}

static void clean_up(void *context)
{
    struct job *job = context;

    job->inquiry.discard(job->data);
    job->is_over = true;
}

static void forget_recovered(void)
{
    for (size_t i = stalled.count; i--;) {
        struct job *job = stalled.items[i];

        if (job->is_over && clock_ns(CLOCK_MONOTONIC) > job->stalled_ns + SHORTEST_STALL_NS) {
            list_remove(&stalled, i);
            free(job);
        }
    }
}

static void warn(int error, pid_t pid)
{
    const uint64_t now = clock_ns(CLOCK_MONOTONIC);

    if (now < quiet_until_ns)
        return;
    quiet_until_ns = now + WARN_EVERY_NS;
    if (error == -ETIMEDOUT)
        say("warning: process %d is stalled, as on a hung mount; until it can be read, some of its "
            "connections may lack their deadlines",
            pid);
    else
        say("warning: too many processes are stalled, or no thread can be started; until that "
            "passes, some connections may lack their deadlines");
}

/* `culprit` is read when the wait is given up. Returns what deputy_run() does. */
static int run(const __u32 *culprit, struct inquiry inquiry)
{
    SCOPED_MEMORY struct job *job = must(calloc(1, sizeof(*job) + inquiry.size));

    job->inquiry = inquiry;
    memcpy(job->data, inquiry.data, inquiry.size);

    const int error = deputy_run(&deputy, (struct deputy_job){work, clean_up, job});
    const pid_t pid = (pid_t)__atomic_load_n(culprit, __ATOMIC_RELAXED);

    if (error)
        warn(error, pid);
    else
        memcpy(inquiry.data, job->data, inquiry.size);
    if (error == -ETIMEDOUT) {
        job->pid = pid;
        job->stalled_ns = clock_ns(CLOCK_MONOTONIC);
        list_append(&stalled, TAKE(job));
    }
    return error;
}

int stalls_inquire(pid_t pid, struct inquiry inquiry)
{
    forget_recovered();
    list_each(job, &stalled) {
        if ((*job)->pid == pid)
            return -EAGAIN;
    }
    return run(&(__u32){pid}, inquiry) ? -EAGAIN : 0;
}

/* A command line, or an iterator's rows. */
struct reading {
    char *bytes;
    size_t count;
    int error;
    pid_t pid;  /* for the one, */
    int output; /* and these for the other */
    size_t row_size;
};

static void discard_reading(void *reading)
{
    free(((struct reading *)reading)->bytes);
}

static void read_cmdline(void *data)
{
    struct reading *reading = data;

    reading->bytes = process_read(reading->pid, "cmdline", &reading->count);
    reading->error = reading->bytes ? 0 : -errno;
}

char *stalls_read_cmdline(pid_t pid, size_t *size)
{
    struct reading reading = {.pid = pid};
    const struct inquiry inquiry = {read_cmdline, discard_reading, &reading, sizeof(reading)};

    errno = -(stalls_inquire(pid, inquiry) ?: reading.error);
    *size = reading.count;
    return reading.bytes;
}

/* Takes over the descriptor. */
static void read_rows(void *data)
{
    struct reading *reading = data;

    reading->error = iterator_read(reading->output, reading->row_size, (void **)&reading->bytes,
                                   &reading->count);
    close(reading->output);
}

static void tell_kernel(const struct curfew_bpf *kernel)
{
    __u32 *pids = kernel->bss->stalled_pids;

    forget_recovered();
    for (size_t i = 0; i < MAX_STALLED; i++)
        pids[i] = i < stalled.count ? stalled.items[i]->pid : 0;
    kernel->bss->pid_being_read = 0;
}

int stalls_collect(const struct curfew_bpf *kernel, const struct bpf_program *iterator,
                   size_t row_size, void **rows, size_t *count)
{
    struct reading reading;
    const struct inquiry inquiry = {read_rows, discard_reading, &reading, sizeof(reading)};
    int error = -ETIMEDOUT;

    /* Each run that is given up shows one more process to leave out. */
    for (int runs = 0; error == -ETIMEDOUT && runs <= MAX_STALLED; runs++) {
        reading = (struct reading){.output = iterator_open(iterator), .row_size = row_size};
        if (reading.output < 0)
            return reading.output;
        tell_kernel(kernel);
        error = run(&kernel->bss->pid_being_read, inquiry);
    }
    if (error == -EAGAIN)
        close(reading.output);
    *rows = reading.bytes;
    *count = reading.count;
    return iterator_explain(iterator, reading.error);
}
