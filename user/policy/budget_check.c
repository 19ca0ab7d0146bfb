#include "policy/budget_check.h"

#include "base/text.h"
#include "policy/budget_fit.h"
#include "policy/duration.h"

#include <string.h>

#define MOST_SUGGESTIONS 20 /* each compares a name with every rule's */

struct entry {
    const struct rule *rule;
    size_t policy; /* its place among those that are checked together */
};

/* The rules of one name, which each host's policy may repeat. */
struct namesakes {
    const char *name;
    const struct rule *first;
    const struct rule *rival; /* one with other deadlines than the first, or NULL */
};

struct catalogue {
    LIST(struct entry) entries;       /* by name, then policy */
    LIST(struct namesakes) namesakes; /* by name */
    bool is_complete;                 /* no rule is elsewhere */
    unsigned suggestions;
};

static int by_name_and_policy(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;

    return strcmp(a->rule->name, b->rule->name) ?: COMPARE(a->policy, b->policy);
}

static const char *suggest(struct catalogue *catalogue, const char *typed)
{
    SCOPED_MEMORY LIST(const char *) names = {0};

    if (catalogue->suggestions++ >= MOST_SUGGESTIONS)
        return NULL;
    list_each(namesakes, &catalogue->namesakes)
        list_append(&names, namesakes->name);
    return nearest_name(typed, names.items, names.count);
}

static void diagnose_unknown(struct catalogue *catalogue, struct policy *policy,
                             const struct hop *hop)
{
    const char *nearest = catalogue->is_complete ? suggest(catalogue, hop->name) : NULL;

    if (!catalogue->is_complete)
        diagnose_warning(&policy->diagnostics, hop->position, NO_RULE,
                         "this policy has no rule '%s', so the budget is not checked here",
                         hop->name);
    else if (nearest)
        diagnose_error(
            &policy->diagnostics, hop->position,
            "unknown rule '%s'; did you mean '%s'? If not, check its policy with this one",
            hop->name, nearest);
    else
        diagnose_error(&policy->diagnostics, hop->position,
                       "unknown rule '%s'; if another policy has it, check the two together",
                       hop->name);
}

static bool have_same_deadlines(const struct rule *a, const struct rule *b)
{
    return (a->mode == MODE_IGNORE) == (b->mode == MODE_IGNORE) &&
           !memcmp(a->setting_ns, b->setting_ns, sizeof(a->setting_ns));
}

static void catalogue_fill(struct catalogue *catalogue, struct policy *const *policies,
                           size_t count)
{
    struct namesakes *last = NULL;

    for (size_t i = 0; i < count; i++) {
        list_each(rule, &policies[i]->rules)
            list_append(&catalogue->entries, (struct entry){rule, i});
    }
    list_sort(&catalogue->entries, by_name_and_policy);
    list_each(entry, &catalogue->entries) {
        const struct rule *rule = entry->rule;

        if (!last || strcmp(last->name, rule->name) != 0) {
            list_append(&catalogue->namesakes, (struct namesakes){rule->name, rule, NULL});
            last = &catalogue->namesakes.items[catalogue->namesakes.count - 1];
        } else if (!have_same_deadlines(last->first, rule)) {
            last->rival = rule;
        }
    }
}

static void catalogue_free(struct catalogue *catalogue)
{
    free(catalogue->entries.items);
    free(catalogue->namesakes.items);
}

static void resolve(struct catalogue *catalogue, struct policy *policy, size_t place,
                    struct hop *hop)
{
    const struct entry key = {&(struct rule){.name = hop->name}, place};
    const struct entry *own = list_search(&catalogue->entries, &key, by_name_and_policy);
    const struct namesakes *all = list_search(&catalogue->namesakes, &hop->name, text_compare);

    if (own)
        hop->rule = own->rule;
    else if (!all)
        diagnose_unknown(catalogue, policy, hop);
    else if (all->rival)
        diagnose_error(&policy->diagnostics, hop->position,
                       "'%s' could be the rule at %s:%u or the one at %s:%u; rename one", hop->name,
                       all->first->position.file, all->first->position.line,
                       all->rival->position.file, all->rival->position.line);
    else
        hop->rule = all->first;
}

static char *describe_misfit(const struct budget *budget, const struct hop *hop)
{
    if (!hop_cost_ns(hop))
        return text_format("'%s' can wait for ever, since it %s", hop->name,
                           hop->rule->mode == MODE_IGNORE ? "has 'mode: ignore'"
                                                          : "sets no response, total or read");

    const int key = budget_longest_key(hop->rule->setting_ns);
    const struct duration_text room = duration_format(hop_room_ns(budget, hop));
    char *text =
        text_format("'%s' can take %s (%s %s", hop->name, duration_format(hop_cost_ns(hop)).text,
                    setting_key(key), duration_format(hop->rule->setting_ns[key]).text);

    if (hop->attempts > 1)
        text_append(&text, " x %u attempts", hop->attempts);
    if (hop == budget->chain.items)
        text_append(&text, "), but the budget's total is %s", room.text);
    else
        text_append(&text, "), but '%s' above it gives up after %s (%s)", hop[-1].name, room.text,
                    setting_key(budget_soonest_key(hop[-1].rule->setting_ns)));
    return text;
}

static char *describe_split(const struct budget *budget)
{
    struct split split;

    if (!budget_split(budget, &split))
        return text_format("no split leaves each hop any time, so allow fewer attempts");

    char *text = text_format("this split of %s fits:", duration_format(budget->total_ns).text);

    for (size_t i = 0; i < budget->chain.count; i++) {
        const struct hop *hop = &budget->chain.items[i];
        const char *separator = hop->rule->mode == MODE_IGNORE ? "mode: enforce, " : "";

        text_append(&text, "%s '%s' {", i ? "," : "", hop->name);
        for (int setting = 0; setting < SETTINGS; setting++) {
            if (!split_names(&split, budget, i, setting))
                continue;
            text_append(&text, "%s%s: %s", separator,
                        setting == SETTING_CANCEL ? "cancel.after" : setting_key(setting),
                        split_spell(split.setting_ns[i][setting]).text);
            separator = ", ";
        }
        text_append(&text, "}");
    }
    return text;
}

static void diagnose_misfits(struct policy *policy, const struct budget *budget)
{
    SCOPED_MEMORY char *split = describe_split(budget);

    list_each(hop, &budget->chain) {
        if (hop_fits(budget, hop))
            continue;

        SCOPED_MEMORY char *message = describe_misfit(budget, hop);

        /* The split is for the whole chain, and is given once. */
        if (split)
            text_append(&message, "; %s", split);
        free(TAKE(split));
        diagnose_failure(&policy->diagnostics, hop->position, NO_RULE, "budget '%s': %s",
                         budget->name, message);
    }
}

bool budget_is_resolved(const struct budget *budget)
{
    list_each(hop, &budget->chain) {
        if (!hop->rule)
            return false;
    }
    return budget->chain.count;
}

static void check_policy(struct catalogue *catalogue, struct policy *policy, size_t place)
{
    list_each(budget, &policy->budgets) {
        list_each(hop, &budget->chain)
            resolve(catalogue, policy, place, hop);
        if (budget_is_resolved(budget) && !budget_fits(budget))
            diagnose_misfits(policy, budget);
    }
    diagnostics_tidy(&policy->diagnostics);
}

static void check_all(struct policy *const *policies, size_t count, bool is_complete)
{
    SCOPED(catalogue_free) struct catalogue catalogue = {.is_complete = is_complete};

    catalogue_fill(&catalogue, policies, count);
    for (size_t i = 0; i < count; i++) {
        if (!policies[i]->diagnostics.errors)
            check_policy(&catalogue, policies[i], i);
    }
}

void budgets_check(struct policy *const *policies, size_t count)
{
    check_all(policies, count, true);
}

void budgets_check_alone(struct policy *policy)
{
    if (policy->budgets.count)
        check_all(&policy, 1, false);
}

bool budget_check_cancel(struct policy *policy, const struct rule *rule, struct position position)
{
    const uint64_t ahead_ns = budget_ahead_of_cancel_ns(rule->setting_ns);

    if (ahead_ns)
        diagnose_failure(
            &policy->diagnostics, position, policy->rules.count,
            "cancel %s cannot act: %s %s comes first in rule '%s'; cancel sooner, or write "
            "'cancel: off'",
            duration_format(rule->setting_ns[SETTING_CANCEL]).text,
            ahead_ns == rule->setting_ns[DEADLINE_RESPONSE] ? "response" : "total",
            duration_format(ahead_ns).text, rule->name);
    return ahead_ns;
}
