#include "export/guard_status.h"

const char *breaker_state_name(enum breaker_state state)
{
    static const char *const names[] = {
        [BREAKER_CLOSED] = "closed", [BREAKER_OPEN] = "open", [BREAKER_HALF_OPEN] = "half_open"};

    return names[state];
}

static json_t *view_to_json(const struct guard_view *view)
{
    return must(json_pack(
        "{so so ss ss? sI sI so? sI sI}", "rule", json_text(view->rule->name), "service",
        json_text(view->service), "remote", endpoint_format(&view->peer).text, "breaker",
        view->has_breaker ? breaker_state_name(view->state) : NULL, "connections",
        (json_int_t)view->connections, "in_flight", (json_int_t)view->in_flight, "response_us",
        view->deadline_ns ? json_integer(view->deadline_ns / NS_PER_US) : NULL, "short_circuited",
        (json_int_t)view->short_circuited, "rejected", (json_int_t)view->rejected));
}

void guards_write_json(const struct engine *engine, struct json_stream *stream)
{
    SCOPED_MEMORY guard_view_list views = {0};

    guards_list(engine, &views);
    json_stream_list(stream, "guards");
    list_each(view, &views)
        json_stream_item(stream, view_to_json(view));
}
