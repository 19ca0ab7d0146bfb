#include "policy/document.h"

#include "base/text.h"

#include <search.h>
#include <string.h>
#include <yaml.h>

#define MAX_DEPTH 32
#define QUOTE_HINT "put quotes round a value that starts with *, :, [ or %%"

struct anchor {
    char *name;
    const struct node *node;
};

struct builder {
    yaml_parser_t parser;
    const char *file, *text;
    size_t size;
    struct allowance *allowance;
    struct diagnostics *diagnostics;
    struct document *document;
    void *anchors; /* a tsearch tree */
};

static struct position position_of(const struct builder *builder, yaml_mark_t mark)
{
    return (struct position){builder->file, mark.line + 1, mark.column + 1};
}

/* libyaml gives only an offset for a byte that it cannot decode. */
static struct position position_at(const struct builder *builder, size_t offset)
{
    struct position position = {builder->file, 1, 1};

    for (size_t i = 0; i < offset && i < builder->size; i++) {
        position.column += (builder->text[i] & 0xc0) != 0x80;
        if (builder->text[i] == '\n')
            position = (struct position){builder->file, position.line + 1, 1};
    }
    return position;
}

/* The first character of a line, after its indentation. */
static char line_start(const struct builder *builder, size_t line)
{
    const char *start = builder->text;

    for (; line && start; line--)
        start = strchr(start, '\n') ? strchr(start, '\n') + 1 : NULL;
    return start ? start[strspn(start, " ")] : '\0';
}

/* Text that was pasted from a page has no-break spaces, which look like any other. */
static size_t plain_spaces(char *text, size_t size)
{
    char *end = text;

    if (strlen(text) != size) /* UTF-16 */
        return size;
    for (const char *next = text; *next;) {
        const char *rest = text_after(next, "\u00a0");

        *end++ = rest ? ' ' : *next;
        next = rest ?: next + 1;
    }
    *end = '\0';
    return end - text;
}

static bool next_event(struct builder *builder, yaml_event_t *event)
{
    const yaml_parser_t *parser = &builder->parser;

    if (yaml_parser_parse(&builder->parser, event))
        return true;

    const struct position position = position_of(builder, parser->problem_mark);
    const char *problem = parser->problem ?: "out of memory";

    if (parser->error == YAML_READER_ERROR)
        diagnose_error(builder->diagnostics, position_at(builder, parser->problem_offset),
                       "%s; save the file as UTF-8 text", problem);
    else if (line_start(builder, parser->problem_mark.line) == '`')
        diagnose_error(builder->diagnostics, position, "this is a Markdown fence; remove the line");
    else if (line_start(builder, parser->problem_mark.line) == '\t')
        diagnose_error(builder->diagnostics, position,
                       "YAML does not allow a tab here; indent with spaces");
    else if (parser->context && parser->context_mark.line != parser->problem_mark.line)
        diagnose_error(builder->diagnostics, position,
                       "%s %s that starts on line %zu; check the indentation, and " QUOTE_HINT,
                       problem, parser->context, parser->context_mark.line + 1);
    else
        diagnose_error(builder->diagnostics, position, "%s; check the indentation, and " QUOTE_HINT,
                       problem);
    return false;
}

static void anchor_free(void *anchor)
{
    free(((struct anchor *)anchor)->name);
    free(anchor);
}

/* Only a finished node gets its name, so no node can contain itself. */
static void name_node(struct builder *builder, const yaml_char_t *name, const struct node *node)
{
    if (!name)
        return;

    struct anchor *fresh = must(malloc(sizeof(*fresh)));

    fresh->name = must(strdup((const char *)name));

    struct anchor *stored =
        *(struct anchor **)must(tsearch(fresh, &builder->anchors, text_compare));

    stored->node = node;
    if (stored != fresh)
        anchor_free(fresh);
}

static bool spend(struct builder *builder, struct position position, size_t values, size_t bytes)
{
    if (values > builder->allowance->values || bytes > builder->allowance->bytes) {
        diagnose_error(builder->diagnostics, position,
                       "with its aliases expanded the policy is past the limit of %zu values and "
                       "%zu MiB",
                       FULL_ALLOWANCE.values, FULL_ALLOWANCE.bytes >> 20);
        return false;
    }
    builder->allowance->values -= values;
    builder->allowance->bytes -= bytes;
    return true;
}

static bool fits_depth(struct builder *builder, struct position position, uint32_t depth)
{
    if (depth > MAX_DEPTH)
        diagnose_error(builder->diagnostics, position,
                       "nested too deeply: the depth limit is %d levels", MAX_DEPTH);
    return depth <= MAX_DEPTH;
}

static const struct node *follow_alias(struct builder *builder, const yaml_event_t *event,
                                       uint32_t depth)
{
    const struct position position = position_of(builder, event->start_mark);
    const struct anchor key = {.name = (char *)event->data.alias.anchor};
    struct anchor *const *found = tfind(&key, &builder->anchors, text_compare);

    if (!found) {
        diagnose_error(builder->diagnostics, position,
                       "the alias *%s names no anchor above it; " QUOTE_HINT, key.name);
        return NULL;
    }

    const struct node *node = (*found)->node;

    return fits_depth(builder, position, depth + node->depth) &&
                   spend(builder, position, node->values, node->bytes)
               ? node
               : NULL;
}

static bool fill_scalar(struct builder *builder, const yaml_event_t *event, struct node *node)
{
    const char *text = (const char *)event->data.scalar.value;
    const bool is_null = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                         (!*text || !strcmp(text, "~") || !strcasecmp(text, "null"));

    node->kind = is_null ? NODE_EMPTY : NODE_TEXT;
    node->text = must(strdup(text));
    node->bytes = event->data.scalar.length;
    if (strlen(text) != node->bytes) {
        diagnose_error(builder->diagnostics, node->position, "a value cannot contain a NUL");
        return false;
    }
    /* A block that starts with | or > ends in a newline that nobody means. */
    for (char *end = node->text + node->bytes; end > node->text && end[-1] == '\n';)
        *--end = '\0';
    name_node(builder, event->data.scalar.anchor, node);
    return spend(builder, node->position, 0, node->bytes);
}

/* Builds the node that `event` starts, inside `depth` others. */
static const struct node *build(struct builder *builder, const yaml_event_t *event, uint32_t depth)
{
    if (event->type == YAML_ALIAS_EVENT)
        return follow_alias(builder, event, depth);

    struct node *node = must(calloc(1, sizeof(*node)));

    list_append(&builder->document->nodes, node);
    node->position = position_of(builder, event->start_mark);
    node->values = 1;
    if (!spend(builder, node->position, 1, 0))
        return NULL;
    if (event->type == YAML_SCALAR_EVENT)
        return fill_scalar(builder, event, node) ? node : NULL;
    if (!fits_depth(builder, node->position, depth + 1))
        return NULL;
    node->kind = event->type == YAML_MAPPING_START_EVENT ? NODE_MAP : NODE_LIST;
    node->depth = 1;
    for (;;) {
        SCOPED(yaml_event_delete) yaml_event_t next = {0};

        if (!next_event(builder, &next))
            return NULL;
        if (next.type == YAML_MAPPING_END_EVENT || next.type == YAML_SEQUENCE_END_EVENT)
            break;

        const struct node *child = build(builder, &next, depth + 1);

        if (!child)
            return NULL;
        list_append(&node->children, child);
        node->values += child->values;
        node->bytes += child->bytes;
        node->depth = child->depth < node->depth ? node->depth : child->depth + 1;
    }
    name_node(builder,
              node->kind == NODE_MAP ? event->data.mapping_start.anchor
                                     : event->data.sequence_start.anchor,
              node);
    return node;
}

static bool build_stream(struct builder *builder)
{
    for (;;) {
        SCOPED(yaml_event_delete) yaml_event_t event = {0};

        if (!next_event(builder, &event))
            return false;
        if (event.type == YAML_STREAM_END_EVENT)
            return true;
        if (event.type == YAML_STREAM_START_EVENT || event.type == YAML_DOCUMENT_START_EVENT ||
            event.type == YAML_DOCUMENT_END_EVENT)
            continue;

        const struct node *root = build(builder, &event, 0);

        if (!root)
            return false;
        if (root->kind == NODE_EMPTY)
            continue;
        if (builder->document->root) {
            diagnose_error(builder->diagnostics, root->position,
                           "a second YAML document starts here; put it in a file of its own");
            return false;
        }
        builder->document->root = root;
    }
}

bool document_parse(const char *file, char *text, size_t size, struct allowance *allowance,
                    struct diagnostics *diagnostics, struct document *document)
{
    struct builder builder = {.file = file,
                              .text = text,
                              .size = plain_spaces(text, size),
                              .allowance = allowance,
                              .diagnostics = diagnostics,
                              .document = document};

    *document = (struct document){0};
    must(yaml_parser_initialize(&builder.parser) ? &builder : NULL);
    yaml_parser_set_input_string(&builder.parser, (const unsigned char *)text, builder.size);

    const bool is_sound = build_stream(&builder);

    yaml_parser_delete(&builder.parser);
    tdestroy(builder.anchors, anchor_free);
    return is_sound;
}

void document_free(struct document *document)
{
    list_each(node, &document->nodes) {
        free((*node)->text);
        free((*node)->children.items);
        free(*node);
    }
    free(document->nodes.items);
}
