#include "base/text.h"

#include "base/list.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* Returns the length of the character at `bytes`, or 0 when they are not UTF-8. */
static size_t decode(const unsigned char *bytes, uint32_t *character)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const size_t length = __builtin_clz(~((uint32_t)bytes[0] << 24));

    *character = bytes[0];
    if (length == 0)
        return 1;
    if (length == 1 || length > 4)
        return 0;
    *character &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *character = *character << 6 | (bytes[i] & 0x3f);
    }
    if (*character < smallest[length] || *character > 0x10ffff || *character >> 11 == 0x1b)
        return 0;
    return length;
}

static bool acts_on_terminal(uint32_t character)
{
    return character < 0x20 || (character >= 0x7f && character < 0xa0) ||
           (character >= 0x2028 && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

static char *escape(const char *text, bool for_terminal)
{
    char *copy = must(malloc(4 * strlen(text) + 1)), *end = copy;

    for (const unsigned char *next = (const unsigned char *)text; *next;) {
        if (*next >= ' ' && *next <= '~') {
            *end++ = (char)*next++;
            continue;
        }

        uint32_t character;
        const size_t length = decode(next, &character);

        if (length && !(for_terminal && acts_on_terminal(character))) {
            end = mempcpy(end, next, length);
            next += length;
        } else {
            end += sprintf(end, "\\x%02x", *next++);
        }
    }
    *end = '\0';
    return must(realloc(copy, end - copy + 1));
}

char *text_printable(const char *text)
{
    return escape(text, true);
}

char *text_valid_utf8(const char *text)
{
    return escape(text, false);
}

__attribute__((format(printf, 1, 0))) static char *format_list(const char *format,
                                                               va_list arguments)
{
    char *text;

    return must(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *text_format(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = format_list(format, arguments);
    va_end(arguments);
    return text;
}

void text_append(char **text, const char *format, ...)
{
    const size_t length = *text ? strlen(*text) : 0;
    va_list arguments;

    va_start(arguments, format);
    SCOPED_MEMORY char *tail = format_list(format, arguments);
    va_end(arguments);
    *text = must(realloc(*text, length + strlen(tail) + 1));
    memcpy(*text + length, tail, strlen(tail) + 1);
}

const char *text_after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}

bool text_ends_with(const char *text, const char *ending)
{
    return strlen(text) >= strlen(ending) && !strcmp(text + strlen(text) - strlen(ending), ending);
}

bool text_to_number(const char *text, long least, long most, long *number)
{
    const size_t digits = strspn(text, "0123456789");
    const long value = strtol(text, NULL, 10);

    if (!digits || text[digits] || value < least || value > most)
        return false;
    *number = value;
    return true;
}

int text_compare(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size)
{
    const uint64_t prime = 0x100000001b3;
    uint64_t hash = (0xcbf29ce484222325 ^ seed) * prime;

    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * prime;
    return hash;
}
