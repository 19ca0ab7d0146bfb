/* Running a BPF iterator, whose output is rows of one size. */
#pragma once

#include <bpf/libbpf.h>

typedef void row_visitor(void *context, const void *row);

/* Holds few rows at a time. `visit` may be NULL. */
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

/* The steps of the above. Draining or reading runs the program, and any thread may do it. */
int iterator_open(const struct bpf_program *iterator);
int iterator_drain(int output, size_t row_size, row_visitor *visit, void *context);
int iterator_read(int output, size_t row_size, void **rows, size_t *count);
int iterator_explain(const struct bpf_program *iterator, int error);
