#include "engine/census.h"

#include "base/clock.h"
#include "engine/state.h"

#include <search.h>
#include <string.h>

/* A rule that selects only destinations covers whoever is connected to them. */
struct user {
    uint32_t rule;
    struct owner owner;
};

struct count {
    const struct ledger *ledger;
    census_list *census;
    void *users; /* a tsearch tree */
};

struct socket_visit {
    const struct ledger *ledger;
    void (*visit)(void *context, __u64 cookie, const struct rule *rule);
    void *context;
};

static void add_process(struct rule_census *entry, const struct owner *owner)
{
    if (entry->process_count++ < PROCESSES_LISTED)
        list_append(&entry->processes, *owner);
}

static void count_process(struct engine *engine, const struct owner *owner, uint64_t occasion,
                          census_list *census)
{
    const struct policy *policy = engine->ledger.policy;
    const name_list *names = facts_names(&engine->facts, policy, owner, NULL, occasion);

    for (size_t i = 0; names && i < policy->rules.count; i++) {
        const struct rule *rule = &policy->rules.items[i];

        if (!rule->patterns.count || !rule_selects_process(rule, names))
            continue;
        add_process(&census->items[i], owner);
        /* It takes all of the process's connections, and leaves none for later rules. */
        if (!rule->to.count && !rule_selects_stack(rule))
            return;
    }
}

static void count_blind(const struct rule *rule, const struct record_head *socket,
                        struct rule_census *entry)
{
    const bool lacks_means =
        socket->protocol == PROTOCOL_MYSQL ? !rule->credentials : socket->lacks_login;

    for (enum traffic_key key = 0; key < TRAFFIC_KEYS; key++) {
        if (socket->is_opaque || (socket->protocol && !traffic_key_suits(key, socket->protocol)) ||
            (socket->protocol && key == TRAFFIC_CANCEL && lacks_means))
            entry->blind[key][socket->protocol % PROTOCOLS]++;
    }
}

static int by_rule_then_pid(const void *left, const void *right)
{
    const struct user *a = left, *b = right;

    return COMPARE(a->rule, b->rule) ?: COMPARE(a->owner.pid, b->owner.pid);
}

static void count_socket(void *context, const struct record_head *socket)
{
    struct count *count = context;
    const struct rule *rule = ledger_rule(count->ledger, &socket->rule);
    const struct user user = {socket->rule.index, socket->owner};

    if (!rule)
        return;
    count->census->items[user.rule].sockets++;
    count_blind(rule, socket, &count->census->items[user.rule]);
    if (!rule->patterns.count && !tfind(&user, &count->users, by_rule_then_pid))
        must(tsearch(memcpy(must(malloc(sizeof(user))), &user, sizeof(user)), &count->users,
                     by_rule_then_pid));
}

static void count_user(const void *node, VISIT visit, void *context)
{
    const struct user *user = *(struct user *const *)node;
    census_list *census = context;

    if (visit == postorder || visit == leaf)
        add_process(&census->items[user->rule], &user->owner);
}

int census_take(struct engine *engine, census_list *census)
{
    SCOPED_MEMORY process_list processes = {0};
    const struct policy *policy = engine->ledger.policy;
    const uint64_t occasion = clock_ns(CLOCK_MONOTONIC);
    struct count count = {&engine->ledger, census, NULL};
    int error = survey_processes(engine->kernel, &(pid_list){0}, &processes);

    for (size_t i = 0; i < policy->rules.count; i++)
        list_append(census, (struct rule_census){.tally = &engine->ledger.tallies[i]});
    error = error ?: survey_records(engine->kernel, count_socket, &count);
    twalk_r(count.users, count_user, census);
    tdestroy(count.users, free);
    for (size_t i = 0; !error && policy->selectors && i < processes.count; i++) {
        count_process(engine, &processes.items[i].owner, occasion, census);
        /* With thousands of rules this takes long enough for new connections to notice. */
        engine_answer_notices(engine);
    }
    chore_request(&engine->tidy);
    return error;
}

void census_free(census_list *census)
{
    list_each(entry, census)
        free(entry->processes.items);
    free(census->items);
}

static void visit_socket(void *context, const struct record_head *socket)
{
    const struct socket_visit *visit = context;
    const struct rule *rule = ledger_rule(visit->ledger, &socket->rule);

    if (rule)
        visit->visit(visit->context, socket->cookie, rule);
}

int census_sockets(const struct engine *engine,
                   void (*visit)(void *context, __u64 cookie, const struct rule *rule),
                   void *context)
{
    return survey_records(engine->kernel, visit_socket,
                          &(struct socket_visit){&engine->ledger, visit, context});
}
