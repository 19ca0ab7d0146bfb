#include "policy/index.h"

#include "base/text.h"

#include <string.h>

#define KEY_UNFILED 0
#define KEY_SOME_STACK 1
#define FRAGMENT 4
#define SHORT_FRAGMENT 2 /* for a pattern that has no longer one */

/* With fewer rules, trying each pattern is quicker than looking up every fragment of a name. */
#define RULES_WORTH_FRAGMENTS 256

#define TALLY_BITS 16

/* The ways to file a rule: under each selector, then these. */
enum {
    BY_PORT = SELECTORS,
    BY_NETWORK,
    WAYS
};

/* How many rules could be filed under each key. Keys may share a count, since it only guides. */
struct tally {
    uint32_t counts[1 << TALLY_BITS];
};

static size_t tally_slot(uint64_t key)
{
    return key * 0x9e3779b97f4a7c15 >> (64 - TALLY_BITS);
}

static uint64_t key_of_name(const struct name *name)
{
    return hash_bytes(name->selector, name->text, strlen(name->text));
}

/* Every `size` bytes in a row that hold no wildcard. Returns whether there are any. */
static bool add_fragments(const struct name *name, size_t size, key_list *keys)
{
    const size_t earlier = keys->count;
    size_t run = 0;

    for (const char *next = name->text; *next; next++) {
        run = *next == '*' || *next == '?' ? 0 : run + 1;
        if (run >= size)
            list_append(keys, hash_bytes(~(uint64_t)name->selector, next + 1 - size, size));
    }
    return keys->count > earlier;
}

static uint64_t key_of_port(uint16_t port)
{
    return hash_bytes(BY_PORT, &port, sizeof(port));
}

uint64_t index_key_of_network(const struct network *network, uint8_t prefix)
{
    struct in6_addr address = network->address;

    if (prefix % 8)
        address.s6_addr[prefix / 8] &= 0xff << (8 - prefix % 8);
    return hash_bytes(BY_NETWORK + prefix, &address, (prefix + 7) / 8);
}

/* Keeps only the one of `keys` from `first` on that the fewest rules share. */
static void keep_rarest(const struct tally *tally, key_list *keys, size_t first)
{
    size_t fewest = SIZE_MAX;

    for (size_t i = first; i < keys->count && fewest > 1; i++) {
        const size_t company = tally->counts[tally_slot(keys->items[i])];

        if (company < fewest) {
            fewest = company;
            keys->items[first] = keys->items[i];
        }
    }
    keys->count = first + 1;
}

/*
 * Returns false when the rule cannot be filed this way. While `tally` is still NULL, it gives
 * all the fragments of a pattern.
 */
static bool keys_of_rule(const struct rule *rule, int way, bool uses_fragments,
                         const struct tally *tally, key_list *keys)
{
    keys->count = 0;
    list_each(pattern, &rule->patterns) {
        const size_t first = keys->count;

        if ((int)pattern->selector != way)
            continue;
        if (pattern_is_literal(pattern))
            list_append(keys, key_of_name(pattern));
        else if (uses_fragments && !add_fragments(pattern, FRAGMENT, keys))
            add_fragments(pattern, SHORT_FRAGMENT, keys);
        if (keys->count == first)
            return false;
        if (tally && keys->count > first + 1)
            keep_rarest(tally, keys, first);
    }
    list_each(to, &rule->to) {
        if (way == BY_PORT && to->first_port && to->first_port == to->last_port)
            list_append(keys, key_of_port(to->first_port));
        else if (way == BY_NETWORK && !to->host_name)
            list_append(keys, index_key_of_network(to->networks.items, to->networks.items->prefix));
        else if (way >= BY_PORT)
            return false;
    }
    return keys->count;
}

static int by_key(const void *left, const void *right)
{
    const struct index_entry *a = left, *b = right;

    return COMPARE(a->key, b->key) ?: COMPARE(a->rule, b->rule);
}

static size_t count_below(const struct rule_index *index, struct index_entry bound)
{
    size_t low = 0, high = index->entries.count;

    while (low < high) {
        const size_t middle = (low + high) / 2;

        if (by_key(&index->entries.items[middle], &bound) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t index_find(const struct rule_index *index, uint64_t key, const struct index_entry **first)
{
    const size_t start = count_below(index, (struct index_entry){key, 0});

    *first = index->entries.count ? index->entries.items + start : NULL;
    return count_below(index, (struct index_entry){key, UINT32_MAX}) - start;
}

void index_note_prefix(struct rule_index *index, uint8_t prefix)
{
    if (!index->prefixes.count || !memchr(index->prefixes.items, prefix, index->prefixes.count))
        list_append(&index->prefixes, prefix);
}

void index_sort(struct rule_index *index)
{
    list_sort(&index->entries, by_key);
}

/* The way that shares its keys with the fewest other rules, or WAYS for none. */
static int rarest_way(const struct tally *tally, const struct rule *rule, bool uses_fragments,
                      key_list *keys)
{
    size_t fewest = SIZE_MAX;
    int rarest = WAYS;

    for (int way = 0; way < WAYS; way++) {
        size_t company = 0;

        if (!keys_of_rule(rule, way, uses_fragments, tally, keys))
            continue;
        list_each(key, keys)
            company += tally->counts[tally_slot(*key)];
        if (company < fewest) {
            fewest = company;
            rarest = way;
        }
    }
    return rarest;
}

void index_build(struct rule_index *index, const struct rule *rules, size_t count)
{
    SCOPED_MEMORY struct tally *tally = must(calloc(1, sizeof(*tally)));
    SCOPED_MEMORY key_list keys = {0};
    const bool uses_fragments = count >= RULES_WORTH_FRAGMENTS;

    for (uint32_t rule = 0; rule < count; rule++) {
        for (int way = 0; way < WAYS; way++) {
            if (!keys_of_rule(&rules[rule], way, uses_fragments, NULL, &keys))
                continue;
            list_each(key, &keys)
                tally->counts[tally_slot(*key)]++;
        }
    }

    *index = (struct rule_index){0};
    for (uint32_t rule = 0; rule < count; rule++) {
        const int way = rarest_way(tally, &rules[rule], uses_fragments, &keys);

        if (way == WAYS) {
            list_append(&index->entries, (struct index_entry){KEY_UNFILED, rule});
            continue;
        }
        keys_of_rule(&rules[rule], way, uses_fragments, tally, &keys);
        if (way == SELECT_STACK)
            list_append(&keys, KEY_SOME_STACK);
        list_each(key, &keys)
            list_append(&index->entries, (struct index_entry){*key, rule});
        list_each(pattern, &rules[rule].patterns) {
            if ((int)pattern->selector != way || pattern_is_literal(pattern))
                continue;
            if (add_fragments(pattern, FRAGMENT, &keys))
                index->by_fragment |= 1U << way;
            else
                index->by_short_fragment |= 1U << way;
        }
        for (size_t i = 0; way == BY_NETWORK && i < rules[rule].to.count; i++)
            index_note_prefix(index, rules[rule].to.items[i].networks.items->prefix);
    }
    index_sort(index);
}

void index_free(struct rule_index *index)
{
    free(index->entries.items);
    free(index->prefixes.items);
}

void index_keys_of_process(const struct rule_index *index, const name_list *names, key_list *keys)
{
    list_each(name, names) {
        list_append(keys, key_of_name(name));
        if (index->by_fragment & 1U << name->selector)
            add_fragments(name, FRAGMENT, keys);
        if (index->by_short_fragment & 1U << name->selector)
            add_fragments(name, SHORT_FRAGMENT, keys);
    }
    list_append(keys, KEY_UNFILED);
}

void index_keys_of_stack(const struct rule_index *index, const name_list *frames, key_list *keys)
{
    const struct index_entry *first;

    /* A stack has many long names, and hashing them all costs more than trying a few rules. */
    if (!frames || index_find(index, KEY_SOME_STACK, &first) < RULES_WORTH_FRAGMENTS)
        list_append(keys, KEY_SOME_STACK);
    else
        index_keys_of_process(index, frames, keys);
}

void index_keys_of_network(const struct rule_index *index, const struct network *network,
                           uint16_t port, key_list *keys)
{
    list_append(keys, key_of_port(port));
    list_each(prefix, &index->prefixes) {
        if (*prefix <= network->prefix)
            list_append(keys, index_key_of_network(network, *prefix));
    }
}
