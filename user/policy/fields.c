#include "policy/fields.h"

#include "base/failure.h"
#include "base/text.h"
#include "policy/rule.h"

#include <string.h>

static int find_key(const struct map_shape *shape, const char *key)
{
    for (size_t i = 0; shape && i < shape->key_count; i++) {
        if (!strcmp(shape->keys[i], key))
            return i;
    }
    return -1;
}

static void diagnose_unknown(const struct node *key, const struct map_shape *shape,
                             struct diagnostics *diagnostics)
{
    const char *nearest = nearest_name(key->text, shape->keys, shape->key_count);
    SCOPED_MEMORY char *advice = NULL;

    if (find_key(shape->neighbour, key->text) >= 0) {
        advice = text_format("it belongs in %s, so check its indentation", shape->neighbour->what);
    } else if (strchr(key->text, ':')) {
        advice = text_format("put a space after the colon");
    } else if (nearest) {
        advice = text_format("did you mean '%s'?", nearest);
    } else {
        for (size_t i = 0; i < shape->key_count; i++)
            text_append(&advice, "%s%s", i ? ", " : "the keys are ", shape->keys[i]);
    }
    diagnose_error(diagnostics, key->position, "unknown key '%.80s' in %s; %s", key->text,
                   shape->what, advice);
}

/* The map's own keys win over merged ones, and an earlier merge over a later. */
static void merge(const struct node *source, const struct map_shape *shape,
                  struct diagnostics *diagnostics, struct field fields[MAX_FIELDS])
{
    struct field merged[MAX_FIELDS];

    if (source->kind == NODE_LIST) {
        list_each(item, &source->children)
            merge(*item, shape, diagnostics, fields);
    } else if (fields_read(source, shape, diagnostics, merged)) {
        for (size_t i = 0; i < shape->key_count; i++)
            fields[i] = fields[i].key ? fields[i] : merged[i];
    }
}

bool fields_read(const struct node *map, const struct map_shape *shape,
                 struct diagnostics *diagnostics, struct field fields[MAX_FIELDS])
{
    const struct node *const *children = map->children.items;

    memset(fields, 0, MAX_FIELDS * sizeof(*fields));
    if (map->kind != NODE_MAP) {
        diagnose_error(diagnostics, map->position, "%s must be a map of keys, such as '%s: ...'",
                       shape->what, shape->keys[0]);
        return false;
    }
    for (size_t i = 0; i < map->children.count && !diagnostics_are_full(diagnostics); i += 2) {
        const struct node *key = children[i];
        const int known = key->text ? find_key(shape, key->text) : -1;

        if (!key->text)
            diagnose_error(diagnostics, key->position, "a key must be a word");
        else if (known >= 0 && fields[known].key)
            diagnose_error(diagnostics, key->position, "duplicate key '%s'; it is also on line %u",
                           key->text, fields[known].key->position.line);
        else if (known >= 0)
            fields[known] = (struct field){key, children[i + 1]};
        else if (strcmp(key->text, "<<") != 0 &&
                 !(shape->has_extensions && text_after(key->text, "x-")))
            diagnose_unknown(key, shape, diagnostics);
    }
    for (size_t i = 0; i < map->children.count; i += 2) {
        if (children[i]->text && !strcmp(children[i]->text, "<<"))
            merge(children[i + 1], shape, diagnostics, fields);
    }
    return true;
}

static bool has_key(const struct node *map, const char *key)
{
    for (size_t i = 0; i < map->children.count; i += 2) {
        if (!strcmp(map->children.items[i]->text, key))
            return true;
    }
    return false;
}

/* In the order of merge(). */
static void gather(const struct node *source, struct node *flat, struct document *store)
{
    const struct node *const *children = source->children.items;

    if (source->kind == NODE_LIST) {
        list_each(item, &source->children)
            gather(*item, flat, store);
        return;
    }
    for (size_t i = 0; i < source->children.count; i += 2) {
        if (!strcmp(children[i]->text, "<<") || has_key(flat, children[i]->text))
            continue;

        const struct node *value = fields_flatten(children[i + 1], store);

        list_append(&flat->children, children[i]);
        list_append(&flat->children, value);
    }
    for (size_t i = 0; i < source->children.count; i += 2) {
        if (!strcmp(children[i]->text, "<<"))
            gather(children[i + 1], flat, store);
    }
}

const struct node *fields_flatten(const struct node *value, struct document *store)
{
    if (value->kind != NODE_MAP)
        return value;

    struct node *flat = must(malloc(sizeof(*flat)));

    *flat = (struct node){.kind = NODE_MAP, .position = value->position};
    list_append(&store->nodes, flat);
    gather(value, flat, store);
    return flat;
}

const char *field_text(struct field field, struct diagnostics *diagnostics)
{
    const struct node *key = field.key, *value = field.value;

    if (!key)
        return NULL;
    if (value->kind == NODE_TEXT)
        return value->text;
    if (value->kind == NODE_EMPTY)
        diagnose_error(diagnostics, key->position, "'%s' has no value", key->text);
    else
        diagnose_error(diagnostics, value->position,
                       "'%s' takes a plain value here, not a %s; quote one that holds [, { or ': '",
                       key->text, value->kind == NODE_MAP ? "map" : "list");
    return NULL;
}

char *field_label(struct field field, struct diagnostics *diagnostics)
{
    const char *text = field_text(field, diagnostics);

    if (text && (!*text || strlen(text) > LONGEST_NAME)) {
        diagnose_error(diagnostics, field.value->position, "'%s' takes 1 to %d bytes",
                       field.key->text, LONGEST_NAME);
        return NULL;
    }
    return text ? must(strdup(text)) : NULL;
}

void field_reject(struct field field, struct diagnostics *diagnostics)
{
    diagnose_error(diagnostics, field.value->position, "%s: %s", field.key->text, failure_text());
}

bool is_off(const char *text)
{
    return text && !strcasecmp(text, "off");
}

int switch_parse(const char *text, uint32_t *is_on)
{
    const bool says_yes =
        !strcasecmp(text, "on") || !strcasecmp(text, "true") || !strcasecmp(text, "yes");

    if (!says_yes && !is_off(text) && strcasecmp(text, "false") != 0 && strcasecmp(text, "no") != 0)
        return fail(-EINVAL, "'%.80s' is neither on nor off", text);
    *is_on = says_yes;
    return 0;
}
