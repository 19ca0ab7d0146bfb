#include "export/metrics.h"

#include "base/clock.h"
#include "base/text.h"
#include "engine/listeners.h"
#include "export/metrics_dependencies.h"
#include "export/metrics_events.h"
#include "export/metrics_guards.h"
#include "export/shortfalls.h"

#include <inttypes.h>

struct metrics {
    struct metrics_setup setup;
    struct metrics_server *server;
    struct event_counts *events;
    char *epoch;
    uint64_t started_ns;
};

static void write_gauge(struct page *page, const char *name, const char *help, const char *labels,
                        uint64_t value)
{
    page_begin(page, name, "gauge", help);
    page_count(page, labels, "", value);
}

static void write_daemon(const struct metrics *metrics, struct page *page)
{
    const struct engine *engine = metrics->setup.engine;
    const struct policy *policy = engine_policy(engine);
    const struct daemon_state daemon = metrics->setup.state(metrics->setup.context);
    SCOPED_MEMORY char *version = labels_of("version", CURFEW_VERSION);
    SCOPED_MEMORY char *digest = daemon.policy_path
                                     ? text_format("digest=\"%016" PRIx64 "\"", policy->digest)
                                     : labels_of("digest", "none");

    write_gauge(page, "curfew_build_info", "The version.", version, 1);
    write_gauge(page, "curfew_policy_info", "The policy in force.", digest, 1);
    write_gauge(page, "curfew_policy_rules", "Rules in force.", "",
                daemon.policy_path ? policy->rules.count : 0);
    write_gauge(page, "curfew_policy_reload_failed", "Whether the last reload failed.", "",
                daemon.reload_error != NULL);
    write_gauge(page, "curfew_paused", "Whether enforcement is paused.", "",
                engine_is_paused(engine));
    page_begin(page, "curfew_uptime_seconds", "gauge", "Since the daemon started.");
    page_seconds(page, metrics->epoch, "", clock_ns(CLOCK_BOOTTIME) - metrics->started_ns);
    page_begin(page, "curfew_events_lost_total", "counter", "Events that were dropped.");
    page_count(page, "", "", daemon.events_lost);
}

static void write_shortfalls(const struct engine *engine, struct page *page)
{
    page_begin(page, "curfew_shortfalls_total", "counter", "What curfew could not do.");
    for (int counter = 0; counter < COUNTERS; counter++) {
        SCOPED_MEMORY char *kind = labels_of("kind", shortfalls[counter].name);

        /* That one has a metric of its own. */
        if (counter != COUNTER_EVENTS_LOST)
            page_count(page, kind, "", engine_counter(engine, counter));
    }
}

static void write_listeners(struct engine *engine, struct page *page)
{
    const listener_list *listeners = engine_listeners(engine);

    page_begin(page, "curfew_listener_info", "gauge", "Where each service listens.");
    list_each(listener, listeners) {
        SCOPED_MEMORY char *labels =
            labels_of("service", listener->service, "address", listener->address.text);

        page_count(page, labels, "", 1);
    }
}

static void write_page(void *context, struct page *page)
{
    struct metrics *metrics = context;
    struct engine *engine = metrics->setup.engine;

    write_daemon(metrics, page);
    write_shortfalls(engine, page);
    write_listeners(engine, page);
    guards_write_metrics(engine, page);

    const dependency_list *dependencies = engine_dependencies(engine);

    event_counts_write(metrics->events, dependencies, clock_ns(CLOCK_MONOTONIC), page);
    dependencies_write(dependencies, page);
}

int metrics_open(struct event_base *loop, const struct metrics_setup *setup,
                 struct metrics **metrics)
{
    SCOPED(metrics_close) struct metrics *opened = must(malloc(sizeof(*opened)));

    *opened = (struct metrics){
        .setup = *setup,
        .events = event_counts_new(),
        .epoch = epoch_label(clock_ns(CLOCK_REALTIME)),
        .started_ns = clock_ns(CLOCK_BOOTTIME),
    };

    const int error =
        metrics_server_open(loop, &setup->address, write_page, opened, &opened->server);

    if (!error)
        *metrics = TAKE(opened);
    return error;
}

void metrics_close(struct metrics **metrics)
{
    SCOPED_MEMORY struct metrics *closing = TAKE(*metrics);

    if (!closing)
        return;
    metrics_server_close(&closing->server);
    event_counts_free(&closing->events);
    free(closing->epoch);
}

void metrics_count_event(struct metrics *metrics, const json_t *event)
{
    if (metrics)
        event_counts_add(metrics->events, event, clock_ns(CLOCK_MONOTONIC));
}
