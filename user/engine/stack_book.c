#include "engine/stack_book.h"

#include <search.h>
#include <string.h>

#define CROWDED_BYTES (2 << 20)
#define MAX_BYTES (64 << 20)
#define MAX_BYTES_OF_ONE (16 << 20)

static int by_id(const void *left, const void *right)
{
    return COMPARE((*(struct stack *const *)left)->id, (*(struct stack *const *)right)->id);
}

static int by_frames(const void *left, const void *right)
{
    const struct stack *a = left, *b = right;
    int order = COMPARE(a->frames.count, b->frames.count) ?: COMPARE(a->is_partial, b->is_partial);

    for (size_t i = 0; !order && i < a->frames.count; i++)
        order = strcmp(a->frames.items[i].text, b->frames.items[i].text);
    return order;
}

static size_t bytes_of(const struct stack *stack)
{
    size_t bytes = sizeof(*stack);

    list_each(frame, &stack->frames)
        bytes += sizeof(*frame) + strlen(frame->text);
    return bytes;
}

const struct stack *stack_book_enter(struct stack_book *book, uint32_t pid,
                                     const frame_list *frames, bool is_partial)
{
    SCOPED_MEMORY struct name *borrowed = must(calloc(frames->count + 1, sizeof(*borrowed)));
    const struct stack key = {.frames = {borrowed, frames->count, 0}, .is_partial = is_partial};

    for (size_t i = 0; i < frames->count; i++)
        borrowed[i].text = (char *)frames->items[i];

    struct stack **known = tfind(&key, &book->by_frames, by_frames);

    if (known) {
        (*known)->idle_sweeps = 0;
        return *known;
    }

    const unsigned account = pid % STACK_ACCOUNTS;

    if (book->bytes > MAX_BYTES || book->accounts[account] > MAX_BYTES_OF_ONE ||
        book->last_id == UINT32_MAX)
        return NULL;

    struct stack *stack = must(calloc(1, sizeof(*stack)));

    *stack = (struct stack){.id = ++book->last_id,
                            .account = account,
                            .origin = origin_of(frames),
                            .is_partial = is_partial};
    list_each(frame, frames)
        names_add(&stack->frames, SELECT_STACK, *frame);
    must(tsearch(stack, &book->by_frames, by_frames));
    list_append(&book->by_id, stack);
    book->bytes += bytes_of(stack);
    book->accounts[account] += bytes_of(stack);
    return stack;
}

static struct stack *find(const struct stack_book *book, uint32_t id)
{
    const struct stack *key = &(struct stack){.id = id};
    struct stack **found = list_search(&book->by_id, &key, by_id);

    return found ? *found : NULL;
}

const struct stack *stack_book_find(const struct stack_book *book, uint32_t id)
{
    return find(book, id);
}

bool stack_book_is_crowded(const struct stack_book *book)
{
    return book->bytes > CROWDED_BYTES;
}

static void stack_free(void *stack)
{
    names_free(&((struct stack *)stack)->frames);
    origin_free(&((struct stack *)stack)->origin);
    free(stack);
}

void stack_book_keep(struct stack_book *book, uint32_t id)
{
    struct stack *stack = find(book, id);

    if (stack)
        stack->idle_sweeps = 0;
}

void stack_book_sweep(struct stack_book *book)
{
    size_t kept = 0;

    list_each(stack, &book->by_id) {
        if ((*stack)->idle_sweeps++ < 2) {
            book->by_id.items[kept++] = *stack;
            continue;
        }
        tdelete(*stack, &book->by_frames, by_frames);
        book->bytes -= bytes_of(*stack);
        book->accounts[(*stack)->account] -= bytes_of(*stack);
        stack_free(*stack);
    }
    book->by_id.count = kept;
}

void stack_book_free(struct stack_book *book)
{
    tdestroy(book->by_frames, stack_free);
    free(book->by_id.items);
}
