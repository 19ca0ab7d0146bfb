/* Which hosts there are, what policy each runs, and how much of the period each has covered. */
#include "audit/fleet_parts.h"

#include "base/text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define UPTIME "curfew_uptime_seconds"
/* Scrapes are not quite regular. */
#define INTERVAL_MARGIN 1.1

/* A run is one life of one daemon. The first three have a row for each. */
enum host_query {
    RUN_ENDS,
    RUN_SPANS,
    RUNNING,
    TARGETS,
    POLICIES,
    INTERVAL,
    HOST_QUERIES
};

static struct host *find_host(const struct scene *scene, const struct series *row)
{
    const struct host key = {.name = (char *)row_label(row, "instance")};

    return list_search(&scene->hosts, &key, text_compare);
}

static void add_hosts(const series_list *rows, struct scene *scene)
{
    list_each(row, rows)
        list_append(&scene->hosts, (struct host){.name = must(strdup(row_label(row, "instance"))),
                                                 .state = HOST_SILENT,
                                                 .silent_ns = scene->period_ns});
    list_sort(&scene->hosts, text_compare);
}

/* A run that began in the period is known from its start; another, from its first scrape. */
static void add_runs(const struct query *queries, const struct period *period, struct scene *scene)
{
    const double start = (double)period->start_ms / 1000, length = (double)period->length_ms / 1000;

    for (enum host_query query = RUN_ENDS; query <= RUN_SPANS; query++) {
        list_each(row, &queries[query].rows) {
            struct host *host = find_host(scene, row);
            const double born = number_from_text(row_label(row, "epoch")) / 1000;
            const uint64_t silent_ns = ns_from_seconds(start + length - born - row->value);

            if (host && (born > start) == (query == RUN_ENDS))
                host->coverage = fmin(host->coverage + row->value / length, 1);
            if (host && query == RUN_ENDS && silent_ns < host->silent_ns)
                host->silent_ns = silent_ns;
        }
    }
}

static void add_present(const struct query *queries, struct scene *scene)
{
    struct host *host;

    list_each(row, &queries[RUNNING].rows) {
        if ((host = find_host(scene, row)))
            host->state = HOST_REPORTING;
    }
    list_each(row, &queries[POLICIES].rows) {
        if ((host = find_host(scene, row)) && !host->policy)
            host->policy = must(strdup(row_label(row, "digest")));
    }
}

int fleet_read_hosts(struct prometheus *prometheus, struct period *period, struct scene *scene)
{
    SCOPED_MEMORY char *range = text_format(UPTIME "[%" PRId64 "ms]", period->length_ms);
    SCOPED_MEMORY char *last = text_format("max_over_time(%s)", range);
    SCOPED_MEMORY char *span = text_format("(%s - min_over_time(%s))", last, range);
    SCOPED_MEMORY char *current = period_current(period, UPTIME);
    struct query queries[HOST_QUERIES] = {
        [RUN_ENDS] = {.text = text_format("max by (instance, epoch) (%s)", last)},
        [RUN_SPANS] = {.text = text_format("max by (instance, epoch) %s", span)},
        [RUNNING] = {.text = text_format("group by (instance) %s", current)},
        /* A target that is down is taken for a daemon when its job has no other kind. */
        [TARGETS] = {.text = text_format(
                         "group by (instance) (%s or ((up == 0 and on (job) %s) unless on "
                         "(job) (up == 1 unless on (job, instance) %s)))",
                         last, last, last)},
        [POLICIES] = {.text = text_format("group by (instance, digest) (curfew_policy_info)")},
        [INTERVAL] = {.text = text_format("quantile(0.75, %s / (count_over_time(%s) - 1 > 0))",
                                          span, range)},
    };
    const int error = prometheus_ask(prometheus, queries, HOST_QUERIES);
    const double interval = queries[INTERVAL].rows.count ? queries[INTERVAL].rows.items->value : 0;

    add_hosts(&queries[TARGETS].rows, scene);
    add_runs(queries, period, scene);
    add_present(queries, scene);
    period->baseline_ms = period->start_ms + llround(fmin(interval * INTERVAL_MARGIN * 1000,
                                                          (double)period->length_ms / 2));
    queries_free(queries, HOST_QUERIES);
    return error;
}
