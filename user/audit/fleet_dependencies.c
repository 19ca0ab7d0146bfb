/* Each dependency, merged over the hosts by Prometheus. */
#include "audit/fleet_parts.h"

#include "base/text.h"
#include "export/json.h"
#include "export/metrics_dependencies.h"
#include "policy/choice.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define FIELD(name) offsetof(struct dependency, name)

/* Which of a series' values are asked for. */
enum moment {
    LAST,
    FIRST,
    GROWTH, /* the last less the first, series by series */
    RISEN,  /* the last, where it is above the first */
    PEAK,
    CURRENT,
    LATEST, /* the current, or the last where no host has the dependency now */
};

struct reading {
    const char *metric;
    enum moment moment;
    const char *merge;  /* PromQL's aggregation */
    const char *labels; /* to keep, after the service and the peer */
    void (*take)(struct dependency *dependency, const struct series *row,
                 const struct reading *reading);
    size_t offset;
};

static uint64_t *field_of(struct dependency *dependency, const struct reading *reading)
{
    return (uint64_t *)((char *)dependency + reading->offset);
}

static int index_of(const char *text, const char *const *names, int count)
{
    while (count-- && strcmp(text, names[count]) != 0)
        continue;
    return count;
}

/* A reading of FIRST comes after the same one of LAST. */
static void apply(uint64_t *count, const struct series *row, const struct reading *reading)
{
    const uint64_t value = llround(row->value);

    *count = reading->moment != FIRST ? value : *count > value ? *count - value : 0;
}

static void take_bin(struct dependency *dependency, const struct series *row,
                     const struct reading *reading)
{
    long bin;

    if (text_to_number(row_label(row, "bin"), 0, LATENCY_BINS - 1, &bin))
        apply(&dependency->answered.bins[bin], row, reading);
}

static void take_occurrence(struct dependency *dependency, const struct series *row,
                            const struct reading *reading)
{
    const int kind = index_of(row_label(row, "kind"), occurrence_labels, OCCURRENCES);

    if (kind >= 0)
        apply(&dependency->seen[kind], row, reading);
}

static void take_count(struct dependency *dependency, const struct series *row,
                       const struct reading *reading)
{
    apply(field_of(dependency, reading), row, reading);
}

static void raise_to(uint64_t *ns, uint64_t least_ns)
{
    if (*ns < least_ns)
        *ns = least_ns;
}

/* Where two readings share a field, the greater stands. */
static void take_time(struct dependency *dependency, const struct series *row,
                      const struct reading *reading)
{
    raise_to(field_of(dependency, reading), ns_from_seconds(row->value));
}

static void take_lacking_deadline(struct dependency *dependency, const struct series *row,
                                  const struct reading *reading)
{
    if (row->value == 0)
        dependency->deadline_ns = 0;
}

static void take_sign(struct dependency *dependency, const struct series *row,
                      const struct reading *reading)
{
    const int source = index_of(row_label(row, "source"), timeout_source_labels, TIMEOUT_SOURCES);
    const uint64_t ns = ns_from_seconds(number_from_text(row_label(row, "seconds")));

    if (source >= 0 && ns)
        list_append(&dependency->signs, (struct timeout_sign){source, ns, llround(row->value)});
}

static void take_info(struct dependency *dependency, const struct series *row,
                      const struct reading *reading)
{
    for (enum protocol protocol = PROTOCOL_OPAQUE + 1; protocol < PROTOCOLS; protocol++) {
        if (!strcmp(row_label(row, "protocol"), protocol_name(protocol)))
            dependency->protocol = protocol;
    }
    for (enum selector key = 0; key < SELECTORS && !dependency->selector.text; key++) {
        if (!strcmp(row_label(row, "selector_key"), selector_key(key)))
            dependency->selector = (struct name){key, must(strdup(row_label(row, "selector")))};
    }
}

static void take_origin(struct dependency *dependency, const struct series *row,
                        const struct reading *reading)
{
    char *caller = (char *)row_label(row, "caller");

    dependency_add_origin(
        dependency, &(struct origin){(char *)row_label(row, "library"), *caller ? caller : NULL});
}

/* The dearest first. */
static const struct reading readings[] = {
    {"responses_total", LAST, "sum", ", bin", take_bin, 0},
    {"responses_total", FIRST, "sum", ", bin", take_bin, 0},
    {"occurrences_total", LAST, "sum", ", kind", take_occurrence, 0},
    {"occurrences_total", FIRST, "sum", ", kind", take_occurrence, 0},
    {"timeout_signs_total", GROWTH, "sum", ", source, seconds", take_sign, 0},
    {"response_seconds_total", GROWTH, "sum", "", take_time, FIELD(answered_total_ns)},
    {"info", LAST, "group", ", protocol, selector_key, selector", take_info, 0},
    {"origin_info", LAST, "group", ", library, caller", take_origin, 0},
    {"longest_response_seconds", LAST, "max", "", take_time, FIELD(longest_answered_ns)},
    {"longest_wait_seconds", RISEN, "max", "", take_time, FIELD(longest_wait_ns)},
    {"oldest_wait_seconds", PEAK, "max", "", take_time, FIELD(longest_wait_ns)},
    {"peer_idle_seconds", LAST, "max", "", take_time, FIELD(peer_idle_ns)},
    {"oldest_wait_seconds", CURRENT, "max", "", take_time, FIELD(oldest_wait_ns)},
    /* The loosest, and none if any host has none. */
    {"deadline_seconds", LATEST, "max", "", take_time, FIELD(deadline_ns)},
    {"deadline_seconds", LATEST, "min", "", take_lacking_deadline, 0},
    {"connections", CURRENT, "sum", "", take_count, FIELD(connections)},
    {"waiting", CURRENT, "sum", "", take_count, FIELD(waiting)},
    {"hanging", CURRENT, "sum", "", take_count, FIELD(hanging)},
};

static char *select_series(const struct period *period, const struct reading *reading)
{
    SCOPED_MEMORY char *metric = text_format(DEPENDENCY_METRIC("%s"), reading->metric);
    SCOPED_MEMORY char *last = period_last(period, metric);
    SCOPED_MEMORY char *first = period_first(period, metric);
    SCOPED_MEMORY char *current = period_current(period, metric);

    switch (reading->moment) {
    case LAST:
        return TAKE(last);
    case FIRST:
        return TAKE(first);
    case GROWTH:
        return text_format("(%s - %s or %s) > 0", last, first, last);
    case RISEN:
        return text_format("%s unless %s <= %s", last, last, first);
    case PEAK:
        return text_format("max_over_time(%s[%" PRId64 "ms])", metric, period->length_ms);
    case LATEST:
        return text_format("%s or on (service, peer) %s", current, last);
    default:
        return TAKE(current);
    }
}

/* A daemon's records may be older than the period, so they only cap what the bins show. */
static void keep_to_period(struct dependency *dependency)
{
    unsigned bins = LATENCY_BINS;

    while (bins && !dependency->answered.bins[bins - 1])
        bins--;
    if (bins < LATENCY_BINS && dependency->longest_answered_ns > (bins ? bin_floor_ns(bins) : 0))
        dependency->longest_answered_ns = bins ? bin_floor_ns(bins) : 0;
    raise_to(&dependency->longest_wait_ns, dependency->longest_answered_ns);
    list_each(sign, &dependency->signs) {
        if (sign->source == TIMEOUT_BY_CLOSE)
            raise_to(&dependency->longest_wait_ns, sign->ns);
    }
    if (!dependency->seen[SEEN_STALE_REUSES])
        dependency->peer_idle_ns = 0;
}

struct dependency *fleet_find_dependency(const struct scene *scene, const struct series *row)
{
    struct dependency key;

    key.service = (char *)row_label(row, "service");
    key.remote = (char *)row_label(row, "peer");
    return list_search(&scene->dependencies, &key, dependency_compare);
}

static void add_dependencies(const series_list *lives, dependency_list *dependencies)
{
    json_auto_t *known = must(json_object());

    list_each(life, lives) {
        const char *service = row_label(life, "service"), *peer = row_label(life, "peer");
        SCOPED_MEMORY char *key = text_format("%zu %s%s", strlen(peer), peer, service);

        if (json_object_get(known, key))
            continue;
        json_object_set_new(known, key, json_true());
        list_append(dependencies, (struct dependency){.service = must(strdup(service)),
                                                      .remote = must(strdup(peer))});
    }
    list_sort(dependencies, dependency_compare);
}

int fleet_read_dependencies(struct prometheus *prometheus, const struct period *period,
                            const series_list *lives, struct scene *scene)
{
    struct query queries[COUNT_OF(readings)] = {0};

    for (size_t i = 0; i < COUNT_OF(readings); i++) {
        SCOPED_MEMORY char *series = select_series(period, &readings[i]);

        queries[i].text = text_format("%s by (service, peer%s) (%s)", readings[i].merge,
                                      readings[i].labels, series);
    }

    const int error = prometheus_ask(prometheus, queries, COUNT_OF(queries));

    add_dependencies(lives, &scene->dependencies);
    for (size_t i = 0; i < COUNT_OF(readings); i++) {
        list_each(row, &queries[i].rows) {
            struct dependency *dependency = fleet_find_dependency(scene, row);

            if (dependency)
                readings[i].take(dependency, row, &readings[i]);
        }
    }
    list_each(dependency, &scene->dependencies)
        keep_to_period(dependency);
    queries_free(queries, COUNT_OF(queries));
    return error;
}
