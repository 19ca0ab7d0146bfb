#include "export/otlp.h"

#include "base/clock.h"
#include "base/failure.h"
#include "base/list.h"
#include "base/thread.h"
#include "export/otlp_logs.h"

#include <errno.h>
#include <string.h>

#define LONGEST_ANSWER (1 << 20)
#define LONGEST_BATCH_BYTES (512 << 10)
#define WARNING_PERIOD_NS (60 * NS_PER_S)

struct entry {
    char *line;
    uint64_t queued_ns;
};

struct otlp {
    struct web *web;
    struct otlp_timing timing;
    pthread_t thread;
    _Atomic uint64_t losses;

    /* The thread's own. */
    uint64_t announced_losses, next_attempt_ns, next_warning_ns;
    unsigned failures; /* in a row */
    bool is_throttled, has_warned;

    pthread_mutex_t lock; /* over the rest */
    pthread_cond_t has_work;
    LIST(struct entry) queue;
    size_t queued_bytes;
    bool is_closing;
};

static struct timespec timespec_of(uint64_t ns)
{
    return (struct timespec){ns / NS_PER_S, ns % NS_PER_S};
}

/* Returns whether the daemon is stopping, which cuts the wait short. */
static bool wait_until(struct otlp *otlp, uint64_t monotonic_ns)
{
    const struct timespec end = timespec_of(monotonic_ns);

    pthread_mutex_lock(&otlp->lock);
    while (!otlp->is_closing &&
           !pthread_cond_clockwait(&otlp->has_work, &otlp->lock, CLOCK_MONOTONIC, &end))
        continue;

    const bool is_closing = otlp->is_closing;

    pthread_mutex_unlock(&otlp->lock);
    return is_closing;
}

/* Returns when the oldest event was queued, or 0 once there will be no more. */
static uint64_t wait_for_events(struct otlp *otlp)
{
    pthread_mutex_lock(&otlp->lock);
    while (!otlp->queue.count && !otlp->is_closing)
        pthread_cond_wait(&otlp->has_work, &otlp->lock);

    const uint64_t oldest_ns = otlp->queue.count ? otlp->queue.items[0].queued_ns : 0;

    pthread_mutex_unlock(&otlp->lock);
    return oldest_ns;
}

static json_t *take_batch(struct otlp *otlp)
{
    char *lines[OTLP_BATCH_EVENTS];
    size_t count = 0, bytes = 0;
    json_t *events = must(json_array());

    pthread_mutex_lock(&otlp->lock);
    for (; count < otlp->queue.count && count < COUNT_OF(lines) && bytes < LONGEST_BATCH_BYTES;
         count++) {
        lines[count] = otlp->queue.items[count].line;
        bytes += strlen(lines[count]);
    }
    otlp->queued_bytes -= bytes;
    otlp->queue.count -= count;
    memmove(otlp->queue.items, otlp->queue.items + count, otlp->queue.count * sizeof(struct entry));
    pthread_mutex_unlock(&otlp->lock);
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(events, must(json_loads(lines[i], 0, NULL)));
        free(lines[i]);
    }
    return events;
}

static void warn(struct otlp *otlp, const char *explanation)
{
    const uint64_t now = clock_ns(CLOCK_MONOTONIC);

    if (now < otlp->next_warning_ns)
        return;
    say("warning: OTLP: %s%s%s", failure_text(), explanation ? ": " : "", explanation ?: "");
    otlp->next_warning_ns = now + WARNING_PERIOD_NS;
    otlp->has_warned = true;
}

/* Returns how many events the collector refused for good, or -EAGAIN. */
static ssize_t attempt(struct otlp *otlp, const json_t *events)
{
    SCOPED_MEMORY char *body = otlp_logs_request(events), *explanation = NULL;
    SCOPED(web_answer_free) struct web_answer answer;
    const int error = web_post(otlp->web, *web_path(otlp->web) ? "" : "/v1/logs", body, &answer);
    const size_t refused = otlp_refused(&answer, json_array_size(events), &explanation);

    if (!error)
        fail(-EPROTO, "%s rejected %zu of %zu events", web_name(otlp->web), refused,
             json_array_size(events));
    if (refused || explanation) {
        warn(otlp, explanation);
    } else if (otlp->has_warned) {
        say("OTLP: %s takes events again", web_name(otlp->web));
        otlp->has_warned = false;
    }
    /* An answer too long to read will be no shorter the next time. */
    if (!otlp_may_retry(answer.status) || error == -EFBIG) {
        otlp->failures = 0;
        otlp->is_throttled = false;
        return refused;
    }
    otlp->is_throttled = answer.retry_after_ns;
    otlp->next_attempt_ns = clock_ns(CLOCK_MONOTONIC) +
                            otlp_pause_ns(&otlp->timing, ++otlp->failures, answer.retry_after_ns,
                                          arc4random() / (double)UINT32_MAX);
    return -EAGAIN;
}

static void announce_losses(struct otlp *otlp)
{
    const uint64_t count = otlp->losses - otlp->announced_losses;
    json_auto_t *events = count ? must(json_pack("[o]", event_lost_to_json(count))) : NULL;

    if (events && !attempt(otlp, events))
        otlp->announced_losses += count;
}

/* Returns false when the daemon is stopping and the collector is not worth waiting for. */
static bool deliver(struct otlp *otlp, const json_t *events, uint64_t give_up_ns)
{
    ssize_t refused = -EAGAIN;
    bool is_closing;

    do {
        is_closing = wait_until(otlp, otlp->next_attempt_ns);
        if (is_closing && otlp->is_throttled && clock_ns(CLOCK_MONOTONIC) < otlp->next_attempt_ns)
            break;
        refused = attempt(otlp, events);
    } while (refused == -EAGAIN && !is_closing && otlp->next_attempt_ns < give_up_ns);

    otlp->losses += refused == -EAGAIN ? json_array_size(events) : (size_t)refused;
    if (!refused)
        announce_losses(otlp);
    return refused != -EAGAIN || !is_closing;
}

static void *serve(void *context)
{
    struct otlp *otlp = context;

    for (uint64_t oldest_ns; (oldest_ns = wait_for_events(otlp));) {
        wait_until(otlp, oldest_ns + otlp->timing.gather_ns);

        json_auto_t *events = take_batch(otlp);

        if (!deliver(otlp, events, oldest_ns + otlp->timing.give_up_ns))
            break;
    }
    return NULL;
}

int otlp_open(const struct otlp_setup *setup, struct otlp **otlp)
{
    const struct web_setup collector = {.flag = "--otlp",
                                        .url = setup->url,
                                        .token_path = setup->token_path,
                                        .ca_path = setup->ca_path,
                                        .content_type = "application/json",
                                        .patience_ns = setup->timing->request_ns,
                                        .longest_answer = LONGEST_ANSWER};
    SCOPED_MEMORY struct otlp *opened = must(malloc(sizeof(*opened)));

    *opened = (struct otlp){.timing = *setup->timing,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .has_work = PTHREAD_COND_INITIALIZER};

    const int error = web_open(&collector, &opened->web);

    if (error)
        return error;

    const int refusal = thread_start(&opened->thread, "curfew-otlp", serve, opened);

    if (refusal) {
        web_close(&opened->web);
        return fail(refusal, "cannot start a thread for --otlp: %s", strerror(-refusal));
    }
    *otlp = TAKE(opened);
    return 0;
}

uint64_t otlp_close(struct otlp **otlp)
{
    SCOPED_MEMORY struct otlp *closing = TAKE(*otlp);

    if (!closing)
        return 0;

    const struct timespec end = timespec_of(clock_ns(CLOCK_REALTIME) + closing->timing.flush_ns);

    pthread_mutex_lock(&closing->lock);
    closing->is_closing = true;
    pthread_cond_signal(&closing->has_work);
    pthread_mutex_unlock(&closing->lock);
    if (pthread_timedjoin_np(closing->thread, NULL, &end)) {
        web_abandon(closing->web);
        pthread_join(closing->thread, NULL);
    }
    web_close(&closing->web);
    list_each(entry, &closing->queue)
        free(entry->line);
    free(closing->queue.items);
    return closing->losses + closing->queue.count;
}

void otlp_send(struct otlp *otlp, struct outgoing_event *event)
{
    if (!otlp)
        return;

    SCOPED_MEMORY char *line = must(strdup(outgoing_line(event, true)));

    pthread_mutex_lock(&otlp->lock);
    if (otlp->queued_bytes < OTLP_QUEUE_BYTES) {
        otlp->queued_bytes += strlen(line);
        list_append(&otlp->queue, (struct entry){TAKE(line), clock_ns(CLOCK_MONOTONIC)});
        if (otlp->queue.count == 1)
            pthread_cond_signal(&otlp->has_work);
    } else {
        otlp->losses++;
    }
    pthread_mutex_unlock(&otlp->lock);
}

uint64_t otlp_losses(const struct otlp *otlp)
{
    return otlp ? otlp->losses : 0;
}
