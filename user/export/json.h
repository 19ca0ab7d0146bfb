/* Jansson, for text that curfew did not write. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* In ASCII, which is safe on a terminal too. */
#define JSON_ON_ONE_LINE (JSON_COMPACT | JSON_ENSURE_ASCII)

/* A string from any bytes. Passes NULL on. */
json_t *json_text(const char *text);

/* With its newline. The caller frees it. */
char *json_line(const json_t *value);

/* Prints a value on stdout, and releases it. */
void json_print(json_t *value);

/* An object's member, or "" or 0 when it is missing or of another type. */
static inline const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

static inline json_int_t number_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}
