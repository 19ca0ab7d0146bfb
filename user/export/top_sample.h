/* The daemon's answer to `top`: running totals, from two of which a client works out rates. */
#pragma once

#include "engine/engine.h"
#include "export/json_stream.h"

/* With lists of "dependencies" and of "guards". */
void top_sample_write(struct engine *engine, struct json_stream *stream);

/* "bins" lists pairs of a bin and its count, and "born_ns" changes when the counts start again. */
json_t *top_sample_entry(const struct dependency *dependency);

/* For the client: keys the dependencies by remote and service, and folds their guards into them. */
void top_sample_join(json_t *sample);
