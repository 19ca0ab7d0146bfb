#include "export/guard_status.h"

const char *breaker_state_name(enum breaker_state state)
{
    static const char *const names[] = {
        [BREAKER_CLOSED] = "closed", [BREAKER_OPEN] = "open", [BREAKER_HALF_OPEN] = "half_open"};

    return names[state];
}

static uint64_t guard_refusals(const struct guard *guard, enum event_type type)
{
    uint64_t total = 0;

    for (enum deadline_kind kind = KIND_BREAKER; kind <= KIND_REQUEST_RATE; kind++)
        total += event_of_refusal(kind) == type ? guard->refusals[kind - KIND_BREAKER].total : 0;
    return total;
}

static json_t *view_to_json(const struct guard_view *view)
{
    const struct guard *guard = &view->guard;
    const uint64_t deadline = guard_deadline_ns(guard);

    return must(json_pack(
        "{so so ss ss? sI sI so? sI sI}", "rule", json_text(view->rule->name), "service",
        json_text(view->service), "remote", endpoint_format(&guard->peer).text, "breaker",
        guard->terms.breaker.window_ns ? breaker_state_name(guard_state(guard)) : NULL,
        "connections", (json_int_t)guard->connections, "in_flight", (json_int_t)guard->in_flight,
        "response_us", deadline ? json_integer(deadline / NS_PER_US) : NULL, "short_circuited",
        (json_int_t)guard_refusals(guard, EVENT_SHORT_CIRCUITED), "rejected",
        (json_int_t)guard_refusals(guard, EVENT_REJECTED)));
}

void guards_write_json(const struct engine *engine, struct json_stream *stream)
{
    SCOPED_MEMORY guard_view_list views = {0};

    guards_list(engine, &views);
    json_stream_list(stream, "guards");
    list_each(view, &views)
        json_stream_item(stream, view_to_json(view));
}
