/* Events as JSON, and as lines for people. The second is made from the first. */
#pragma once

#include "engine/engine.h"
#include "export/json.h"

#include <stdint.h>

json_t *event_to_json(const struct report *report);
json_t *event_lost_to_json(uint64_t count);

/* An event's `time`, for so long ago. These sort as text. */
json_t *event_time(uint64_t ago_ns);

/* One line, with its newline. The caller frees it. */
char *event_format(const json_t *event, bool as_json);

/* An event on its way to several outputs, which share its lines. Starts as {fields}. */
struct outgoing_event {
    json_t *fields;
    char *lines[2]; /* for people and for programs, once asked for */
};

const char *outgoing_line(struct outgoing_event *event, bool as_json);

/* Releases the fields too. */
void outgoing_free(struct outgoing_event *event);

/* An event's line, on stdout. */
void event_print(const json_t *event, bool as_json);
