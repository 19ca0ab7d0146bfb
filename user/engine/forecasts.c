/* Telling the kernel in advance which guard each process would get for which address. */
#include "engine/stalls.h"
#include "engine/state.h"

#include <string.h>

static struct forecast_entry entry_for(const struct network *network, uint16_t first_port,
                                       uint16_t last_port, struct guard_reference guard)
{
    struct forecast_entry entry = {
        .guard = guard, .first_port = first_port, .last_port = first_port ? last_port : UINT16_MAX};

    memcpy(entry.address, &network->address, sizeof(entry.address));
    for (int word = 0, bits = network->prefix; word < 4 && bits > 0; word++, bits -= 32)
        entry.mask[word] = htonl(bits < 32 ? ~(UINT32_MAX >> bits) : UINT32_MAX);
    return entry;
}

static bool entries_overlap(const struct forecast_entry *a, const struct forecast_entry *b)
{
    for (int word = 0; word < 4; word++) {
        if ((a->address[word] ^ b->address[word]) & a->mask[word] & b->mask[word])
            return false;
    }
    return a->first_port <= b->last_port && b->first_port <= a->last_port;
}

typedef LIST(struct forecast_entry) entry_list;

/* The list runs from the last rule to the first. An entry with no guard only hides later ones. */
static void add_if_it_matters(entry_list *entries, struct forecast_entry entry)
{
    bool matters = entry.guard.rule;

    for (size_t i = 0; !matters && i < entries->count; i++)
        matters = entries->items[i].guard.rule && entries_overlap(&entry, &entries->items[i]);
    if (matters)
        list_append(entries, entry);
}

static void add_rule(entry_list *entries, const struct rule *rule, struct guard_reference guard)
{
    static const struct network anywhere = {0};

    if (!rule->to.count)
        add_if_it_matters(entries, entry_for(&anywhere, 0, 0, guard));
    list_each(to, &rule->to) {
        if (to->lookup == LOOKUP_AWAITED)
            add_if_it_matters(entries, entry_for(&anywhere, to->first_port, to->last_port,
                                                 (struct guard_reference){0}));
        list_each(network, &to->networks)
            add_if_it_matters(entries, entry_for(network, to->first_port, to->last_port, guard));
    }
}

/* With no `names`, only the guards that are the same for every process. */
static void fill(struct engine *engine, const struct owner *owner, const name_list *names,
                 struct forecast *forecast)
{
    const struct policy *policy = engine->ledger.policy;
    SCOPED_MEMORY entry_list entries = {0};
    size_t end = 0;

    list_each(index, &policy->guarded) {
        if (!names || rule_selects_process(&policy->rules.items[*index], names))
            end = *index + 1;
    }
    while (end--) {
        const struct rule *rule = &policy->rules.items[end];
        /* Nobody knows in advance whether a stack will match, so such a rule only hides others. */
        const bool is_certain =
            names ? !rule_selects_stack(rule) : !rule->patterns.count && rule->service;

        if (!names || rule_selects_process(rule, names))
            add_rule(&entries, rule,
                     is_certain ? settle_guard(engine, rule, owner) : (struct guard_reference){0});
    }
    while (forecast->count < FORECAST_ENTRIES && entries.count)
        forecast->entries[forecast->count++] = entries.items[--entries.count];
}

void forecast_process(struct engine *engine, const struct owner *owner, const struct terms_key *key)
{
    const struct policy *policy = engine->ledger.policy;
    const struct bpf_map *map = engine->kernel->maps.forecasts;
    struct forecast forecast = {.key = *key,
                                .is_inherited = !(policy->selectors & 1U << SELECT_PID)};

    if (key->generation != engine->kernel->data_settings->generation)
        return;

    const name_list *names = facts_names(&engine->facts, policy, owner, key, 0);

    if (names)
        fill(engine, owner, names, &forecast);
    if (forecast.count)
        bpf_map__update_elem(map, &key->kernel_pid, sizeof(key->kernel_pid), &forecast,
                             sizeof(forecast), BPF_EXIST);
    else
        bpf_map__delete_elem(map, &key->kernel_pid, sizeof(key->kernel_pid), 0);
}

/* A program may connect sooner after its start than its own forecast can be made. */
static void forecast_newcomers(struct engine *engine)
{
    struct forecast forecast = {0};

    fill(engine, &(struct owner){0}, NULL, &forecast);
    bpf_map__update_elem(engine->kernel->maps.forecasts, &(__u32){FORECAST_FOR_ALL}, sizeof(__u32),
                         &forecast, sizeof(forecast), BPF_ANY);
}

void forecast_all(struct engine *engine)
{
    SCOPED_MEMORY LIST(struct forecast_row) rows = {0};

    forecast_newcomers(engine);
    /* Without one, a process's first connection is judged a moment later. */
    if (!engine->ledger.policy->guarded.count ||
        stalls_list(engine->kernel, engine->kernel->progs.list_forecasts, &rows))
        return;
    list_each(row, &rows)
        forecast_process(engine, &row->owner, &row->key);
}
