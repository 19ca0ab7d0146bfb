#include "export/status.h"

#include "base/text.h"
#include "engine/census.h"
#include "export/diagnostic_line.h"
#include "export/guard_status.h"
#include "export/shortfalls.h"
#include "policy/duration.h"
#include "policy/guard_keys.h"
#include "stack/runtime.h"

#include <inttypes.h>

static void warn(json_t *warnings, char *sentence)
{
    json_array_append_new(warnings, json_text(sentence));
    free(sentence);
}

static void warn_of_blindness(json_t *warnings, const struct rule *rule,
                              const struct rule_census *census, enum traffic_key key)
{
    const char *name = rule_traffic_key(rule, key);

    for (enum protocol protocol = 0; name && protocol < PROTOCOLS; protocol++) {
        const size_t count = census->blind[key][protocol];
        const char *reason = !traffic_key_suits(key, protocol) ? ""
                             : protocol == PROTOCOL_POSTGRES   ? " whose login was not seen"
                             : key == TRAFFIC_CANCEL && !rule->credentials ? " without credentials"
                                                                           : " with compression";

        if (count)
            warn(warnings, text_format("%s cannot act on %zu %s connection%s%s", name, count,
                                       protocol_name(protocol), plural(count, "s"), reason));
    }
}

static json_t *warnings_about(const struct rule *rule, const struct rule_census *census)
{
    json_t *warnings = must(json_array());

    list_each(to, &rule->to) {
        if (to->lookup == LOOKUP_AWAITED)
            warn(warnings, text_format("%s is still being looked up", to->host_name));
        if (to->lookup == LOOKUP_FAILED)
            warn(warnings,
                 text_format("%s does not resolve%s", to->host_name,
                             to->networks.count ? " now; its last answer is in use" : ""));
    }
    if (!census->tally->has_matched && !census->process_count && rule->patterns.count)
        warn(warnings, text_format("matches nothing: no running process fits it"));
    else if (!census->tally->has_matched && (rule->to.count || rule_selects_stack(rule)))
        warn(warnings, text_format("matches nothing so far: no connection has fitted it"));
    if (rule->mode != MODE_IGNORE && rule_guesses_requests(rule))
        warn(warnings, rule_describe_guessing(rule));
    if (census->tally->override)
        warn(warnings, text_format("its breakers are held by 'curfew breaker %s'",
                                   override_name(census->tally->override)));
    for (enum traffic_key key = 0; key < TRAFFIC_KEYS; key++)
        warn_of_blindness(warnings, rule, census, key);
    for (enum stack_outcome outcome = 0; outcome < STACK_OUTCOMES; outcome++) {
        const uint64_t count = census->tally->unread[outcome];

        if (count)
            warn(warnings, text_format("lacks the stack of %" PRIu64 " connection%s: %s", count,
                                       plural(count, "s"), outcome_explanation(outcome)));
    }
    return warnings;
}

static json_t *unread_to_json(const struct rule *rule, const struct tally *tally)
{
    json_t *counts = rule_needs_stack(rule) ? must(json_object()) : NULL;

    for (enum stack_outcome outcome = 0; counts && outcome < STACK_OUTCOMES; outcome++) {
        if (tally->unread[outcome])
            json_object_set_new(counts, outcome_name(outcome),
                                json_integer(tally->unread[outcome]));
    }
    return counts;
}

static json_t *rule_to_json(const struct rule *rule, const struct rule_census *census)
{
    json_t *deadlines = must(json_object()), *processes = must(json_array());
    const uint64_t *events = census->tally->events;

    for (int setting = 0; setting < SETTINGS && rule->mode != MODE_IGNORE; setting++) {
        if (rule->setting_ns[setting])
            json_object_set_new(deadlines, setting_key(setting),
                                json_string(duration_format(rule->setting_ns[setting]).text));
    }
    for (enum guard_key key = 0; key < GUARD_KEYS && rule->mode != MODE_IGNORE; key++) {
        SCOPED_MEMORY char *value = guard_key_format(key, &rule->guards);

        json_object_set_new(deadlines, guard_key_name(key), json_text(value));
    }
    list_each(process, &census->processes)
        json_array_append_new(
            processes, json_pack("{si so}", "pid", process->pid, "exe", json_text(process->exe)));
    return must(json_pack(
        "{so ss so? so sI so sI sI sI sI sI sI so* so}", "name", json_text(rule->name), "mode",
        mode_name(rule->mode), "policy", position_to_json(rule->position), "deadlines", deadlines,
        "process_count", (json_int_t)census->process_count, "processes", processes, "sockets",
        (json_int_t)census->sockets, "timeouts", (json_int_t)events[EVENT_TIMEOUT], "slow",
        (json_int_t)events[EVENT_SLOW], "retired", (json_int_t)events[EVENT_RETIRED], "rejected",
        (json_int_t)events[EVENT_REJECTED], "short_circuited",
        (json_int_t)events[EVENT_SHORT_CIRCUITED], "unread_stacks",
        unread_to_json(rule, census->tally), "warnings", warnings_about(rule, census)));
}

static int by_rule_then_place(const void *left, const void *right)
{
    const struct diagnostic *a = *(struct diagnostic *const *)left;
    const struct diagnostic *b = *(struct diagnostic *const *)right;

    return COMPARE(a->rule, b->rule) ?: COMPARE(a, b);
}

static void write_rules(const struct policy *policy, const census_list *census,
                        struct json_stream *stream)
{
    SCOPED_MEMORY LIST(const struct diagnostic *) doubts = {0};
    size_t next = 0;

    list_each(entry, &policy->diagnostics.all)
        list_append(&doubts, entry);
    list_sort(&doubts, by_rule_then_place);
    json_stream_list(stream, "rules");
    for (size_t i = 0; i < policy->rules.count; i++) {
        json_t *rule = rule_to_json(&policy->rules.items[i], &census->items[i]);

        for (; next < doubts.count && doubts.items[next]->rule == i; next++)
            json_array_append_new(json_object_get(rule, "warnings"),
                                  json_text(doubts.items[next]->message));
        json_stream_item(stream, rule);
    }
}

int status_write(struct engine *engine, const struct daemon_state *daemon,
                 struct json_stream *stream)
{
    SCOPED(census_free) census_list census = {0};
    const int error = census_take(engine, &census);
    json_int_t sockets = 0;

    if (error)
        return error;
    list_each(entry, &census)
        sockets += entry->sockets;

    json_t *head = must(json_pack(
        "{si so? so sb so? so? sI}", "pid", getpid(), "policy", json_text(daemon->policy_path),
        "scope", json_text(daemon->cgroup ?: "/"), "paused", engine_is_paused(engine),
        "reload_error", json_text(daemon->reload_error), "events_file",
        json_text(daemon->events_file), "sockets", sockets));

    for (int counter = 0; counter < COUNTERS; counter++)
        json_object_set_new(head, shortfalls[counter].name,
                            json_integer(shortfall_count(engine, counter, daemon->events_lost)));
    json_stream_members(stream, head);
    guards_write_json(engine, stream);
    write_rules(engine_policy(engine), &census, stream);
    return 0;
}
