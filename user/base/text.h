/* Text that came from users and processes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * A copy that is valid UTF-8 and does nothing to a terminal: control characters, direction
 * overrides and stray bytes become \xNN. The caller frees it.
 */
char *text_printable(const char *text);

/* A copy that is valid UTF-8, as JSON requires: only stray bytes become \xNN. */
char *text_valid_utf8(const char *text);

char *text_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Adds to an allocated string, which may be NULL. */
void text_append(char **text, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* What follows the prefix, or NULL when the text does not start with it. */
const char *text_after(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *ending);

/* Whether the text is only decimal digits, and within the bounds. */
bool text_to_number(const char *text, long least, long most, long *number);

/* For sorting and searching strings, or structures that start with one. */
int text_compare(const void *left, const void *right);

/* FNV-1a. Not for keys that an adversary picks. */
uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size);

static inline const char *plural(unsigned long long count, const char *ending)
{
    return count == 1 ? "" : ending;
}
