#include "export/top_window.h"

#include "base/histogram.h"
#include "base/list.h"
#include "export/top_sample.h"
#include "terms.h"

#include <math.h>
#include <string.h>

static void add_bins(struct histogram *histogram, const json_t *dependency, int sign)
{
    const json_t *pairs = json_object_get(dependency, "bins");

    for (size_t i = 0; i + 1 < json_array_size(pairs); i += 2) {
        const json_int_t bin = json_integer_value(json_array_get(pairs, i));

        if (bin >= 0 && bin < LATENCY_BINS)
            histogram->bins[bin] += sign * json_integer_value(json_array_get(pairs, i + 1));
    }
}

static json_t *quantile_us(const struct histogram *histogram, double share)
{
    const uint64_t ns = histogram_quantile_ns(histogram, share);

    return ns ? json_integer(ns / NS_PER_US) : json_null();
}

static json_int_t growth(const json_t *now, const json_t *before, const char *key)
{
    const json_int_t count = number_of(now, key), earlier = number_of(before, key);

    return count >= earlier ? count - earlier : count;
}

static json_int_t refusals_of(const json_t *dependency)
{
    return number_of(dependency, "short_circuited") + number_of(dependency, "rejected");
}

/* What a later sample is compared with. As text, since the window keeps many of each. */
static json_t *totals_of(const json_t *dependency)
{
    static const char *const keys[] = {"born_ns",         "calls",    "timeouts",
                                       "short_circuited", "rejected", "bins"};
    json_auto_t *totals = must(json_object());

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        json_object_set(totals, keys[i], json_object_get(dependency, keys[i]));

    SCOPED_MEMORY char *text = json_line(totals);

    return json_string(text);
}

static json_t *summary_of(const json_t *sample)
{
    json_t *totals = must(json_object()), *dependency;
    const char *key;

    json_object_foreach(json_object_get(sample, "dependencies"), key, dependency) {
        if (number_of(dependency, "calls") || refusals_of(dependency))
            json_object_set_new(totals, key, totals_of(dependency));
    }
    return must(json_pack("{sI sI so}", "pid", number_of(sample, "pid"), "clock_ns",
                          number_of(sample, "clock_ns"), "totals", totals));
}

/* Turns a dependency into its row. `totals` is "" if it had none when the window began. */
static void make_row(json_t *row, const char *totals, json_int_t window_ns)
{
    json_auto_t *before = *totals ? json_loads(totals, 0, NULL) : NULL;
    const json_t *measured =
        number_of(row, "born_ns") == number_of(before, "born_ns") ? before : NULL;
    const double calls = growth(row, measured, "calls");
    struct histogram recent = {0};

    add_bins(&recent, row, 1);
    add_bins(&recent, measured, -1);
    json_object_del(row, "bins");
    json_object_del(row, "born_ns");
    if (!number_of(row, "deadline_us"))
        json_object_set_new(row, "deadline_us", json_null());
    json_object_update_new(
        row, json_pack("{so so so sI sI}", "calls_per_second",
                       window_ns > 0 ? json_real(calls * NS_PER_S / window_ns) : json_null(),
                       "p50_us", quantile_us(&recent, 0.5), "p99_us", quantile_us(&recent, 0.99),
                       "recent_timeouts", growth(row, measured, "timeouts"), "recent_refusals",
                       growth(row, before, "short_circuited") + growth(row, before, "rejected")));
}

bool top_row_is_tripped(const json_t *row)
{
    return *text_of(row, "breaker") && strcmp(text_of(row, "breaker"), "closed") != 0;
}

/* A row with what it is sorted by, which takes too long to look up in every comparison. */
struct ranked_row {
    json_t *row;
    double troubles[6]; /* the gravest first */
    const char *service, *remote;
};

static struct ranked_row rank(json_t *row)
{
    return (struct ranked_row){
        row,
        {top_row_is_tripped(row), number_of(row, "hanging"), number_of(row, "recent_timeouts"),
         number_of(row, "recent_refusals"),
         fmax(number_of(row, "p99_us"), number_of(row, "oldest_wait_us")),
         number_of(row, "timeouts")},
        text_of(row, "service"),
        text_of(row, "remote"),
    };
}

static int worst_first(const void *left, const void *right)
{
    const struct ranked_row *a = left, *b = right;

    for (size_t i = 0; i < COUNT_OF(a->troubles); i++) {
        if (a->troubles[i] != b->troubles[i])
            return COMPARE(b->troubles[i], a->troubles[i]);
    }
    return strcmp(a->service, b->service) ?: strcmp(a->remote, b->remote);
}

json_t *top_window_add(json_t *window, json_t *sample)
{
    SCOPED_MEMORY LIST(struct ranked_row) rows = {0};
    json_t *sorted = must(json_array()), *row;
    const char *key;

    top_sample_join(sample);
    if (number_of(json_array_get(window, 0), "pid") != number_of(sample, "pid"))
        json_array_clear(window);
    if (json_array_size(window) > WINDOW_PERIODS)
        json_array_remove(window, 0);
    json_array_append_new(window, summary_of(sample));

    const json_t *oldest = json_array_get(window, 0);
    const json_t *totals = json_object_get(oldest, "totals");
    const json_int_t window_ns = number_of(sample, "clock_ns") - number_of(oldest, "clock_ns");

    json_object_foreach(json_object_get(sample, "dependencies"), key, row) {
        if (!json_is_object(row))
            continue;
        make_row(row, text_of(totals, key), window_ns);
        list_append(&rows, rank(row));
    }
    list_sort(&rows, worst_first);
    list_each(ranked, &rows)
        json_array_append(sorted, ranked->row);
    return must(json_pack("{sb sI so}", "paused", json_is_true(json_object_get(sample, "paused")),
                          "window_us", window_ns / (json_int_t)NS_PER_US, "dependencies", sorted));
}
