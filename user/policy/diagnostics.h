/* Errors and warnings about a policy, each at its place in a file. */
#pragma once

#include "base/list.h"

#include <stdbool.h>
#include <stdint.h>

#define NO_RULE UINT32_MAX

struct position {
    const char *file;
    uint32_t line, column; /* from 1 */
};

struct diagnostic {
    struct position position;
    bool is_error;
    uint32_t rule; /* the index of the rule that a warning is about, or NO_RULE */
    char *message;
    bool fails_check; /* though it is only a warning to a daemon */
};

struct diagnostics {
    LIST(struct diagnostic) all;
    size_t errors;
    bool has_failed;
};

void diagnose_error(struct diagnostics *diagnostics, struct position position, const char *format,
                    ...) __attribute__((format(printf, 3, 4)));
void diagnose_warning(struct diagnostics *diagnostics, struct position position, uint32_t rule,
                      const char *format, ...) __attribute__((format(printf, 4, 5)));

/* A warning that `check` hardens. Its message is never cut short, so the caller bounds it. */
void diagnose_failure(struct diagnostics *diagnostics, struct position position, uint32_t rule,
                      const char *format, ...) __attribute__((format(printf, 4, 5)));

/* Whether the policy is invalid and nothing more would be kept, so that reading may stop. */
bool diagnostics_are_full(const struct diagnostics *diagnostics);

/* Turns those warnings into errors, and returns how many there were. */
size_t diagnostics_harden(struct diagnostics *diagnostics);

/* Puts them in file order, and drops the repeats that aliases and defaults cause. */
void diagnostics_tidy(struct diagnostics *diagnostics);
void diagnostics_free(struct diagnostics *diagnostics);

/* The name nearest to a mistyped one, or NULL when none is near. */
const char *nearest_name(const char *typed, const char *const *names, size_t count);
