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

/* `before` is NULL for a dependency that is younger than the window. */
static json_t *row_of(json_t *now, const json_t *before, json_int_t window_ns)
{
    const json_t *measured =
        number_of(now, "born_ns") == number_of(before, "born_ns") ? before : NULL;
    const double calls = growth(now, measured, "calls");
    json_t *row = must(json_copy(now));
    struct histogram recent = {0};

    add_bins(&recent, now, 1);
    add_bins(&recent, measured, -1);
    json_object_del(row, "bins");
    json_object_del(row, "born_ns");
    if (!number_of(row, "deadline_us"))
        json_object_set_new(row, "deadline_us", json_null());
    json_object_update_new(
        row, json_pack("{so so so sI sI}", "calls_per_second",
                       window_ns > 0 ? json_real(calls * NS_PER_S / window_ns) : json_null(),
                       "p50_us", quantile_us(&recent, 0.5), "p99_us", quantile_us(&recent, 0.99),
                       "recent_timeouts", growth(now, measured, "timeouts"), "recent_refusals",
                       growth(now, before, "short_circuited") + growth(now, before, "rejected")));
    return row;
}

bool top_row_is_tripped(const json_t *row)
{
    return *text_of(row, "breaker") && strcmp(text_of(row, "breaker"), "closed") != 0;
}

static double slowness_us(const json_t *row)
{
    return fmax(number_of(row, "p99_us"), number_of(row, "oldest_wait_us"));
}

static int worst_first(const void *left, const void *right)
{
    static const char *const troubles[] = {"hanging", "recent_timeouts", "recent_refusals"};
    const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;

    if (top_row_is_tripped(a) != top_row_is_tripped(b))
        return top_row_is_tripped(a) ? -1 : 1;
    for (size_t i = 0; i < COUNT_OF(troubles); i++) {
        if (number_of(a, troubles[i]) != number_of(b, troubles[i]))
            return COMPARE(number_of(b, troubles[i]), number_of(a, troubles[i]));
    }

    const int order = COMPARE(slowness_us(b), slowness_us(a))
                          ?: COMPARE(number_of(b, "timeouts"), number_of(a, "timeouts"));

    return order ?: strcmp(text_of(a, "service"), text_of(b, "service"))
                        ?: strcmp(text_of(a, "remote"), text_of(b, "remote"));
}

json_t *top_window_add(json_t *window, json_t *sample)
{
    SCOPED_MEMORY LIST(json_t *) rows = {0};
    json_t *sorted = must(json_array()), *dependency;
    const char *key;

    top_sample_join(sample);
    if (number_of(json_array_get(window, 0), "pid") != number_of(sample, "pid"))
        json_array_clear(window);
    if (json_array_size(window) > WINDOW_PERIODS)
        json_array_remove(window, 0);
    json_array_append(window, sample);

    const json_t *oldest = json_array_get(window, 0);
    const json_t *earlier = json_object_get(oldest, "dependencies");
    const json_int_t window_ns = number_of(sample, "clock_ns") - number_of(oldest, "clock_ns");

    json_object_foreach(json_object_get(sample, "dependencies"), key, dependency) {
        if (json_is_object(dependency))
            list_append(&rows, row_of(dependency, json_object_get(earlier, key), window_ns));
    }
    list_sort(&rows, worst_first);
    list_each(row, &rows)
        json_array_append_new(sorted, *row);
    return must(json_pack("{sb sI so}", "paused", json_is_true(json_object_get(sample, "paused")),
                          "window_us", window_ns / (json_int_t)NS_PER_US, "dependencies", sorted));
}
