#include "export/top_sample.h"

#include "base/clock.h"
#include "base/text.h"
#include "export/guard_status.h"

#include <string.h>

static json_t *bins_to_json(const struct histogram *histogram)
{
    json_t *pairs = must(json_array());

    for (unsigned bin = 0; bin < LATENCY_BINS; bin++) {
        if (!histogram->bins[bin])
            continue;
        json_array_append_new(pairs, json_integer(bin));
        json_array_append_new(pairs, json_integer(histogram->bins[bin]));
    }
    return pairs;
}

json_t *top_sample_entry(const struct dependency *dependency)
{
    const uint64_t *seen = dependency->seen;
    const struct {
        const char *key;
        uint64_t value;
    } numbers[] = {
        {"calls", histogram_count(&dependency->answered) + seen[SEEN_CUT] + seen[SEEN_GAVE_UP] +
                      seen[SEEN_DROPPED]},
        {"born_ns", dependency->born_ns},
        {"connections", dependency->connections},
        {"waiting", dependency->waiting},
        {"oldest_wait_us", dependency->oldest_wait_ns / NS_PER_US},
        {"hanging", dependency->hanging},
        {"timeouts", seen[SEEN_CUT]},
        {"gave_up", seen[SEEN_GAVE_UP]},
        {"deadline_us", dependency->deadline_ns / NS_PER_US},
    };
    json_t *object = must(json_pack(
        "{so so ss so sn sn sn}", "service", json_text(dependency->service), "remote",
        json_text(dependency->remote), "protocol", protocol_name(dependency->protocol), "bins",
        bins_to_json(&dependency->answered), "breaker", "short_circuited", "rejected"));

    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        json_object_set_new(object, numbers[i].key, json_integer(numbers[i].value));
    return object;
}

static char *key_of(const json_t *entry)
{
    return text_format("%s %s", text_of(entry, "remote"), text_of(entry, "service"));
}

/* Several rules can each have a guard for one service and peer. */
static void add_guard(json_t *entry, const json_t *guard)
{
    static const char *const counts[] = {"short_circuited", "rejected"};
    const char *so_far = text_of(entry, "breaker"), *state = text_of(guard, "breaker");
    const json_int_t adaptive_us = number_of(guard, "response_us");

    for (size_t i = 0; i < COUNT_OF(counts); i++)
        json_object_set_new(
            entry, counts[i],
            json_integer(number_of(entry, counts[i]) + number_of(guard, counts[i])));
    /* The worse state is the later in the alphabet: closed, half_open, open. */
    if (strcmp(state, so_far) > 0)
        json_object_set_new(entry, "breaker", json_string(state));
    if (adaptive_us && adaptive_us < number_of(entry, "deadline_us"))
        json_object_set_new(entry, "deadline_us", json_integer(adaptive_us));
}

void top_sample_join(json_t *sample)
{
    const json_t *entries = json_object_get(sample, "dependencies");
    const json_t *guards = json_object_get(sample, "guards");
    json_t *all = must(json_object());

    for (size_t i = 0; i < json_array_size(entries); i++) {
        SCOPED_MEMORY char *key = key_of(json_array_get(entries, i));

        json_object_set(all, key, json_array_get(entries, i));
    }
    for (size_t i = 0; i < json_array_size(guards); i++) {
        const json_t *guard = json_array_get(guards, i);
        SCOPED_MEMORY char *key = key_of(guard);
        /* A breaker that lets no call through leaves nothing to measure. */
        const struct dependency unmeasured = {.service = (char *)text_of(guard, "service"),
                                              .remote = (char *)text_of(guard, "remote")};

        if (!json_object_get(all, key))
            json_object_set_new(all, key, top_sample_entry(&unmeasured));
        add_guard(json_object_get(all, key), guard);
    }
    json_object_del(sample, "guards");
    json_object_set_new(sample, "dependencies", all);
}

void top_sample_write(struct engine *engine, struct json_stream *stream)
{
    const dependency_list *dependencies = engine_dependencies(engine);

    json_stream_members(stream, json_pack("{si sI sb}", "pid", getpid(), "clock_ns",
                                          (json_int_t)clock_ns(CLOCK_MONOTONIC), "paused",
                                          engine_is_paused(engine)));
    json_stream_list(stream, "dependencies");
    list_each(dependency, dependencies)
        json_stream_item(stream, top_sample_entry(dependency));
    guards_write_json(engine, stream);
}
