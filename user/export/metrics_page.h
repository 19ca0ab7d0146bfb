/* Writing Prometheus's text format. */
#pragma once

#include "base/list.h"
#include "export/packed_text.h"

#include <stddef.h>
#include <stdint.h>

/* A family's samples follow its heading, with no others among them. */
struct page {
    struct packed_text *text;
    const char *family;
};

/* `key="value",...` from keys and values in turn, with the values escaped. The caller frees it. */
#define labels_of(...) labels_from((const char *const[]){__VA_ARGS__, NULL})
char *labels_from(const char *const *keys_and_values);

typedef LIST(char *) label_list;

void label_list_free(label_list *labels);

/* `type` is "counter", "gauge" or "histogram". */
void page_begin(struct page *page, const char *family, const char *type, const char *help);

/* One sample of the family. Its labels come in two parts, and either may be "". */
void page_count(struct page *page, const char *labels, const char *more, uint64_t count);
void page_seconds(struct page *page, const char *labels, const char *more, uint64_t ns);

struct bucket {
    const char *label; /* le="..." */
    uint64_t count;    /* above the bucket before it */
};

/* The last bucket is +Inf. */
void page_histogram(struct page *page, const char *labels, const struct bucket *buckets,
                    size_t count, uint64_t total_ns);

struct number_text {
    char text[32];
};

/* Exact, with no trailing zeros. */
struct number_text seconds_format(uint64_t ns);
