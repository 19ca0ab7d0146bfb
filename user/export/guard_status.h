/* Breakers, limits and adaptive deadlines, for status and top. */
#pragma once

#include "engine/guards.h"
#include "export/json_stream.h"

const char *breaker_state_name(enum breaker_state state);

/* Adds the member "guards". */
void guards_write_json(const struct engine *engine, struct json_stream *stream);
