/* A daemon's /metrics. docs/metrics.md lists them. */
#pragma once

#include "export/metrics_server.h"
#include "export/status.h"

struct metrics_setup {
    struct metrics_address address;
    struct engine *engine;
    struct daemon_state (*state)(void *context);
    void *context;
};

struct metrics;

/* The engine needs its policy before the loop runs. */
int metrics_open(struct event_base *loop, const struct metrics_setup *setup,
                 struct metrics **metrics);
void metrics_close(struct metrics **metrics);

/* Takes NULL for no metrics. */
void metrics_count_event(struct metrics *metrics, const json_t *event);
