#include "policy/budget.h"

#include "base/text.h"
#include "policy/duration.h"

#include <string.h>

enum {
    HOP_RULE,
    HOP_ATTEMPTS,
    HOP_KEYS
};

enum {
    BUDGET_TOTAL,
    BUDGET_CHAIN,
    BUDGET_NAME,
    BUDGET_KEYS
};

static const struct map_shape hop_shape = {"a hop", {"rule", "attempts"}, HOP_KEYS, NULL, false};
static const struct map_shape budget_shape = {
    "a budget", {"total", "chain", "name"}, BUDGET_KEYS, &hop_shape, false};

static unsigned read_attempts(struct field field, struct diagnostics *diagnostics)
{
    const char *text = field.key ? field_text(field, diagnostics) : NULL;
    long attempts = 1;

    if (text && !text_to_number(text, 1, MAX_ATTEMPTS, &attempts))
        diagnose_error(diagnostics, field.value->position,
                       "'attempts' counts the first try too, and takes 1 to %d, not '%.80s'",
                       MAX_ATTEMPTS, text);
    return attempts;
}

static void read_hop(const struct node *chain_key, const struct node *node,
                     struct diagnostics *diagnostics, struct budget *budget)
{
    const size_t earlier_errors = diagnostics->errors;
    /* A bare name stands for {rule: NAME}. */
    struct field fields[MAX_FIELDS] = {[HOP_RULE] = {chain_key, node}};

    if (node->kind != NODE_TEXT)
        fields_read(node, &hop_shape, diagnostics, fields);
    if (!fields[HOP_RULE].key && diagnostics->errors == earlier_errors)
        diagnose_error(diagnostics, node->position, "a hop needs 'rule', with a rule's name");

    const unsigned attempts = read_attempts(fields[HOP_ATTEMPTS], diagnostics);
    char *name = field_label(fields[HOP_RULE], diagnostics);

    if (!name)
        return;

    const struct hop hop = {name, fields[HOP_RULE].value->position, attempts, NULL};

    list_each(earlier, &budget->chain) {
        if (!strcmp(earlier->name, name))
            diagnose_error(diagnostics, hop.position,
                           "'%s' is in this chain already; for retries, give it 'attempts'", name);
    }
    list_append(&budget->chain, hop);
}

static void read_chain(struct field chain, struct diagnostics *diagnostics, struct budget *budget)
{
    const size_t count = chain.value->children.count;

    if (chain.value->kind != NODE_LIST || !count || count > MAX_HOPS) {
        diagnose_error(diagnostics, chain.key->position,
                       "'chain' must be a list of 1 to %d hops, such as [{rule: api, attempts: 2}, "
                       "{rule: db}]",
                       MAX_HOPS);
        return;
    }
    list_each(node, &chain.value->children)
        read_hop(chain.key, *node, diagnostics, budget);
}

static void read_budget(const struct node *node, struct diagnostics *diagnostics,
                        budget_list *budgets)
{
    const size_t earlier_errors = diagnostics->errors;
    struct budget budget = {.position = node->position};
    struct field fields[MAX_FIELDS];

    fields_read(node, &budget_shape, diagnostics, fields);

    const struct field total = fields[BUDGET_TOTAL], chain = fields[BUDGET_CHAIN];

    /* A mistyped key has been reported as that. */
    if ((!total.key || !chain.key) && diagnostics->errors == earlier_errors)
        diagnose_error(diagnostics, node->position, "a budget needs %s",
                       total.key ? "'chain', a list of rules" : "'total', such as 'total: 5s'");

    const char *text = field_text(total, diagnostics);

    if (text && duration_parse(text, &budget.total_ns))
        field_reject(total, diagnostics);
    if (chain.key)
        read_chain(chain, diagnostics, &budget);
    budget.name = field_label(fields[BUDGET_NAME], diagnostics)
                      ?: text_format("budget-%zu", budgets->count + 1);
    list_each(earlier, budgets) {
        if (strcmp(earlier->name, budget.name) != 0)
            continue;
        diagnose_error(diagnostics, node->position,
                       "duplicate budget name '%s'; it is also at %s:%u", budget.name,
                       earlier->position.file, earlier->position.line);
        break;
    }
    list_append(budgets, budget);
}

void budgets_read(struct field field, struct diagnostics *diagnostics, budget_list *budgets)
{
    if (!field.key || field.value->kind == NODE_EMPTY)
        return;
    if (field.value->kind != NODE_LIST) {
        diagnose_error(diagnostics, field.key->position,
                       "'budgets' must be a list: start each budget with '- '");
    } else if (budgets->count + field.value->children.count > MAX_BUDGETS) {
        diagnose_error(diagnostics, field.key->position,
                       "the policy is past the limit of 1,000 budgets");
    } else {
        list_each(node, &field.value->children)
            read_budget(*node, diagnostics, budgets);
    }
}

void budgets_free(budget_list *budgets)
{
    list_each(budget, budgets) {
        list_each(hop, &budget->chain)
            free(hop->name);
        free(budget->chain.items);
        free(budget->name);
    }
    free(budgets->items);
}
