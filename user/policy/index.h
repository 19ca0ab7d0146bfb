/*
 * Finds the few rules that could match, among thousands. Each rule is filed under the values of its
 * rarest key, where a pattern with wildcards counts as its rarest few bytes. A rule that cannot be
 * filed is a candidate for everything.
 */
#pragma once

#include "policy/rule.h"

struct index_entry {
    uint64_t key;
    uint32_t rule;
};

struct rule_index {
    LIST(struct index_entry) entries; /* by key, then rule */
    LIST(uint8_t) prefixes;           /* the prefix lengths in use */
    /* A bit for each selector that has patterns filed by four bytes, and by two. */
    unsigned by_fragment, by_short_fragment;
};

typedef LIST(uint64_t) key_list;

void index_build(struct rule_index *index, const struct rule *rules, size_t count);
void index_free(struct rule_index *index);

/* Add the keys under which rules that cover these would be filed. */
void index_keys_of_process(const struct rule_index *index, const name_list *names, key_list *keys);
void index_keys_of_stack(const struct rule_index *index, const name_list *frames, key_list *keys);
void index_keys_of_network(const struct rule_index *index, const struct network *network,
                           uint16_t port, key_list *keys);

/* For an index whose entries the caller adds itself. */
uint64_t index_key_of_network(const struct network *network, uint8_t prefix);
void index_note_prefix(struct rule_index *index, uint8_t prefix);
void index_sort(struct rule_index *index);

/* The entries under one key, in rule order. Returns how many; with none, `*first` is the next. */
size_t index_find(const struct rule_index *index, uint64_t key, const struct index_entry **first);
