#include "policy/diagnostics.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define LONGEST_MESSAGE 599
#define MAX_KEPT 100000 /* aliases can repeat one mistake a million times */
#define LONGEST_TYPO 32

bool diagnostics_are_full(const struct diagnostics *diagnostics)
{
    return diagnostics->errors && diagnostics->all.count >= MAX_KEPT;
}

__attribute__((format(printf, 3, 0))) static void
add(struct diagnostics *diagnostics, struct diagnostic entry, const char *format, va_list arguments)
{
    SCOPED_MEMORY char *message = NULL;

    /* The first that decides the exit status is always kept. */
    if (diagnostics->all.count >= MAX_KEPT &&
        (diagnostics->errors ||
         !(entry.is_error || (entry.fails_check && !diagnostics->has_failed))))
        return;
    if (vasprintf(&message, format, arguments) < 0)
        message = NULL;
    entry.message =
        entry.fails_check ? must(TAKE(message)) : must(strndup(must(message), LONGEST_MESSAGE));
    diagnostics->has_failed |= entry.fails_check;
    list_append(&diagnostics->all, entry);
    diagnostics->errors += entry.is_error;
}

void diagnose_error(struct diagnostics *diagnostics, struct position position, const char *format,
                    ...)
{
    va_list arguments;

    va_start(arguments, format);
    add(diagnostics, (struct diagnostic){position, .is_error = true, .rule = NO_RULE}, format,
        arguments);
    va_end(arguments);
}

void diagnose_warning(struct diagnostics *diagnostics, struct position position, uint32_t rule,
                      const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    add(diagnostics, (struct diagnostic){position, .rule = rule}, format, arguments);
    va_end(arguments);
}

void diagnose_failure(struct diagnostics *diagnostics, struct position position, uint32_t rule,
                      const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    add(diagnostics, (struct diagnostic){position, .rule = rule, .fails_check = true}, format,
        arguments);
    va_end(arguments);
}

size_t diagnostics_harden(struct diagnostics *diagnostics)
{
    const size_t before = diagnostics->errors;

    list_each(entry, &diagnostics->all) {
        diagnostics->errors += entry->fails_check && !entry->is_error;
        entry->is_error |= entry->fails_check;
    }
    return diagnostics->errors - before;
}

static int by_position(const void *left, const void *right)
{
    const struct diagnostic *a = left, *b = right;

    return strcmp(a->position.file, b->position.file)          ?: COMPARE(a->position.line, b->position.line)
           ?: COMPARE(a->position.column, b->position.column) ?: strcmp(a->message, b->message);
}

void diagnostics_tidy(struct diagnostics *diagnostics)
{
    size_t kept = 0;

    list_sort(&diagnostics->all, by_position);
    list_each(entry, &diagnostics->all) {
        if (kept && !by_position(entry, &diagnostics->all.items[kept - 1])) {
            diagnostics->errors -= entry->is_error;
            free(entry->message);
        } else {
            diagnostics->all.items[kept++] = *entry;
        }
    }
    diagnostics->all.count = kept;
}

void diagnostics_free(struct diagnostics *diagnostics)
{
    list_each(entry, &diagnostics->all)
        free(entry->message);
    free(diagnostics->all.items);
}

/* Edits, with a swap of two neighbours as one. May give SIZE_MAX in place of `enough` or more. */
static size_t edit_distance(const char *typed, const char *name, size_t enough)
{
    const size_t rows = strlen(typed), columns = strlen(name);
    size_t cost[LONGEST_TYPO + 1][LONGEST_TYPO + 1];

    if (rows > LONGEST_TYPO || columns > LONGEST_TYPO || rows >= columns + enough ||
        columns >= rows + enough)
        return SIZE_MAX;
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }

            const size_t gap = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            const size_t change =
                cost[i - 1][j - 1] + (tolower((unsigned char)typed[i - 1]) != name[j - 1]);

            cost[i][j] = MIN(gap, change);
            if (i > 1 && j > 1 && typed[i - 1] == name[j - 2] && typed[i - 2] == name[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[rows][columns];
}

const char *nearest_name(const char *typed, const char *const *names, size_t count)
{
    size_t best = strlen(typed) / 3 + 2;
    const char *nearest = NULL;

    for (size_t i = 0; i < count; i++) {
        size_t distance = edit_distance(typed, names[i], best);

        /* As in response_timeout or executable. */
        if (strlen(names[i]) > 2 && !strncasecmp(typed, names[i], strlen(names[i])))
            distance = MIN(distance, 2);
        if (distance < best && distance < strlen(names[i])) {
            best = distance;
            nearest = names[i];
        }
    }
    return nearest;
}
