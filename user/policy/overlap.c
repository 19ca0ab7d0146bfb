#include "policy/overlap.h"

#include "policy/index.h"

#include <search.h>
#include <string.h>
#include <sys/param.h>

/* A longer pattern is only known to cover itself: comparing two takes their lengths' product. */
#define LONGEST_COMPARED 4096
#define WORK_OF_WORD 16 /* which bounds the sets' memory */
#define PORT_BITS 16
#define OBSERVED (1 << PORT_BITS) /* in a key: what some rule observes is filed twice */

/* For finding the values that could cover one. Each is filed as a rule of its own would be. */
struct finder {
    match_value_list patterns, destinations;
    struct rule_index by_pattern, by_address;
    int widest_range; /* of ports */
    long work_left;
};

static int by_value(const void *left, const void *right)
{
    const struct match_value *a = left, *b = right;

    return COMPARE(a->key, b->key)
               ?: a->to ? strcmp(a->to->text, b->to->text)
                        : strcmp(a->pattern->text, b->pattern->text);
}

/* Returns whether that took a new word. */
static bool add_word(rule_word_list *set, struct rule_word word)
{
    size_t low = 0, high = set->count;

    /* Rules mostly come in order. */
    if (high && set->items[high - 1].index <= word.index)
        low = high - 1;
    while (low < high) {
        const size_t middle = (low + high) / 2;

        if (set->items[middle].index == word.index) {
            set->items[middle].bits |= word.bits;
            return false;
        }
        if (set->items[middle].index < word.index)
            low = middle + 1;
        else
            high = middle;
    }
    list_append(set, word);
    memmove(set->items + low + 1, set->items + low, (set->count - 1 - low) * sizeof(word));
    set->items[low] = word;
    return true;
}

static struct match_value *add_value(struct match_values *values, struct match_value wanted,
                                     uint32_t rule, enum mode mode)
{
    struct match_value **value = must(tsearch(&wanted, &values->tree, by_value));

    if (*value == &wanted) {
        wanted.first_rule = rule;
        wanted.first_observer = NO_RULE;
        *value = memcpy(must(malloc(sizeof(wanted))), &wanted, sizeof(wanted));
        list_append(&values->all, *value);
    }
    add_word(&(*value)->rules, (struct rule_word){rule / 64, 1ULL << rule % 64});
    (*value)->last_rule = rule;
    if (mode == MODE_OBSERVE && (*value)->first_observer == NO_RULE)
        (*value)->first_observer = rule;
    if (mode == MODE_ENFORCE)
        (*value)->last_enforcer = rule;
    return *value;
}

void match_values_add(struct match_values *values, const struct rule *rule, uint32_t index,
                      match_value_list *own)
{
    static struct network everywhere;
    static struct destination anything = {.text = "", .networks = {&everywhere, 1, 1}};
    const destination_list listed = rule->to.count ? rule->to : (destination_list){&anything, 1, 1};

    list_each(pattern, &rule->patterns) {
        const struct match_value value = {pattern->selector, .pattern = pattern};

        list_append(own, add_value(values, value, index, rule->mode));
    }
    list_each(to, &listed) {
        const struct match_value value = {MATCH_TO, .to = to};

        list_append(own, add_value(values, value, index, rule->mode));
    }
}

void match_values_free(struct match_values *values)
{
    list_each(value, &values->all) {
        free((*value)->rules.items);
        free((*value)->covering.items);
        free((*value)->meeting.items);
    }
    free(values->all.items);
    tdestroy(values->tree, free);
}

static bool could_hide(const struct match_value *wide, const struct match_value *narrow)
{
    return wide->first_rule < narrow->last_rule;
}

static bool could_take_from(const struct match_value *observed, const struct match_value *enforced)
{
    return observed->first_observer < enforced->last_enforcer;
}

static void add_rules(struct finder *finder, const struct match_value *value, rule_word_list *set)
{
    list_each(word, &value->rules)
        finder->work_left -= add_word(set, *word) ? WORK_OF_WORD : 1;
}

static void note_overlap(struct finder *finder, struct match_value *narrow,
                         struct match_value *wide, bool is_covered)
{
    if (is_covered && could_hide(wide, narrow))
        add_rules(finder, wide, &narrow->covering);
    if (could_take_from(wide, narrow))
        add_rules(finder, wide, &narrow->meeting);
    if (could_take_from(narrow, wide))
        add_rules(finder, narrow, &wide->meeting);
}

/* The names of a process that fits the pattern, and that only a pattern as wide would fit. */
static name_list specimen_of(const struct name *pattern)
{
    SCOPED_MEMORY char *text = must(strdup(pattern->text));
    name_list names = {0};

    for (char *star = text; (star = strchr(star, '*'));)
        *star = ANY_TEXT;
    names_add(&names, pattern->selector, text);
    return names;
}

static void compare_pattern(struct finder *finder, struct match_value *narrow)
{
    const size_t length = strlen(narrow->pattern->text);

    if (length > LONGEST_COMPARED)
        return;

    SCOPED(names_free) name_list names = specimen_of(narrow->pattern);
    SCOPED_MEMORY key_list keys = {0};

    index_keys_of_process(&finder->by_pattern, &names, &keys);
    finder->work_left -= keys.count;
    list_each(key, &keys) {
        const struct index_entry *entry;

        for (size_t left = index_find(&finder->by_pattern, *key, &entry);
             left && finder->work_left > 0; left--, entry++) {
            struct match_value *wide = finder->patterns.items[entry->rule];

            finder->work_left -= names.count * (1 + length * strlen(wide->pattern->text) / 1024);
            if (wide != narrow && pattern_fits_any(wide->pattern, &names))
                note_overlap(finder, narrow, wide, true);
        }
    }
}

/* Those with one address lie together, in the order of their first ports. */
static uint64_t key_of(const struct destination *to, uint8_t prefix, uint16_t port)
{
    const uint64_t address = !prefix         ? 0
                             : to->host_name ? to->host_hash
                                             : index_key_of_network(to->networks.items, prefix);

    return address << (PORT_BITS + 1) | port;
}

static uint8_t prefix_of(const struct destination *to)
{
    return to->host_name ? ADDRESS_BITS : to->networks.items->prefix;
}

static void compare_between(struct finder *finder, struct match_value *narrow, uint64_t first_key,
                            uint64_t last_key)
{
    const struct rule_index *index = &finder->by_address;
    const struct index_entry *entry;

    index_find(index, first_key, &entry);
    for (; entry < index->entries.items + index->entries.count && entry->key <= last_key; entry++) {
        struct match_value *wide = finder->destinations.items[entry->rule];

        finder->work_left--;
        if (wide == narrow)
            continue;
        if (could_hide(wide, narrow) && destination_contains(wide->to, narrow->to))
            note_overlap(finder, narrow, wide, true);
        else if ((could_take_from(wide, narrow) || could_take_from(narrow, wide)) &&
                 destinations_overlap(wide->to, narrow->to))
            note_overlap(finder, narrow, wide, false);
    }
}

/* A bare address meets every bare port, so mere overlaps are sought only where one side observes.
 */
static void compare_destination(struct finder *finder, struct match_value *narrow)
{
    const struct destination *to = narrow->to;
    const bool observes = narrow->first_observer != NO_RULE;
    const uint16_t first = MAX(to->first_port - finder->widest_range, 1);
    const uint16_t last = to->last_port ?: UINT16_MAX;

    list_each(prefix, &finder->by_address.prefixes) {
        if (*prefix > prefix_of(to) || (to->host_name && *prefix % ADDRESS_BITS))
            continue;

        const uint64_t any_port = key_of(to, *prefix, 0);

        compare_between(finder, narrow, any_port, any_port);
        compare_between(finder, narrow, any_port | first,
                        any_port | (observes ? last : to->first_port));
        if (!observes && to->first_port < last)
            compare_between(finder, narrow, any_port | OBSERVED | (to->first_port + 1),
                            any_port | OBSERVED | last);
    }
}

static void file_destinations(struct finder *finder)
{
    for (uint32_t i = 0; i < finder->destinations.count; i++) {
        const struct destination *to = finder->destinations.items[i]->to;
        const uint64_t key = key_of(to, prefix_of(to), to->first_port);

        list_append(&finder->by_address.entries, (struct index_entry){key, i});
        if (finder->destinations.items[i]->first_observer != NO_RULE)
            list_append(&finder->by_address.entries, (struct index_entry){key | OBSERVED, i});
        index_note_prefix(&finder->by_address, prefix_of(to));
        finder->widest_range = MAX(finder->widest_range, to->last_port - to->first_port);
    }
    index_sort(&finder->by_address);
}

static void file_patterns(struct finder *finder)
{
    SCOPED_MEMORY struct rule *rules = must(calloc(finder->patterns.count + 1, sizeof(*rules)));

    for (size_t i = 0; i < finder->patterns.count; i++)
        rules[i].patterns = (name_list){(struct name *)finder->patterns.items[i]->pattern, 1, 1};
    index_build(&finder->by_pattern, rules, finder->patterns.count);
}

static void finder_free(struct finder *finder)
{
    free(finder->patterns.items);
    free(finder->destinations.items);
    index_free(&finder->by_pattern);
    index_free(&finder->by_address);
}

uint32_t match_values_compare(struct match_values *values, long work)
{
    SCOPED(finder_free) struct finder finder = {.work_left = work};

    list_each(value, &values->all)
        list_append((*value)->to ? &finder.destinations : &finder.patterns, *value);
    file_patterns(&finder);
    file_destinations(&finder);
    list_each(value, &values->all) {
        if ((*value)->to)
            compare_destination(&finder, *value);
        else
            compare_pattern(&finder, *value);
        if (finder.work_left <= 0)
            return (*value)->first_rule;
    }
    return NO_RULE;
}
