/* Running a BPF iterator, whose output is rows of one size. */
#pragma once

#include <bpf/libbpf.h>

typedef void row_visitor(void *context, const void *row);

/* Returns a descriptor for iterator_drain(). Nothing runs before that. */
int iterator_open(const struct bpf_program *iterator);

/* Runs it to its end, holding few rows at a time. `visit` may be NULL. Leaves no sentence. */
int iterator_drain(int output, size_t row_size, row_visitor *visit, void *context);

/* Both of those. */
int iterator_visit(const struct bpf_program *iterator, size_t row_size, row_visitor *visit,
                   void *context);

/* For one that is run only for what it does. */
static inline int iterator_run(const struct bpf_program *iterator)
{
    return iterator_visit(iterator, 1, NULL, NULL);
}

/* The caller frees `*rows`. */
int iterator_collect(const struct bpf_program *iterator, size_t row_size, void **rows,
                     size_t *count);

#define iterator_list(iterator, list)                                                              \
    iterator_collect(iterator, sizeof(*(list)->items), (void **)&(list)->items, &(list)->count)
