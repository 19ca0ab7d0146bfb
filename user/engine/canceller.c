#include "engine/canceller.h"

#include "base/clock.h"
#include "base/failure.h"
#include "base/list.h"
#include "base/thread.h"
#include "cancel/errand.h"
#include "engine/iterator.h"
#include "policy/destination.h"

#include <linux/sockios.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>

#define MOST_AT_ONCE 512
/* A whole pool may be stuck on one lock, and its server may have few connections to spare. */
#define MOST_PER_SERVER 2
#define SETTLE_WITHIN_NS (5 * NS_PER_S)

struct job {
    struct errand errand; /* first, for its callbacks to find the rest */
    struct canceller *canceller;
    struct record_head socket;
    int namespace;
    bool has_begun;
};

void canceller_init(struct canceller *canceller, const struct curfew_bpf *kernel)
{
    *canceller = (struct canceller){
        .kernel = kernel, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
}

static enum cancel_state move(const struct job *job, enum cancel_move what)
{
    const struct curfew_bpf *kernel = job->canceller->kernel;
    const struct cancel_call call = {job->socket.cookie, job->errand.order.statement, what};
    const enum cancel_state state = kernel_call(kernel->progs.move_cancel, &call, sizeof(call));

    if (state == CANCEL_RELEASED_WITH_DATA)
        iterator_run(kernel->progs.push_released);
    return state;
}

static bool is_stopping(const struct job *job)
{
    return __atomic_load_n(&job->canceller->is_stopping, __ATOMIC_RELAXED);
}

static bool begin(struct errand *errand)
{
    struct job *job = (struct job *)errand;

    job->has_begun = !is_stopping(job) && move(job, CANCEL_BEGIN) == CANCEL_WAITING;
    return job->has_begun;
}

/* While the statement waits, a cancel that is on its way can hit nothing else. */
static enum cancel_move await(struct errand *errand, int socket)
{
    const struct job *job = (struct job *)errand;
    uint64_t give_up = clock_ns(CLOCK_MONOTONIC) + SETTLE_WITHIN_NS;

    while (poll(&(struct pollfd){socket, POLLIN, 0}, 1, CANCEL_LEASE_MS / 5) <= 0) {
        const enum cancel_state state = move(job, CANCEL_RENEW);
        const uint64_t now = clock_ns(CLOCK_MONOTONIC);

        if (state == CANCEL_NEEDLESS || is_stopping(job) || now > give_up) {
            fail(-ETIMEDOUT, "the server has not dealt with the cancel");
            return now > give_up ? CANCEL_IN_DOUBT : CANCEL_FAILED;
        }
        if (state == CANCEL_WAITING)
            give_up = now + SETTLE_WITHIN_NS;
    }
    return CANCEL_SETTLED;
}

static size_t count_at(const struct canceller *canceller, const struct endpoint *server)
{
    size_t count = 0;

    list_each(other, &canceller->servers)
        count += !memcmp(*other, server, sizeof(*server));
    return count;
}

static void take_turn(struct canceller *canceller, const struct endpoint *server)
{
    pthread_mutex_lock(&canceller->lock);
    while (count_at(canceller, server) >= MOST_PER_SERVER)
        pthread_cond_wait(&canceller->changed, &canceller->lock);
    list_append(&canceller->servers, server);
    pthread_mutex_unlock(&canceller->lock);
}

/* A whole pool fails for one reason, so that is said once. */
static void complain(struct canceller *canceller, const struct record_head *socket)
{
    kernel_count(canceller->kernel, COUNTER_CANCELS_FAILED);
    pthread_mutex_lock(&canceller->lock);
    if (!canceller->last_complaint || strcmp(canceller->last_complaint, failure_text()) != 0) {
        free(canceller->last_complaint);
        canceller->last_complaint = must(strdup(failure_text()));
        say("warning: cannot cancel a statement at %s: %s", endpoint_format(&socket->dialled).text,
            failure_text());
    }
    pthread_mutex_unlock(&canceller->lock);
}

static void finish(struct job *job)
{
    struct canceller *canceller = job->canceller;

    pthread_mutex_lock(&canceller->lock);
    for (size_t i = canceller->servers.count; i--;) {
        if (canceller->servers.items[i] == &job->errand.order.remote)
            list_remove(&canceller->servers, i);
    }
    release_fd(&job->namespace);
    free(job->errand.credentials);
    free(job);
    canceller->running--;
    pthread_cond_broadcast(&canceller->changed);
    pthread_mutex_unlock(&canceller->lock);
}

static void *run(void *context)
{
    struct job *job = context;
    enum cancel_move outcome = CANCEL_FAILED;

    take_turn(job->canceller, &job->errand.order.remote);
    if (is_stopping(job) || move(job, CANCEL_CHECK) != CANCEL_WAITING)
        outcome = CANCEL_SETTLED;
    else if (setns(job->namespace, CLONE_NEWNET))
        fail_errno("cannot enter the application's network namespace");
    else if (job->socket.protocol == PROTOCOL_MYSQL)
        outcome = errand_to_mysql(&job->errand);
    else
        outcome = errand_to_postgres(&job->errand);
    if (job->has_begun)
        move(job, outcome);
    if (outcome != CANCEL_SETTLED)
        complain(job->canceller, &job->socket);
    finish(job);
    return NULL;
}

void canceller_start(struct canceller *canceller, const struct notice *notice, int diag,
                     const char *credentials)
{
    struct job *job = must(malloc(sizeof(*job)));
    pthread_t thread;

    *job = (struct job){
        .errand = {notice->cancel, credentials ? must(strdup(credentials)) : NULL, begin, await},
        .canceller = canceller,
        .socket = notice->record,
        .namespace = diag < 0 ? -1 : ioctl(diag, SIOCGSKNS),
    };
    if (!canceller->is_prepared)
        errands_prepare();
    canceller->is_prepared = true;
    pthread_mutex_lock(&canceller->lock);

    const bool has_room = ++canceller->running <= MOST_AT_ONCE;

    pthread_mutex_unlock(&canceller->lock);
    if (has_room && !thread_start(&thread, "curfew-cancel", run, job)) {
        pthread_detach(thread);
        return;
    }
    fail(-EAGAIN, "too many cancels are under way");
    complain(canceller, &notice->record);
    finish(job);
}

void canceller_stop(struct canceller *canceller)
{
    __atomic_store_n(&canceller->is_stopping, true, __ATOMIC_RELAXED);
    pthread_mutex_lock(&canceller->lock);
    while (canceller->running)
        pthread_cond_wait(&canceller->changed, &canceller->lock);
    free(TAKE(canceller->last_complaint));
    free(TAKE(canceller->servers.items));
    pthread_mutex_unlock(&canceller->lock);
}
