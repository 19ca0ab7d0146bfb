#include "audit/prometheus.h"

#include "base/failure.h"
#include "base/text.h"
#include "export/json.h"

#include <errno.h>
#include <event2/http.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>

#define QUERY_PATH "/api/v1/query"
#define RESULT_KEY "\"result\""
#define JSON_SPACE " \t\r\n"
#define PATIENCE_NS (150 * NS_PER_S) /* beyond Prometheus's own limit of two minutes */
#define LONGEST_ANSWER (256 << 20)
#define GREATEST_VALUE 1e15
#define MOST_SECONDS 1e9

struct batch {
    struct prometheus *prometheus;
    struct query *queries;
    size_t count;
    _Atomic size_t next;
    _Atomic int error; /* the first */
    char *failure;
};

struct worker {
    struct batch *batch;
    struct web *web;
    pthread_t thread;
};

const char *row_label(const struct series *row, const char *name)
{
    for (const char *label = row->labels; *label;) {
        const char *value = label + strlen(label) + 1;

        if (!strcmp(label, name))
            return value;
        label = value + strlen(value) + 1;
    }
    return "";
}

double number_from_text(const char *text)
{
    const double number = text ? strtod(text, NULL) : 0;

    return number > 0 && number < GREATEST_VALUE ? number : 0;
}

uint64_t ns_from_seconds(double seconds)
{
    return llround(fmin(fmax(seconds, 0), MOST_SECONDS) * NS_PER_S);
}

static int explain_refusal(int error, const struct web_answer *answer, const json_t *reply)
{
    if (*text_of(reply, "error"))
        return fail(error, "%s: %.300s", failure_text(), text_of(reply, "error"));
    if (answer->status == 404 || answer->status == 405)
        return fail(error, "%s; give the URL that comes before " QUERY_PATH, failure_text());
    return error;
}

static struct series series_of(const json_t *sample)
{
    json_t *labels = json_object_get(sample, "metric");
    const json_t *value = json_array_get(json_object_get(sample, "value"), 1), *label;
    const char *name;
    size_t size = 1;

    json_object_foreach(labels, name, label)
        size += strlen(name) + json_string_length(label) + 2;

    char *packed = must(calloc(size, 1)), *end = packed;

    json_object_foreach(labels, name, label)
        end = stpcpy(stpcpy(end, name) + 1, json_string_value(label) ?: "") + 1;
    return (struct series){packed, number_from_text(json_string_value(value))};
}

/*
 * Parses an answer, but moves its result to `rows` a sample at a time: as one tree, it would take
 * ten times the answer's size. Overwrites the samples.
 */
static json_t *parse_reply(struct web_answer *answer, series_list *rows)
{
    char *const key = strstr(answer->body, RESULT_KEY), *const end = answer->body + answer->size;
    char *first = key ? key + strlen(RESULT_KEY) : end;

    first += strspn(first, ":" JSON_SPACE);
    first += *first == '[';

    char *next = first;

    for (json_error_t progress; *(next += strspn(next, "," JSON_SPACE)) == '{';) {
        json_auto_t *sample = json_loadb(next, end - next, JSON_DISABLE_EOF_CHECK, &progress);

        if (!sample)
            return NULL;
        list_append(rows, series_of(sample));
        next += progress.position;
    }
    memmove(first, next, end - next);
    return json_loadb(answer->body, answer->size - (next - first), 0, NULL);
}

/* `now_ms` is 0 for Prometheus's present. */
static int ask(struct web *web, int64_t now_ms, struct query *query)
{
    SCOPED_MEMORY char *encoded = must(evhttp_uriencode(query->text, -1, false));
    SCOPED_MEMORY char *form = text_format("query=%s", encoded);
    SCOPED(web_answer_free) struct web_answer answer = {0};

    if (now_ms)
        text_append(&form, "&time=%.3f", (double)now_ms / 1000);

    const int error = web_post(web, QUERY_PATH, form, &answer);
    json_auto_t *reply = answer.body ? parse_reply(&answer, &query->rows) : NULL;
    const json_t *samples = json_object_get(json_object_get(reply, "data"), "result");
    const char *warning = json_string_value(json_array_get(json_object_get(reply, "warnings"), 0));

    if (error)
        return explain_refusal(error, &answer, reply);
    if (strcmp(text_of(reply, "status"), "success") != 0 || !json_is_array(samples) ||
        json_array_size(samples))
        return fail(-EPROTO, "%s does not answer as Prometheus does; check the URL", web_name(web));
    /* Such as a store that did not answer. Counts are differences, which a gap makes wrong. */
    if (warning)
        return fail(-EIO, "%s gave a partial answer: %.300s", web_name(web), warning);
    return 0;
}

static void *work(void *context)
{
    const struct worker *worker = context;
    struct batch *batch = worker->batch;

    for (size_t i; !batch->error && (i = batch->next++) < batch->count;) {
        const int error = ask(worker->web, batch->prometheus->now_ms, &batch->queries[i]);
        int none = 0;

        if (!error || !atomic_compare_exchange_strong(&batch->error, &none, error))
            continue;
        batch->failure = must(strdup(failure_text()));
        for (size_t k = 0; k < batch->prometheus->web_count; k++)
            web_abandon(batch->prometheus->webs[k]);
    }
    return NULL;
}

int prometheus_ask(struct prometheus *prometheus, struct query *queries, size_t count)
{
    struct batch batch = {.prometheus = prometheus, .queries = queries, .count = count};
    struct worker workers[PARALLEL_QUERIES];
    size_t started = 1;

    for (size_t i = 0; i < PARALLEL_QUERIES; i++)
        workers[i] = (struct worker){.batch = &batch, .web = prometheus->webs[i]};
    while (started < prometheus->web_count && started < count &&
           !pthread_create(&workers[started].thread, NULL, work, &workers[started]))
        started++;
    work(&workers[0]);
    while (--started)
        pthread_join(workers[started].thread, NULL);

    SCOPED_MEMORY char *failure = batch.failure;

    return batch.error ? fail(batch.error, "%s", failure) : 0;
}

void rows_free(series_list *rows)
{
    list_each(row, rows)
        free(row->labels);
    free(rows->items);
    *rows = (series_list){0};
}

void queries_free(struct query *queries, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(queries[i].text);
        rows_free(&queries[i].rows);
    }
}

static int ask_time(struct prometheus *prometheus)
{
    struct query query = {.text = must(strdup("vector(time())"))};
    const int error = ask(prometheus->webs[0], 0, &query);

    prometheus->now_ms = query.rows.count ? llround(query.rows.items->value * 1000) : 0;
    queries_free(&query, 1);
    if (!error && !prometheus->now_ms)
        return fail(-EPROTO, "%s does not tell the time as Prometheus does; check the URL",
                    web_name(prometheus->webs[0]));
    return error;
}

int prometheus_open(const struct fleet_source *source, struct prometheus *prometheus)
{
    const struct web_setup setup = {
        .flag = "--prometheus",
        .url = source->url,
        .token_path = source->token_path,
        .ca_path = source->ca_path,
        .content_type = "application/x-www-form-urlencoded",
        .patience_ns = PATIENCE_NS,
        .longest_answer = LONGEST_ANSWER,
    };
    struct stat status;
    /* A token in a pipe can be read only once. */
    const bool is_piped =
        source->token_path && !stat(source->token_path, &status) && !S_ISREG(status.st_mode);

    *prometheus = (struct prometheus){.web_count = is_piped ? 1 : PARALLEL_QUERIES};
    for (size_t i = 0; i < prometheus->web_count; i++) {
        if (web_open(&setup, &prometheus->webs[i]))
            return -EINVAL;
    }
    return ask_time(prometheus);
}

void prometheus_close(struct prometheus *prometheus)
{
    for (size_t i = 0; i < PARALLEL_QUERIES; i++)
        web_close(&prometheus->webs[i]);
}
