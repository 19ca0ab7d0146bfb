#include "audit/fleet_period.h"

#include "base/text.h"
#include "export/json.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

#define RECENT_MS 300000 /* as far as Prometheus looks back by default */

enum survey_query {
    LIVES,
    ENDED,
    SCRAPED_TOO_EARLY,
    NOT_SCRAPED,
    SURVEY_QUERIES
};

static double seconds(int64_t ms)
{
    return (double)ms / 1000;
}

static int64_t recent_ms(const struct period *period)
{
    return period->length_ms < RECENT_MS ? period->length_ms : RECENT_MS;
}

/* Only digits are let into a query. */
static void add_epochs(json_t *set, const series_list *rows, long latest_ms)
{
    list_each(row, rows) {
        long born_ms;

        if (text_to_number(row_label(row, "epoch"), 0, latest_ms, &born_ms))
            json_object_set_new(set, row_label(row, "epoch"), json_true());
    }
}

/* Prometheus looks plain alternatives up in its index. */
static char *as_alternatives(json_t *set)
{
    char *text = NULL;
    size_t size = 0;
    const char *epoch;
    const json_t *unused;

    if (!json_object_size(set))
        return NULL;

    FILE *stream = must(open_memstream(&text, &size));

    json_object_foreach(set, epoch, unused)
        fprintf(stream, "%s%s", ftell(stream) ? "|" : "", epoch);
    fclose(stream);
    return text;
}

int period_survey(struct prometheus *prometheus, struct period *period, series_list *lives)
{
    const double start = seconds(period->start_ms);
    SCOPED_MEMORY char *seen =
        text_format("last_over_time(" LIFE_METRIC "[%" PRId64 "ms])", period->length_ms);
    /* An offset, since timestamp() takes no notice of `@` in some versions. */
    SCOPED_MEMORY char *at_baseline =
        text_format(LIFE_METRIC " offset %" PRId64 "ms", prometheus->now_ms - period->baseline_ms);
    struct query queries[SURVEY_QUERIES] = {
        [LIVES] = {.text = text_format("group by (instance, service, peer) (%s)", seen)},
        [ENDED] = {.text = text_format("group by (epoch) ((%s unless " LIFE_METRIC
                                       ") or timestamp(" LIFE_METRIC ") < %.3f)",
                                       seen, seconds(prometheus->now_ms - recent_ms(period)))},
        [SCRAPED_TOO_EARLY] = {.text = text_format("group by (epoch) (timestamp(%s) < %.3f)",
                                                   at_baseline, start)},
        [NOT_SCRAPED] = {.text = text_format("group by (epoch) (%s unless %s)", seen, at_baseline)},
    };
    const int error = prometheus_ask(prometheus, queries, SURVEY_QUERIES);
    json_auto_t *ended = must(json_object());
    json_auto_t *late = must(json_object());

    add_epochs(ended, &queries[ENDED].rows, LONG_MAX);
    add_epochs(late, &queries[SCRAPED_TOO_EARLY].rows, LONG_MAX);
    add_epochs(late, &queries[NOT_SCRAPED].rows, period->start_ms);
    period->ended = as_alternatives(ended);
    period->late = as_alternatives(late);
    *lives = queries[LIVES].rows;
    queries[LIVES].rows = (series_list){0};
    queries_free(queries, SURVEY_QUERIES);
    return error;
}

void period_free(struct period *period)
{
    free(period->ended);
    free(period->late);
}

static char *all_but(const char *metric, const char *epochs)
{
    return epochs ? text_format("%s{epoch!~\"%s\"}", metric, epochs) : must(strdup(metric));
}

static char *range_of(const struct period *period, const char *metric, const char *epochs)
{
    return text_format("%s{epoch=~\"%s\"}[%" PRId64 "ms]", metric, epochs, period->length_ms);
}

char *period_current(const struct period *period, const char *metric)
{
    return text_format("(%s and timestamp(%s) >= %.3f)", metric, metric, seconds(period->start_ms));
}

char *period_last(const struct period *period, const char *metric)
{
    SCOPED_MEMORY char *series = all_but(metric, period->ended);
    /* A scrape that fails after the survey marks its series stale, back to when it began. */
    SCOPED_MEMORY char *living =
        text_format("last_over_time(%s[%" PRId64 "ms])", series, recent_ms(period));

    if (!period->ended)
        return TAKE(living);

    SCOPED_MEMORY char *range = range_of(period, metric, period->ended);

    return text_format("(%s or last_over_time(%s))", living, range);
}

char *period_first(const struct period *period, const char *metric)
{
    SCOPED_MEMORY char *punctual = all_but(metric, period->late);
    const double baseline = seconds(period->baseline_ms);

    if (!period->late)
        return text_format("%s @ %.3f", punctual, baseline);

    SCOPED_MEMORY char *range = range_of(period, metric, period->late);
    SCOPED_MEMORY char *life = range_of(period, LIFE_METRIC, period->late);

    /* A series that was in all of its life's scrapes was in the first. Others began at 0. */
    return text_format("(%s @ %.3f or (min_over_time(%s) and (count_over_time(%s) == "
                       "ignoring (bin, kind, source, seconds) group_left count_over_time(%s))))",
                       punctual, baseline, range, range, life);
}
