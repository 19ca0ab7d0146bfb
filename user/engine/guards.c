#include "base/failure.h"
#include "base/text.h"
#include "base/timer.h"
#include "engine/state.h"

#include <string.h>

#define TENDING_NS (GUARD_LEASE_NS / 5)
#define MAX_SERVICES 4096

static void tend(const struct engine *engine, __u32 is_last)
{
    kernel_call(engine->kernel->progs.tend_guards, &is_last, sizeof(is_last));
}

static void on_tick(evutil_socket_t fd, short what, void *engine)
{
    tend(engine, false);
}

static struct guard_terms terms_of(const struct engine *engine, size_t index)
{
    const struct rule *rule = &engine->ledger.policy->rules.items[index];
    struct guard_terms terms = rule->guards;
    uint64_t longest_call = 0;

    for (int kind = 0; kind < DEADLINE_TRANSACTION; kind++)
        longest_call =
            rule->setting_ns[kind] > longest_call ? rule->setting_ns[kind] : longest_call;
    terms.rule = (struct rule_reference){.generation = engine->kernel->data_settings->generation,
                                         .index = index};
    terms.response_ns = rule->setting_ns[DEADLINE_RESPONSE];
    terms.slow_ns = rule->setting_ns[SETTING_SLOW];
    terms.probe_ns = terms.breaker.open_for_ns + longest_call;
    terms.peer_answers = rule->to.count > 0;
    list_each(to, &rule->to)
        terms.peer_answers &= to->first_port != 0;
    terms.mode = engine->is_paused ? MODE_OBSERVE : rule->mode;
    terms.override =
        terms.breaker.window_ns ? engine->ledger.tallies[index].override : OVERRIDE_AUTO;
    return terms;
}

static void remove_stale_terms(const struct engine *engine)
{
    const struct bpf_map *map = engine->kernel->maps.guard_terms;
    struct guard_terms terms;
    __u64 key, next;

    for (int end = bpf_map__get_next_key(map, NULL, &next, sizeof(next)); !end;) {
        key = next;
        end = bpf_map__get_next_key(map, &key, &next, sizeof(next));
        if (!bpf_map__lookup_elem(map, &key, sizeof(key), &terms, sizeof(terms), 0) &&
            terms.rule.generation != engine->kernel->data_settings->generation)
            bpf_map__delete_elem(map, &key, sizeof(key), 0);
    }
}

void guards_install(struct engine *engine)
{
    const struct policy *policy = engine->ledger.policy;

    if (!policy->guarded.count && !engine->guards.timer)
        return;
    list_each(index, &policy->guarded) {
        const __u64 key = rule_guard_hash(&policy->rules.items[*index]);
        const struct guard_terms terms = terms_of(engine, *index);

        if (bpf_map__update_elem(engine->kernel->maps.guard_terms, &key, sizeof(key), &terms,
                                 sizeof(terms), BPF_ANY))
            kernel_count(engine->kernel, COUNTER_UNGUARDED);
    }
    remove_stale_terms(engine);
    tend(engine, false);
    engine->kernel->data_settings->has_guards = policy->guarded.count;
    if (!engine->guards.timer) {
        engine->guards.timer = must(event_new(engine->loop, -1, EV_PERSIST, on_tick, engine));
        timer_set(engine->guards.timer, TENDING_NS);
    }
}

void guards_stop(struct engine *engine)
{
    if (!engine->guards.timer)
        return;
    event_free(TAKE(engine->guards.timer));
    tend(engine, true);
}

void guards_free(struct guards *guards)
{
    list_each(service, &guards->services)
        free(service->name);
    free(guards->services.items);
}

const char *guards_service_name(const struct guards *guards, __u32 hash)
{
    list_each(service, &guards->services) {
        if (service->hash == hash)
            return service->name;
    }
    return NULL;
}

__u32 guards_name_service(struct guards *guards, const char *name)
{
    const __u32 hash = hash_bytes(0, name, strlen(name)) >> 32;

    if (guards->services.count < MAX_SERVICES && !guards_service_name(guards, hash))
        list_append(&guards->services, (struct known_service){hash, must(strdup(name))});
    return hash;
}

int guards_override(struct engine *engine, const char *rule, enum breaker_override override)
{
    struct tally *tally = ledger_tally(&engine->ledger, rule);

    if (!tally)
        return fail(-ENOENT, "no rule is named '%.200s'; 'curfew status' lists them", rule);

    const struct rule *found = &engine->ledger.policy->rules.items[tally - engine->ledger.tallies];

    if (!rule_has_guards(found) || !found->guards.breaker.window_ns)
        return fail(-ENOENT, "rule '%s' has no breaker; add 'breaker: on' to it and reload", rule);
    tally->override = override;
    guards_install(engine);
    return 0;
}

static uint64_t count_refusals(const struct guard *guard, enum event_type type)
{
    uint64_t total = 0;

    for (enum deadline_kind kind = KIND_BREAKER; kind <= KIND_REQUEST_RATE; kind++)
        total += event_of_refusal(kind) == type ? guard->refusals[kind - KIND_BREAKER].total : 0;
    return total;
}

static int by_rule_service_peer(const void *left, const void *right)
{
    const struct guard_view *a = left, *b = right;

    return COMPARE(a->rule, b->rule) ?: strcmp(a->service, b->service)
           ?: memcmp(a->peer.address, b->peer.address, sizeof(a->peer.address))
           ?: COMPARE(a->peer.port, b->peer.port);
}

struct listing {
    const struct engine *engine;
    guard_view_list *views;
};

static void add_view(void *context, __u64 key, const void *value)
{
    const struct listing *listing = context;
    const struct guard *guard = value;
    const struct rule *rule = ledger_rule(&listing->engine->ledger, &guard->terms.rule);
    const char *service = guards_service_name(&listing->engine->guards, guard->reference.service);

    if (!rule || !guard->reference.rule || guard->connections < 0)
        return;

    const struct guard_view view = {
        .rule = rule,
        .service = service ?: OVERFLOW_NAME,
        .peer = guard->peer,
        .has_breaker = guard->terms.breaker.window_ns,
        .state = guard->breaker.word & BREAKER_STATE_MASK,
        .connections = guard->connections,
        .in_flight = guard->in_flight,
        .deadline_ns =
            guard->terms.least_response_ns ? adaptive_deadline(&guard->adaptive, &guard->terms) : 0,
        .short_circuited = count_refusals(guard, EVENT_SHORT_CIRCUITED),
        .rejected = count_refusals(guard, EVENT_REJECTED),
    };

    list_append(listing->views, view);
}

void guards_list(const struct engine *engine, guard_view_list *views)
{
    if (engine->guards.timer)
        kernel_visit_map(engine->kernel->maps.guards, MAP_KEEP, add_view,
                         &(struct listing){engine, views});
    list_sort(views, by_rule_service_peer);
}
