/* Reading a YAML map whose keys are known. */
#pragma once

#include "policy/document.h"

#define MAX_FIELDS 32

struct map_shape {
    const char *what; /* as in "in a rule" */
    const char *keys[MAX_FIELDS];
    size_t key_count;
    const struct map_shape *neighbour; /* where a stray key may belong */
    bool has_extensions;               /* keys that start with x- are ignored */
};

struct field {
    const struct node *key, *value; /* NULL when the map lacks it */
};

/*
 * Fills one field for each of the shape's keys, after any `<<` merges. Diagnoses unknown and
 * repeated keys. Returns whether the node is a map at all.
 */
bool fields_read(const struct node *map, const struct map_shape *shape,
                 struct diagnostics *diagnostics, struct field fields[MAX_FIELDS]);

/* A value that was read without an error, with its merges done. `store` owns what this makes. */
const struct node *fields_flatten(const struct node *value, struct document *store);

/* Its text. NULL when the field is absent, or with an error diagnosed. */
const char *field_text(struct field field, struct diagnostics *diagnostics);

/* The same for the name of a rule, a service or a budget, to free. */
char *field_label(struct field field, struct diagnostics *diagnostics);

/* Diagnoses its value with the sentence of the last fail(). */
void field_reject(struct field field, struct diagnostics *diagnostics);

/* `text` may be NULL. */
bool is_off(const char *text);

/* Takes on, true and yes, and their opposites. */
int switch_parse(const char *text, uint32_t *is_on);
