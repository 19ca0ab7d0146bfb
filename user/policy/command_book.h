/* The `commands` of all of a policy's rules, and the tables that commands.h asks for. */
#pragma once

#include "policy/paths.h"

#define MAX_COMMAND_PATTERNS 1000

/* Without padding, since sets are compared as bytes. */
struct command_deadline {
    uint64_t pattern; /* index in the book */
    uint64_t ns;
};

typedef LIST(struct command_deadline) command_set;

/* Its key lacks the policy's edition. */
struct command_entry {
    struct command_key key;
    uint64_t ns;
};

struct command_book {
    pattern_list patterns;
    LIST(command_set) sets; /* set N is item N - 1 */
    void *pattern_tree, *set_tree;
    struct paths paths;
    LIST(struct command_entry) entries;
};

/* Checks a key of `commands`, and gives its index. Keys that mean the same get the same one. */
int command_book_add_pattern(struct command_book *book, const char *key, uint64_t *pattern);

/* Takes over the set, and returns its number. Sets that are alike get the same one. */
uint32_t command_book_add_set(struct command_book *book, command_set *set);

/* Fills in `paths` and `entries`. */
int command_book_compile(struct command_book *book);
void command_book_free(struct command_book *book);
