/* A YAML file as a tree whose nodes know their positions, with the limits that libyaml lacks. */
#pragma once

#include "policy/diagnostics.h"

enum node_kind {
    NODE_EMPTY,
    NODE_TEXT,
    NODE_LIST,
    NODE_MAP, /* its children are key, value, key, value */
};

struct node {
    enum node_kind kind;
    struct position position;
    char *text;
    LIST(const struct node *) children; /* an alias is the node that it names */
    uint32_t depth;
    size_t values, bytes; /* with aliases expanded */
};

struct document {
    const struct node *root; /* NULL when the file holds nothing */
    LIST(struct node *) nodes;
};

/* What the files of one policy may still expand to. */
struct allowance {
    size_t values, bytes;
};

#define FULL_ALLOWANCE ((struct allowance){.values = 1000000, .bytes = 16 << 20})

/* May alter `text`. Returns false, with an error diagnosed, unless it is YAML within the limits. */
bool document_parse(const char *file, char *text, size_t size, struct allowance *allowance,
                    struct diagnostics *diagnostics, struct document *document);
void document_free(struct document *document);
