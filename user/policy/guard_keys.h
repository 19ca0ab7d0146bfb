/* The keys of a rule that make it fail fast: the breaker, its fallback, and the limits. */
#pragma once

#include "policy/fields.h"
#include "policy/policy.h"

enum guard_key {
    GUARD_BREAKER,
    GUARD_FALLBACK,
    GUARD_MAX_CONNECTIONS,
    GUARD_MAX_IN_FLIGHT,
    GUARD_CONNECT_RATE,
    GUARD_REQUEST_RATE,
    GUARD_KEYS,
};

const char *guard_key_name(enum guard_key key);

/* A value that is one word, from a flag or from a policy. */
int guard_key_parse(enum guard_key key, const char *text, struct guard_terms *terms);

/* The value as a policy would have it, to free, or NULL when it is not set. */
char *guard_key_format(enum guard_key key, const struct guard_terms *terms);
bool guard_key_agrees(enum guard_key key, const struct guard_terms *a, const struct guard_terms *b);

/* Each diagnoses what is wrong. `fields` has one for each key; the value of `response` is a map. */
void guard_keys_read(const struct field *fields, struct diagnostics *diagnostics,
                     struct rule *rule);
void adaptive_read(struct field response, struct diagnostics *diagnostics, struct rule *rule);

/* Fails when a key lacks another that it needs. */
int guard_key_check(enum guard_key key, const struct rule *rule);
