/* The last few of the daemon's samples, and what has happened between them. */
#pragma once

#include "export/json.h"

#include <stdbool.h>

#define WINDOW_PERIODS 10

/*
 * Adds a sample to `window`, a JSON list that starts empty, and returns the view that `top --json`
 * prints, worst first. What needs two samples is null after the first. The sample is used up.
 */
json_t *top_window_add(json_t *window, json_t *sample);

/* Whether one of a view's dependencies has a breaker that is open or half-open. */
bool top_row_is_tripped(const json_t *row);
