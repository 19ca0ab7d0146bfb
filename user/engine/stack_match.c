#include "engine/stack_match.h"

static struct terms match_with(const struct policy *policy, struct subject subject,
                               const name_list *frames)
{
    subject.frames = frames;
    return policy_match(policy, &subject);
}

static const struct rule *rule_of(const struct policy *policy, const struct terms *terms)
{
    return terms->rule.index == NO_RULE ? NULL : &policy->rules.items[terms->rule.index];
}

struct stack_match stack_match(struct stacks *stacks, const struct policy *policy,
                               struct subject subject, const struct stack_source *source,
                               bool is_wanted)
{
    static const name_list no_frames;
    struct stack_match match = {.terms = match_with(policy, subject, NULL),
                                .baffled_rule = NO_RULE};
    const uint32_t first = match.terms.rule.index;
    const struct rule *rule = rule_of(policy, &match.terms);
    /* While a host name is being looked up, the stack is kept for the rules after that one. */
    const bool is_open = match.terms.mode == MODE_PENDING && policy->needs_stacks;

    match.was_needed = is_open || (rule && rule_needs_stack(rule));
    if (match.was_needed || is_wanted)
        match.outcome = stacks_read(stacks, source, &match.stack);
    if (is_open)
        match.terms = match_with(policy, subject, match.stack ? &match.stack->frames : &no_frames);
    /* The frames that were not seen might have fitted an earlier rule than the one found. */
    if (match.was_needed && match.outcome != STACK_WHOLE &&
        (!match.stack || match.terms.rule.index != first)) {
        match.terms = match_with(policy, subject, &no_frames);
        match.baffled_rule = rule && rule_needs_stack(rule) ? first : NO_RULE;
    }
    match.terms.rule.stack = match.stack ? match.stack->id : source->socket->rule.stack;
    match.is_for_all = !is_open || outcome_is_lasting(match.outcome);
    return match;
}

bool stack_may_matter(const struct policy *policy, const name_list *names)
{
    list_each(rule, &policy->rules) {
        if (rule_needs_stack(rule) && rule_selects_process(rule, names))
            return true;
    }
    return false;
}
