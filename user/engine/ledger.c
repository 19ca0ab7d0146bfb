#include "engine/ledger.h"

#include "base/failure.h"
#include "stack/runtime.h"

#include <string.h>

static int by_name(const void *left, const void *right)
{
    return strcmp((*(const struct rule *const *)left)->name,
                  (*(const struct rule *const *)right)->name);
}

struct ledger ledger_open(struct policy *policy, uint32_t generation, const struct ledger *earlier)
{
    const size_t count = policy->rules.count;
    const struct ledger ledger = {policy, generation, must(calloc(count + 1, sizeof(struct tally))),
                                  must(calloc(count + 1, sizeof(struct rule *)))};

    for (size_t i = 0; i < count; i++) {
        const struct tally *so_far = ledger_tally(earlier, policy->rules.items[i].name);

        if (so_far) {
            memcpy(ledger.tallies[i].events, so_far->events, sizeof(so_far->events));
            if (policy->rules.items[i].guards.breaker.window_ns)
                ledger.tallies[i].override = so_far->override;
        }
        ledger.by_name[i] = &policy->rules.items[i];
    }
    qsort(ledger.by_name, count, sizeof(*ledger.by_name), by_name);
    return ledger;
}

void ledger_close(struct ledger *ledger)
{
    policy_free(&ledger->policy);
    free(ledger->tallies);
    free(ledger->by_name);
    *ledger = (struct ledger){0};
}

const struct rule *ledger_rule(const struct ledger *ledger, const struct rule_reference *reference)
{
    if (!ledger->policy || reference->generation < ledger->first_generation ||
        reference->index >= ledger->policy->rules.count)
        return NULL;
    return &ledger->policy->rules.items[reference->index];
}

struct tally *ledger_tally(const struct ledger *ledger, const char *name)
{
    const struct rule *key = &(struct rule){.name = (char *)name};
    const struct rule *const *found =
        ledger->policy
            ? bsearch(&key, ledger->by_name, ledger->policy->rules.count, sizeof(key), by_name)
            : NULL;

    return found ? &ledger->tallies[*found - ledger->policy->rules.items] : NULL;
}

void ledger_count_unread(struct ledger *ledger, uint32_t rule, enum stack_outcome outcome)
{
    /* `attach` and `run` have no status to look at. */
    if (!ledger->tallies[rule].unread[outcome]++)
        say("warning: rule '%s' lacks the stack of a connection: %s",
            ledger->policy->rules.items[rule].name, outcome_explanation(outcome));
}
