#include "policy/shadow.h"

#include "policy/overlap.h"

/* In comparisons of two values. */
#define QUICK_WORK 3000000
#define THOROUGH_WORK 120000000

#define RULE_WORDS ((MAX_RULES + 63) / 64)
#define WORDS_TO_A_COMPARISON 8

/* A bit for each rule. */
struct rule_set {
    uint64_t words[RULE_WORDS];
};

/* Each rule is compared with all before it at once, as sets. */
struct search {
    struct rule_set earlier, observers;
    struct rule_set users[MATCH_KEYS]; /* those with a value for the key */
    size_t words;                      /* that are in use */
    long work_left;
};

static void set_add(struct rule_set *set, uint32_t rule)
{
    set->words[rule / 64] |= 1ULL << rule % 64;
}

static uint32_t set_first(const struct search *search, const struct rule_set *set)
{
    for (size_t i = 0; i < search->words; i++) {
        if (set->words[i])
            return 64 * i + __builtin_ctzll(set->words[i]);
    }
    return NO_RULE;
}

static void add_rules(struct search *search, const rule_word_list *rules, struct rule_set *set)
{
    list_each(word, rules)
        set->words[word->index] |= word->bits;
    search->work_left -= 1 + rules->count / WORDS_TO_A_COMPARISON;
}

/* Drops from the set the rules that use the key, but for those that pass. Empties `passing`. */
static void keep_passing(const struct search *search, int key, struct rule_set *passing,
                         struct rule_set *set)
{
    for (size_t i = 0; i < search->words; i++) {
        set->words[i] &= passing->words[i] | ~search->users[key].words[i];
        passing->words[i] = 0;
    }
}

/* The first rule that covers each of these values, and asks for nothing else. */
static uint32_t first_hider(struct search *search, const match_value_list *own)
{
    struct rule_set hiders = search->earlier, covering = {0};
    unsigned keys = 0;

    list_each(value, own)
        keys |= 1U << (*value)->key;
    for (int key = 0; key < MATCH_KEYS; key++) {
        if (!(keys & 1U << key))
            keep_passing(search, key, &covering, &hiders);
    }
    list_each(value, own) {
        add_rules(search, &(*value)->rules, &covering);
        add_rules(search, &(*value)->covering, &covering);
        keep_passing(search, (*value)->key, &covering, &hiders);
    }
    return set_first(search, &hiders);
}

/* The first observing rule that could match a connection that these values do. */
static uint32_t first_overlapping_observer(struct search *search, const match_value_list *own)
{
    struct rule_set rivals = search->observers, meeting = {0};

    if (set_first(search, &rivals) == NO_RULE)
        return NO_RULE;
    list_each(value, own) {
        add_rules(search, &(*value)->rules, &meeting);
        add_rules(search, &(*value)->meeting, &meeting);
        if (value + 1 == own->items + own->count || value[1]->key != value[0]->key)
            keep_passing(search, (*value)->key, &meeting, &rivals);
    }
    return set_first(search, &rivals);
}

static void warn(struct policy *policy, uint32_t index, uint32_t hider, bool is_total)
{
    const struct rule *rule = &policy->rules.items[index], *earlier = &policy->rules.items[hider];

    if (earlier->mode == MODE_OBSERVE && rule->mode == MODE_ENFORCE)
        diagnose_warning(&policy->diagnostics, rule->position, index,
                         "rule '%s' is %sshadowed by '%s' (%s:%u), which only observes: the "
                         "connections that it takes are not enforced",
                         rule->name, is_total ? "" : "partly ", earlier->name,
                         earlier->position.file, earlier->position.line);
    else
        diagnose_warning(&policy->diagnostics, rule->position, index,
                         "rule '%s' is shadowed by '%s' (%s:%u) and never applies: the first match "
                         "wins, so move it up",
                         rule->name, earlier->name, earlier->position.file, earlier->position.line);
}

static void check_rule(struct search *search, struct policy *policy, uint32_t index,
                       const match_value_list *own)
{
    const enum mode mode = policy->rules.items[index].mode;
    uint32_t earlier = first_hider(search, own);

    if (earlier != NO_RULE)
        warn(policy, index, earlier, true);
    else if (mode == MODE_OBSERVE)
        set_add(&search->observers, index);
    else if (mode == MODE_ENFORCE && (earlier = first_overlapping_observer(search, own)) != NO_RULE)
        warn(policy, index, earlier, false);
    set_add(&search->earlier, index);
    list_each(value, own)
        set_add(&search->users[(*value)->key], index);
    search->words = index / 64 + 1;
}

void shadow_check(struct policy *policy, enum thoroughness thoroughness)
{
    const long work = thoroughness == QUICK ? QUICK_WORK : THOROUGH_WORK;
    const uint32_t count = policy->rules.count;
    SCOPED(match_values_free) struct match_values values = {0};
    SCOPED_MEMORY match_value_list *own = must(calloc(count + 1, sizeof(*own)));
    struct search search = {.work_left = work};
    uint32_t checked = 0;

    for (uint32_t index = 0; index < count; index++)
        match_values_add(&values, &policy->rules.items[index], index, &own[index]);

    const uint32_t compared = match_values_compare(&values, work);

    for (; checked < count && checked < compared && search.work_left > 0; checked++)
        check_rule(&search, policy, checked, &own[checked]);
    if (checked < count && thoroughness == THOROUGH)
        diagnose_warning(&policy->diagnostics, policy->rules.items[checked].position, NO_RULE,
                         "too many rules to compare: those from here on may be shadowed");
    for (uint32_t index = 0; index < count; index++)
        free(own[index].items);
}
