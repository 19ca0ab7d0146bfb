#include "engine/aborter.h"

#include "base/clock.h"
#include "base/failure.h"
#include "engine/expiry_queue.h"
#include "engine/idle_cores.h"
#include "engine/sock_diag.h"
#include "engine/spin_budget.h"

#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>

/* Above every ordinary thread, and below the kernel's interrupt threads at 50. */
#define PRIORITY 10
#define REHEARSAL_NS (30 * NS_PER_US)

/* With no budget left to spin, deadlines are coming thick and fast, and are served in batches. */
#define STORM_NAP_NS (200 * NS_PER_US)

/* A caller that was woken onto this thread's core cannot run until the thread sleeps. */
#define LONGEST_STINT_NS NS_PER_MS
#define BREAK_NS (80 * NS_PER_US)

/* Events wait this long, so that the application's wake-up does not compete with the reporter's. */
#define REPORT_DELAY_MS 1

struct aborter {
    const struct curfew_bpf *kernel;
    struct routes *routes;
    struct ring_buffer *expiries;
    pthread_t thread;
    int stop;
    bool is_realtime;
    struct spin_budget spin;
    struct idle_cores idle_cores;
    __u64 awake_since;
    size_t unreported; /* slots of the last batch */
    int errors[ABORT_BATCH];
    struct expiry_queue queue;
};

/* What a full queue drops, the socket's timer sends again. */
static int enqueue(void *context, void *expiry, size_t size)
{
    struct aborter *aborter = context;

    if (size == sizeof(struct expiry))
        expiry_queue_push(&aborter->queue, *(const struct expiry *)expiry);
    return 0;
}

static void report_batch(struct aborter *aborter)
{
    __u64 slots = 0;

    for (size_t slot = 0; slot < aborter->unreported; slot++) {
        const int error = aborter->errors[slot];

        /* A guard reports its refusals itself. */
        if (!error && !event_is_from_guard(&aborter->kernel->bss->abort_events[slot]))
            slots |= 1ULL << slot;
        if (error && error != -ENOENT) /* closed meanwhile, void, or a rehearsal */
            kernel_count(aborter->kernel, COUNTER_ABORTS_REFUSED);
    }
    if (slots)
        kernel_call(aborter->kernel->progs.report_aborts, &slots, sizeof(slots));
    aborter->unreported = 0;
}

/* One send for each run of sockets in the same namespace: each send takes a host-wide mutex. */
static void abort_batch(struct aborter *aborter, const __u64 *cookies, size_t cookie_count)
{
    struct abort_batch *batch = &aborter->kernel->bss->abort_batch;
    const int *diags = batch->routes;

    report_batch(aborter);
    memcpy(batch->cookies, cookies, cookie_count * sizeof(*cookies));
    batch->count = cookie_count;
    pthread_mutex_lock(&aborter->routes->in_use);

    const int filled = kernel_call(aborter->kernel->progs.commit_aborts, NULL, 0);
    const size_t count = filled > 0 ? filled : 0;

    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && diags[end] == diags[first])
            end++;
        sock_diag_abort(diags[first], aborter->kernel->bss->abort_requests, first, end - first,
                        aborter->errors);
    }
    pthread_mutex_unlock(&aborter->routes->in_use);
    aborter->unreported = count;
}

static void abort_due(struct aborter *aborter, __u64 now)
{
    struct expiry_queue *queue = &aborter->queue;
    __u64 cookies[ABORT_BATCH];
    size_t count = 0;

    while (count < ABORT_BATCH && queue->count && queue->heap[0].due_ns <= now)
        cookies[count++] = expiry_queue_pop(queue).cookie;
    abort_batch(aborter, cookies, count);
}

/* In a storm the timers take much of their core, and the scheduler does not see that. */
static void leave_core_to_timers(const struct aborter *aborter)
{
    const int core = sched_getcpu();
    cpu_set_t allowed, others;

    if (core != (int)aborter->kernel->bss->expiring_core ||
        sched_getaffinity(0, sizeof(allowed), &allowed))
        return;
    others = allowed;
    CPU_CLR(core, &others);
    if (!sched_setaffinity(0, sizeof(others), &others))
        sched_setaffinity(0, sizeof(allowed), &allowed);
}

/* After a sleep the whole path is cold. Walking it once, with time to spare, warms the caches. */
static void rehearse(struct aborter *aborter)
{
    const struct expiry earliest = aborter->queue.heap[0];
    const __u64 now = clock_ns(CLOCK_MONOTONIC);

    if (now + REHEARSAL_NS >= earliest.due_ns)
        return;
    idle_cores_hold(&aborter->idle_cores, now, earliest.due_ns - now);
    abort_batch(aborter, &earliest.cookie, 1);
}

static void nap(struct aborter *aborter, __u64 ns)
{
    nanosleep(&(struct timespec){.tv_nsec = ns}, NULL);
    aborter->awake_since = clock_ns(CLOCK_MONOTONIC);
}

/*
 * Spins while the budget lasts, since a sleep this short ends late. Returns a time at which
 * something is due.
 */
static __u64 await_earliest(struct aborter *aborter)
{
    const __u64 start = clock_ns(CLOCK_MONOTONIC), first_due = aborter->queue.heap[0].due_ns;
    const __u64 wait = first_due > start ? first_due - start : 0;
    const __u64 bounded = wait < ABORT_LEAD_NS ? wait : ABORT_LEAD_NS;
    const bool has_run_long = start > aborter->awake_since + LONGEST_STINT_NS;

    if (has_run_long)
        leave_core_to_timers(aborter);
    if (has_run_long || (wait && !spin_budget_take(&aborter->spin, start, bounded)))
        nap(aborter, !wait ? BREAK_NS : bounded > STORM_NAP_NS ? bounded : STORM_NAP_NS);
    for (;;) {
        const __u64 now = clock_ns(CLOCK_MONOTONIC), due = aborter->queue.heap[0].due_ns;

        if (now >= due)
            return now;
        /* Only in a time namespace, whose clock is not the kernel's. The commit has the say. */
        if (now > start + ABORT_LEAD_NS)
            return due;
        ring_buffer__consume(aborter->expiries);
    }
}

static void *serve(void *context)
{
    struct aborter *aborter = context;
    struct pollfd sources[] = {
        {.fd = bpf_map__fd(aborter->kernel->maps.expiries), .events = POLLIN},
        {.fd = aborter->stop, .events = POLLIN},
    };

    bool *is_busy = &aborter->kernel->bss->aborter_is_busy;

    for (bool was_busy = false; !sources[1].revents;) {
        /* A timer that has just seen it busy may yet add an expiry that wakes nobody. */
        const int patience_ms = aborter->queue.count ? 0 : was_busy ? REPORT_DELAY_MS : -1;

        __atomic_store_n(is_busy, aborter->queue.count > 0, __ATOMIC_SEQ_CST);
        poll(sources, COUNT_OF(sources), patience_ms);
        report_batch(aborter);
        ring_buffer__consume(aborter->expiries);
        was_busy = aborter->queue.count;
        if (!was_busy || sources[1].revents)
            continue;
        if (patience_ms)
            aborter->awake_since = clock_ns(CLOCK_MONOTONIC);
        if (patience_ms < 0)
            rehearse(aborter);
        abort_due(aborter, await_earliest(aborter));
        idle_cores_let_go(&aborter->idle_cores);
    }
    return NULL;
}

static void aborter_free(struct aborter **aborter)
{
    if (!*aborter)
        return;
    ring_buffer__free((*aborter)->expiries);
    release_fd(&(*aborter)->stop);
    idle_cores_close(&(*aborter)->idle_cores);
    free(*aborter);
}

int aborter_start(const struct curfew_bpf *kernel, struct routes *routes, struct aborter **aborter)
{
    SCOPED(aborter_free) struct aborter *started = must(calloc(1, sizeof(*started)));

    started->kernel = kernel;
    started->routes = routes;
    started->idle_cores = idle_cores_open();
    started->stop = eventfd(0, EFD_CLOEXEC);
    started->expiries =
        ring_buffer__new(bpf_map__fd(kernel->maps.expiries), enqueue, started, NULL);
    if (started->stop < 0 || !started->expiries ||
        (errno = pthread_create(&started->thread, NULL, serve, started)))
        return fail_errno("cannot start the abort thread");
    pthread_setname_np(started->thread, "curfew-abort");
    started->is_realtime = !pthread_setschedparam(
        started->thread, SCHED_FIFO, &(struct sched_param){.sched_priority = PRIORITY});
    *aborter = TAKE(started);
    return 0;
}

void aborter_stop(struct aborter *aborter)
{
    if (!aborter)
        return;
    eventfd_write(aborter->stop, 1);
    pthread_join(aborter->thread, NULL);
    aborter_free(&aborter);
}

bool aborter_is_realtime(const struct aborter *aborter)
{
    return aborter->is_realtime;
}
