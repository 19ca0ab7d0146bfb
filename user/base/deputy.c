#include "base/deputy.h"

#include "base/clock.h"
#include "base/list.h"
#include "base/process.h"
#include "base/thread.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#define MAX_STUCK 64

/* Counted in looks, not by the clock, which would run on while curfew is frozen. */
#define LOOK_EVERY_NS (10 * NS_PER_MS)
#define MOST_LOOKS_UNMOVED 10
#define MOST_LOOKS_ASLEEP 100

struct deputy {
    pthread_t thread;
    _Atomic pid_t tid; /* 0 until it has run */
    sem_t asked, done;
    struct deputy_job job;
    atomic_bool is_decided; /* by whichever comes first: the job's end, or the caller's patience */
};

static atomic_int stuck;

static void *serve(void *context)
{
    struct deputy *deputy = context;

    deputy->tid = gettid();
    for (;;) {
        if (sem_wait(&deputy->asked))
            continue;
        if (!deputy->job.work)
            return NULL;
        deputy->job.work(deputy->job.context);
        if (atomic_exchange(&deputy->is_decided, true))
            break;
        sem_post(&deputy->done);
    }
    deputy->job.clean_up(deputy->job.context);
    free(deputy);
    stuck--;
    pthread_detach(pthread_self());
    return NULL;
}

static struct deputy *start(void)
{
    SCOPED_MEMORY struct deputy *deputy = must(calloc(1, sizeof(*deputy)));

    sem_init(&deputy->asked, 0, 0);
    sem_init(&deputy->done, 0, 0);
    return thread_start(&deputy->thread, "curfew-deputy", serve, deputy) ? NULL : TAKE(deputy);
}

/* With no descriptor to ask with, it counts as asleep. */
static bool is_asleep(const struct deputy *deputy)
{
    SCOPED_MEMORY char *status = deputy->tid ? process_read(deputy->tid, "status", NULL) : NULL;

    return deputy->tid && !(status && strstr(status, "\nState:\tR"));
}

static bool ends_soon(struct deputy *deputy)
{
    const uint64_t until_ns = clock_ns(CLOCK_MONOTONIC) + LOOK_EVERY_NS;
    const struct timespec until = {until_ns / NS_PER_S, until_ns % NS_PER_S};

    return !sem_clockwait(&deputy->done, CLOCK_MONOTONIC, &until);
}

/* False when the deputy has been given up, and is no longer the caller's to touch. */
static bool await_job(struct deputy *deputy)
{
    unsigned looks_asleep = 0, looks_unmoved = 0;
    uint64_t used_ns = 0;
    clockid_t clock;

    pthread_getcpuclockid(deputy->thread, &clock);
    while (!ends_soon(deputy)) {
        const uint64_t earlier_ns = used_ns;

        if (!is_asleep(deputy))
            continue;
        used_ns = clock_ns(clock);
        looks_unmoved = used_ns == earlier_ns ? looks_unmoved + 1 : 1;
        if ((++looks_asleep >= MOST_LOOKS_ASLEEP || looks_unmoved >= MOST_LOOKS_UNMOVED) &&
            !atomic_exchange(&deputy->is_decided, true))
            return false;
    }
    return true;
}

int deputy_run(struct deputy **deputy, struct deputy_job job)
{
    if (!*deputy && stuck < MAX_STUCK)
        *deputy = start();
    if (!*deputy)
        return -EAGAIN;
    (*deputy)->job = job;
    (*deputy)->is_decided = false;
    sem_post(&(*deputy)->asked);
    if (await_job(*deputy))
        return 0;
    stuck++;
    *deputy = NULL;
    return -ETIMEDOUT;
}

void deputy_free(struct deputy **deputy)
{
    if (!*deputy)
        return;
    (*deputy)->job.work = NULL;
    sem_post(&(*deputy)->asked);
    pthread_join((*deputy)->thread, NULL);
    free(TAKE(*deputy));
}
