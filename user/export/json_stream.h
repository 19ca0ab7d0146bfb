/*
 * One JSON object on one line, written piece by piece. A tree of Jansson's takes ten times the room
 * of its text, so a long list is never held as one.
 */
#pragma once

#include "export/json.h"

#include <stdbool.h>

/* Starts as {file}. */
struct json_stream {
    FILE *file;
    bool has_members, is_in_list, has_items;
};

/* Adds the members of an object that has some, and releases it. */
void json_stream_members(struct json_stream *stream, json_t *object);

/* Adds a list, which takes the items until the next member. The key needs no escapes. */
void json_stream_list(struct json_stream *stream, const char *key);

/* Releases the item. */
void json_stream_item(struct json_stream *stream, json_t *item);
void json_stream_end(struct json_stream *stream);
