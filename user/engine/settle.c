/* Choosing each connection's rule, and telling the kernel. */
#include "base/clock.h"
#include "base/failure.h"
#include "engine/state.h"

#include <string.h>

const struct terms untracked_terms = {.mode = MODE_UNTRACKED, .rule.index = NO_RULE};

struct terms pending_terms(const struct rule_reference *so_far)
{
    return (struct terms){.mode = MODE_PENDING,
                          .rule = {.host_hash = so_far->host_hash, .stack = so_far->stack}};
}

struct guard_reference settle_guard(struct engine *engine, const struct rule *rule,
                                    const struct owner *owner)
{
    if (!rule_has_guards(rule))
        return (struct guard_reference){0};

    const char *service = labels_service(facts_labels(&engine->facts, owner), rule);

    return (struct guard_reference){rule_guard_hash(rule),
                                    guards_name_service(&engine->guards, service),
                                    rule->guards.least_response_ns != 0};
}

/* Pending terms get no generation, so they name no rule. */
static struct terms stamp(const struct engine *engine, struct terms terms)
{
    if (terms.mode != MODE_PENDING)
        terms.rule.generation = engine->kernel->data_settings->generation;
    if (terms.command_set)
        terms.command_set |= engine->commands.edition;
    if (engine->is_paused && terms.mode == MODE_ENFORCE)
        terms.mode = MODE_OBSERVE;
    return terms;
}

static void note_service(struct engine *engine, const struct rule *rule, const struct owner *owner)
{
    struct labels *labels = rule->service ? facts_labels(&engine->facts, owner) : NULL;

    if (labels && !labels->calls_as)
        labels->calls_as = must(strdup(rule->service));
}

static void note_origin(struct engine *engine, const struct record_head *socket,
                        const struct stack_match *match)
{
    const uint32_t index = match->terms.rule.index;
    const struct rule *rule = index == NO_RULE ? NULL : &engine->ledger.policy->rules.items[index];

    if (match->stack && engine->meter.each_second && match->terms.mode != MODE_UNTRACKED &&
        match->terms.mode != MODE_PENDING)
        meter_note_origin(&engine->meter,
                          labels_service(facts_labels(&engine->facts, &socket->owner), rule),
                          &socket->dialled, &match->stack->origin);
}

struct stack_match settle_choose(struct engine *engine, const struct policy *policy,
                                 const struct stack_source *source, const name_list *names,
                                 bool is_counted)
{
    const struct record_head *socket = source->socket;
    const struct subject subject = {names, socket->dialled, socket->rule.host_hash, NULL};
    const bool is_auditing = engine->setup.measuring == MEASURE_ALL;
    struct stack_match match = stack_match(&engine->stacks, policy, subject, source, is_auditing);
    struct terms *terms = &match.terms;

    /* A socket's record holds its stack, without which a reload would go by its reader's. */
    if (terms->mode == MODE_UNTRACKED && (is_auditing || (match.was_needed && match.stack)))
        terms->mode = MODE_IGNORE;
    if (terms->rule.index != NO_RULE && terms->mode != MODE_PENDING &&
        policy == engine->ledger.policy) {
        engine->ledger.tallies[terms->rule.index].has_matched = true;
        note_service(engine, &policy->rules.items[terms->rule.index], &socket->owner);
        terms->guard =
            settle_guard(engine, &policy->rules.items[terms->rule.index], &socket->owner);
    }
    if (policy == engine->ledger.policy)
        note_origin(engine, socket, &match);
    if (match.baffled_rule != NO_RULE && is_counted)
        ledger_count_unread(&engine->ledger, match.baffled_rule, match.outcome);
    *terms = stamp(engine, *terms);
    return match;
}

bool settle_renew(struct engine *engine, const struct record_head *socket, struct terms *terms)
{
    const struct rule *rule = ledger_rule(&engine->ledger, &socket->rule);
    const struct subject subject = {NULL, socket->dialled, socket->rule.host_hash, NULL};

    if (!rule || rule_match(rule, &subject, terms) != MATCH_YES)
        return false;
    terms->rule.index = socket->rule.index;
    terms->rule.stack = socket->rule.stack;
    terms->guard = settle_guard(engine, rule, &socket->owner);
    *terms = stamp(engine, *terms);
    return true;
}

void settle_warn(struct engine *engine)
{
    if (!engine->has_said_unreachable)
        say("warning: %s; some connections get no deadlines", failure_text());
    engine->has_said_unreachable = true;
}

void settle_give_up(struct engine *engine)
{
    kernel_count(engine->kernel, COUNTER_UNTRACKED);
    settle_warn(engine);
}

bool settle_has_route(struct engine *engine, int diag)
{
    chore_request(&engine->tidy);
    if (diag < 0 && !is_gone(diag))
        settle_give_up(engine);
    return diag >= 0;
}

bool settle_apply(const struct engine *engine, __u64 cookie, const struct terms *terms)
{
    engine->kernel->bss->terms_argument = (struct terms_call){cookie, *terms};
    return kernel_call(engine->kernel->progs.apply_terms, NULL, 0) == 1;
}

/*
 * The socket has outlived its process, or is not in its namespace, or descriptors have run out. A
 * survey finds its holder, and is repeated until it succeeds.
 */
static void leave_to_survey(struct engine *engine, const struct record_head *socket, __u32 stack)
{
    struct terms pending = pending_terms(&socket->rule);

    pending.rule.stack = stack;
    if (settle_apply(engine, socket->cookie, socket->owner.pid ? &pending : &untracked_terms) &&
        socket->owner.pid)
        chore_request(&engine->rescan);
}

/* Never replaced: a hook may be copying the entry, and the same key has the same answer. */
static void cache(const struct engine *engine, const struct terms_key *key,
                  const struct stack_match *match)
{
    struct terms terms = match->terms;

    terms.stacks_wanted = captures_wanted(engine, match);
    terms.rule.stack = 0;
    if (match->is_for_all && key->generation == terms.rule.generation)
        bpf_map__update_elem(engine->kernel->maps.cached_terms, key, sizeof(*key), &terms,
                             sizeof(terms), BPF_NOEXIST);
}

/* False when the process cannot be read: any rule might be its first, so none is chosen. */
static bool answer(struct engine *engine, const struct notice *notice,
                   const struct stack_capture *capture, struct terms *terms)
{
    const struct terms_key *key = &notice->key;
    const struct policy *policy = engine->ledger.policy;

    if (!key->generation && settle_renew(engine, &notice->record, terms))
        return true;

    const name_list *names =
        facts_names(&engine->facts, policy, &notice->record.owner,
                    key->generation && key->start_ns ? key : NULL, clock_ns(CLOCK_MONOTONIC));

    if (!names)
        return false;

    const struct stack_source source = {&notice->record, capture, key->generation ? key : NULL,
                                        NULL};
    const struct stack_match match = settle_choose(engine, policy, &source, names, key->generation);

    *terms = match.terms;
    if (key->generation)
        cache(engine, key, &match);
    if (capture)
        captures_review(engine, *key, names, &match);
    return true;
}

void settle_notice(struct engine *engine, const struct notice *notice,
                   const struct stack_capture *capture)
{
    const struct record_head *socket = &notice->record;
    struct terms terms;

    if (!answer(engine, notice, capture, &terms)) {
        /* No survey helps with a stalled process. The socket's timer asks again. */
        if (engine->facts.hindrance != -EAGAIN)
            leave_to_survey(engine, socket, socket->rule.stack);
    } else if (terms.mode == MODE_UNTRACKED || (terms.mode == MODE_PENDING && capture)) {
        settle_apply(engine, socket->cookie, &terms);
    } else if (terms.mode != MODE_PENDING) {
        const int diag = routes_open(&engine->routes, &notice->where, socket->owner.pid, -1);

        if (is_gone(diag) || is_shortage(diag))
            leave_to_survey(engine, socket, terms.rule.stack);
        else
            settle_apply(engine, socket->cookie,
                         settle_has_route(engine, diag) ? &terms : &untracked_terms);
    }
}

const struct rule *settle_find_rule(struct engine *engine, const struct record_head *socket)
{
    const struct policy *policy = engine->ledger.policy;

    if (socket->rule.generation >= engine->ledger.first_generation)
        return ledger_rule(&engine->ledger, &socket->rule);

    /* The socket's terms were pending, or are from before a reload. */
    const name_list none = {0}, *names = facts_names(&engine->facts, policy, &socket->owner, NULL,
                                                     engine->kernel->data_settings->harvests);
    const struct subject subject = {names ?: &none, socket->dialled, socket->rule.host_hash, NULL};
    const struct terms terms = stack_match(&engine->stacks, policy, subject,
                                           &(struct stack_source){.socket = socket}, false)
                                   .terms;

    return terms.rule.index == NO_RULE ? ledger_rule(&engine->former, &socket->rule)
                                       : &policy->rules.items[terms.rule.index];
}
