#include "export/metrics_page.h"

#include "base/list.h"
#include "base/text.h"
#include "terms.h"

#include <string.h>

/* Returns the end. A stray byte grows most: to \\xNN. */
static char *write_escaped(char *end, const char *value)
{
    SCOPED_MEMORY char *valid = text_valid_utf8(value);

    for (const char *next = valid; *next; next++) {
        if (*next == '\\' || *next == '"' || *next == '\n')
            *end++ = '\\';
        *end++ = (char)(*next == '\n' ? 'n' : *next);
    }
    return end;
}

char *labels_from(const char *const *keys_and_values)
{
    size_t most = 1;

    for (const char *const *pair = keys_and_values; *pair; pair += 2)
        most += strlen(pair[0]) + strlen(pair[1]) * strlen("\\\\xNN") + strlen(",=\"\"");

    SCOPED_MEMORY char *labels = must(malloc(most));
    char *end = labels;

    for (const char *const *pair = keys_and_values; *pair; pair += 2) {
        end = stpcpy(stpcpy(stpcpy(end, end > labels ? "," : ""), pair[0]), "=\"");
        end = stpcpy(write_escaped(end, pair[1]), "\"");
    }
    return must(strndup(labels, end - labels));
}

void label_list_free(label_list *labels)
{
    list_each(label, labels)
        free(*label);
    free(labels->items);
}

/* printf would take most of a scrape's time. Returns the end. */
static char *write_digits(char *text, uint64_t number)
{
    char *end = text + 1;

    for (uint64_t rest = number / 10; rest; rest /= 10)
        end++;
    for (char *digit = end; digit > text; number /= 10)
        *--digit = (char)('0' + number % 10);
    return end;
}

static struct number_text count_format(uint64_t count)
{
    struct number_text result = {0};

    write_digits(result.text, count);
    return result;
}

struct number_text seconds_format(uint64_t ns)
{
    struct number_text result = {0};
    char *point = write_digits(result.text, ns / NS_PER_S);

    if (ns % NS_PER_S) {
        /* The added second keeps the fraction's leading zeros, and gives way to the point. */
        char *end = write_digits(point, NS_PER_S + ns % NS_PER_S);

        *point = '.';
        while (end[-1] == '0')
            *--end = '\0';
    }
    return result;
}

static void write_sample(struct page *page, const char *suffix, const char *labels,
                         const char *more, struct number_text value)
{
    const size_t most = strlen(page->family) + strlen(suffix) + strlen(labels) + strlen(more) +
                        sizeof(value) + sizeof("{,} \n");
    SCOPED_MEMORY char *line = must(malloc(most));
    char *end = stpcpy(stpcpy(line, page->family), suffix);

    if (*labels || *more) {
        end = stpcpy(stpcpy(end, "{"), labels);
        end = stpcpy(stpcpy(stpcpy(end, *labels && *more ? "," : ""), more), "}");
    }
    end = stpcpy(stpcpy(stpcpy(end, " "), value.text), "\n");
    packed_text_add(page->text, line, end - line);
}

void page_begin(struct page *page, const char *family, const char *type, const char *help)
{
    SCOPED_MEMORY char *help_line = text_format("# HELP %s %s\n", family, help);
    SCOPED_MEMORY char *type_line = text_format("# TYPE %s %s\n", family, type);

    page->family = family;
    packed_text_add(page->text, help_line, strlen(help_line));
    packed_text_add(page->text, type_line, strlen(type_line));
}

void page_count(struct page *page, const char *labels, const char *more, uint64_t count)
{
    write_sample(page, "", labels, more, count_format(count));
}

void page_seconds(struct page *page, const char *labels, const char *more, uint64_t ns)
{
    write_sample(page, "", labels, more, seconds_format(ns));
}

void page_histogram(struct page *page, const char *labels, const struct bucket *buckets,
                    size_t count, uint64_t total_ns)
{
    uint64_t so_far = 0;

    for (size_t i = 0; i < count; i++) {
        so_far += buckets[i].count;
        write_sample(page, "_bucket", labels, buckets[i].label, count_format(so_far));
    }
    write_sample(page, "_sum", labels, "", seconds_format(total_ns));
    write_sample(page, "_count", labels, "", count_format(so_far));
}
