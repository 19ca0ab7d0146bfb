/* Each different call stack once, under a number that sockets and their events carry. */
#pragma once

#include "policy/selector.h"
#include "stack/origin.h"

#define STACK_ACCOUNTS 1021

struct stack {
    uint32_t id;
    unsigned account; /* of the process that brought it */
    name_list frames;
    struct origin origin;
    bool is_partial;
    unsigned idle_sweeps;
};

struct stack_book {
    LIST(struct stack *) by_id;
    void *by_frames;
    uint32_t last_id;
    size_t bytes;
    size_t accounts[STACK_ACCOUNTS]; /* the same bytes, by pid; few processes share one */
};

/* Returns NULL when the stack is new, and the book or the process's share of it is full. */
const struct stack *stack_book_enter(struct stack_book *book, uint32_t pid,
                                     const frame_list *frames, bool is_partial);

/* NULL for 0, and for a stack that has been forgotten. */
const struct stack *stack_book_find(const struct stack_book *book, uint32_t id);

bool stack_book_is_crowded(const struct stack_book *book);

/* A sweep forgets those that were not kept for it or the last, by when their events are out. */
void stack_book_keep(struct stack_book *book, uint32_t id);
void stack_book_sweep(struct stack_book *book);
void stack_book_free(struct stack_book *book);
