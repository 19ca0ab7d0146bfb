/* Instant queries through Prometheus's HTTP API. */
#pragma once

#include "audit/fleet.h"
#include "export/web.h"

#define PARALLEL_QUERIES 4

struct prometheus {
    struct web *webs[PARALLEL_QUERIES];
    size_t web_count;
    int64_t now_ms; /* by its own clock; every query is evaluated at this instant */
};

struct series {
    char *labels; /* each name and then its value, with their NULs, and last an empty name */
    double value;
};

typedef LIST(struct series) series_list;

struct query {
    char *text; /* PromQL whose value is a vector */
    series_list rows;
};

/* Asks for the time, which also shows that it is a Prometheus. Close it even if this fails. */
int prometheus_open(const struct fleet_source *source, struct prometheus *prometheus);
void prometheus_close(struct prometheus *prometheus);

/* Several at once, in this order. */
int prometheus_ask(struct prometheus *prometheus, struct query *queries, size_t count);
void rows_free(series_list *rows);
void queries_free(struct query *queries, size_t count);

/* "" for a label that the row lacks. */
const char *row_label(const struct series *row, const char *name);

/* No metric of curfew's is negative or without bound: such a value counts as 0. */
double number_from_text(const char *text);
uint64_t ns_from_seconds(double seconds);
