#include "engine/iterator.h"

#include "base/failure.h"
#include "base/list.h"

#include <bpf/bpf.h>
#include <string.h>

#define ROWS_PER_READ 512

struct rows {
    char *bytes;
    size_t row_size, count, capacity;
};

int iterator_open(const struct bpf_program *iterator)
{
    SCOPED_FD const int link = bpf_link_create(bpf_program__fd(iterator), 0, BPF_TRACE_ITER, NULL);
    const int output = link < 0 ? link : bpf_iter_create(link);

    return output < 0 ? fail_errno("cannot start %s", bpf_program__name(iterator)) : output;
}

int iterator_drain(int output, size_t row_size, row_visitor *visit, void *context)
{
    SCOPED_MEMORY char *rows = must(malloc(ROWS_PER_READ * row_size));

    for (ssize_t length; (length = read(output, rows, ROWS_PER_READ * row_size));) {
        /* EAGAIN: a million items with no output. */
        if (length < 0 && errno != EAGAIN && errno != EINTR)
            return -errno;
        for (ssize_t at = 0; visit && at < length; at += (ssize_t)row_size)
            visit(context, rows + at);
    }
    return 0;
}

int iterator_explain(const struct bpf_program *iterator, int error)
{
    return error ? fail(error, "cannot read from %s: %s", bpf_program__name(iterator),
                        strerror(-error))
                 : 0;
}

int iterator_visit(const struct bpf_program *iterator, size_t row_size, row_visitor *visit,
                   void *context)
{
    SCOPED_FD const int output = iterator_open(iterator);

    return output < 0
               ? output
               : iterator_explain(iterator, iterator_drain(output, row_size, visit, context));
}

static void keep_row(void *context, const void *row)
{
    struct rows *rows = context;

    rows->bytes = list_grow(rows->bytes, rows->count, &rows->capacity, rows->row_size);
    memcpy(rows->bytes + rows->count++ * rows->row_size, row, rows->row_size);
}

int iterator_read(int output, size_t row_size, void **rows, size_t *count)
{
    SCOPED_MEMORY struct rows kept = {.row_size = row_size};
    const int error = iterator_drain(output, row_size, keep_row, &kept);

    if (error)
        return error;
    *rows = TAKE(kept.bytes);
    *count = kept.count;
    return 0;
}

int iterator_collect(const struct bpf_program *iterator, size_t row_size, void **rows,
                     size_t *count)
{
    SCOPED_FD const int output = iterator_open(iterator);

    return output < 0 ? output
                      : iterator_explain(iterator, iterator_read(output, row_size, rows, count));
}
