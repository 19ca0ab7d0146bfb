/* The different values that rules give the keys of `match`, and which of them overlap. */
#pragma once

#include "policy/rule.h"

/* Part of a set of rules: a bit for each of the 64 from 64 times `index`. */
struct rule_word {
    uint32_t index;
    uint64_t bits;
};

typedef LIST(struct rule_word) rule_word_list; /* by index */

struct match_value {
    int key;
    const struct name *pattern;   /* for a selector */
    const struct destination *to; /* for MATCH_TO */
    uint32_t first_rule, last_rule;
    uint32_t first_observer, last_enforcer; /* NO_RULE and 0 when there is none */
    rule_word_list rules;                   /* that list it */
    /* The rules with another value that covers it, or meets it, where that could be warned of. */
    rule_word_list covering, meeting;
};

typedef LIST(struct match_value *) match_value_list;

struct match_values {
    match_value_list all; /* in the order that they were first added */
    void *tree;
};

/* Takes rules in order. `own` gets the rule's values, by key. No `to` counts as every address. */
void match_values_add(struct match_values *values, const struct rule *rule, uint32_t index,
                      match_value_list *own);

/*
 * Fills in the overlaps. Returns NO_RULE, or the first rule that it has not finished when the work,
 * which is counted in comparisons, runs out.
 */
uint32_t match_values_compare(struct match_values *values, long work);
void match_values_free(struct match_values *values);
