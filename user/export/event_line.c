#include "export/event_line.h"

#include "base/clock.h"
#include "base/list.h"
#include "base/text.h"
#include "export/diagnostic_line.h"
#include "export/guard_status.h"
#include "policy/duration.h"
#include "policy/guard_keys.h"

#include <limits.h>
#include <string.h>

#define FRAMES_SHOWN 64

static const char *const type_names[] = {
    [EVENT_TIMEOUT] = "timeout", [EVENT_SLOW] = "slow",
    [EVENT_RETIRED] = "retired", [EVENT_REJECTED] = "rejected",
    [EVENT_CUT] = "cut",         [EVENT_SHORT_CIRCUITED] = "short_circuited",
    [EVENT_BREAKER] = "breaker"};
static const char *const action_names[] = {[ACTION_ABORTED] = "aborted",
                                           [ACTION_OBSERVED] = "observed",
                                           [ACTION_CANCELLED] = "cancelled",
                                           [ACTION_REFUSED] = "refused",
                                           [ACTION_REDIRECTED] = "redirected"};
static const char *const cause_names[] = {[CAUSE_FAILURE_RATE] = "failure_rate",
                                          [CAUSE_SLOW_RATE] = "slow_rate",
                                          [CAUSE_CONSECUTIVE_FAILURES] = "consecutive_failures",
                                          [CAUSE_TIME] = "open_for",
                                          [CAUSE_PROBE] = "probe",
                                          [CAUSE_OPERATOR] = "operator"};

static const char *kind_name(enum deadline_kind kind)
{
    _Static_assert(KIND_REQUEST_RATE - KIND_BREAKER == GUARD_REQUEST_RATE, "in the same order");

    if (kind >= KIND_BREAKER)
        return guard_key_name(kind - KIND_BREAKER);
    return kind == KIND_REPLAY ? "replay"
                               : setting_key(kind == KIND_CANCEL ? SETTING_CANCEL : (int)kind);
}

json_t *event_time(uint64_t ago_ns)
{
    const uint64_t now = clock_ns(CLOCK_REALTIME), ns = now > ago_ns ? now - ago_ns : 0;
    const time_t seconds = ns / NS_PER_S;
    char date[32];
    struct tm parts;

    strftime(date, sizeof(date), "%FT%T", gmtime_r(&seconds, &parts));
    return json_sprintf("%s.%06lluZ", date, ns % NS_PER_S / NS_PER_US);
}

static json_t *host_name(void)
{
    char name[HOST_NAME_MAX + 1] = "";

    gethostname(name, HOST_NAME_MAX);
    return json_text(name);
}

static json_t *frames_to_json(const name_list *frames)
{
    json_t *array = frames ? must(json_array()) : NULL;

    for (size_t i = 0; frames && i < frames->count && i < FRAMES_SHOWN; i++)
        json_array_append_new(array, json_text(frames->items[i].text));
    return array;
}

json_t *event_to_json(const struct report *report)
{
    const struct event_record *event = report->event;
    const uint64_t now = clock_ns(CLOCK_MONOTONIC);
    const bool has_socket = !event_is_from_guard(event), is_change = event->type == EVENT_BREAKER;
    const struct {
        const char *key;
        bool applies;
        json_t *value;
    } fields[] = {
        {"time", true, event_time(now > event->time_ns ? now - event->time_ns : 0)},
        {"event", true, json_string(type_names[event->type])},
        {"kind", !is_change, json_string(kind_name(event->kind))},
        {"action", !is_change || event->action == ACTION_OBSERVED,
         json_string(action_names[event->action])},
        {"state", is_change, json_string(breaker_state_name(event->state))},
        {"cause", is_change, json_string(cause_names[event->cause])},
        {"count", event->count, json_integer(event->count)},
        {"rule", true, json_text(report->rule->name)},
        {"service", true, json_text(report->service)},
        {"timeout_us", has_socket, json_integer(event->timeout_ns / NS_PER_US)},
        {"elapsed_us", has_socket, json_integer(event->elapsed_ns / NS_PER_US)},
        {"pid", true, json_integer(event->owner.pid)},
        {"exe", true, json_text(event->owner.exe)},
        {"local", has_socket, json_string(endpoint_format(&event->local).text)},
        {"remote", true, json_string(endpoint_format(&event->dialled).text)},
        {"protocol", has_socket, json_string(protocol_name(event->protocol))},
        {"host", true, host_name()},
        {"policy", true, position_to_json(report->rule->position)},
        {"unit", true, json_text(report->unit)},
        {"container", true, json_text(report->container)},
        {"bytes_sent", has_socket, json_integer(event->traffic.bytes_sent)},
        {"bytes_received", has_socket, json_integer(event->traffic.bytes_received)},
        {"retransmits", has_socket, json_integer(event->traffic.retransmits)},
        {"delivered", has_socket, json_boolean(event->traffic.delivered)},
        {"stack", has_socket, frames_to_json(report->frames)},
    };
    json_t *object = must(json_object());

    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (fields[i].applies && fields[i].value)
            json_object_set_new_nocheck(object, fields[i].key, fields[i].value);
        else
            json_decref(fields[i].value);
    }
    return object;
}

json_t *event_lost_to_json(uint64_t count)
{
    return must(json_pack("{so ss sI so}", "time", event_time(0), "event", "lost", "count",
                          (json_int_t)count, "host", host_name()));
}

static char *describe_refusals(const json_t *event)
{
    const char *kind = text_of(event, "kind");
    const bool is_observed = !strcmp(text_of(event, "action"), "observed");
    const json_int_t count = number_of(event, "count");

    if (!strcmp(kind, "fallback"))
        return text_format("%lld connection%s %s to the fallback: the breaker is open", count,
                           plural(count, "s"), is_observed ? "would have gone" : "went");
    return text_format("%lld call%s %srefused: %s %s", count, plural(count, "s"),
                       is_observed ? "would have been " : "",
                       strcmp(kind, "breaker") ? "over" : "the breaker is",
                       strcmp(kind, "breaker") ? kind : "open");
}

static char *describe_outcome(const json_t *event)
{
    const char *type = text_of(event, "event"), *kind = text_of(event, "kind");
    const bool aborted = !strcmp(text_of(event, "action"), "aborted");
    const struct duration_text limit = duration_format(number_of(event, "timeout_us") * NS_PER_US);
    const struct duration_text took = duration_format(number_of(event, "elapsed_us") * NS_PER_US);

    if (!strcmp(type, "breaker"))
        return text_format("breaker %s %s (%s)",
                           json_object_get(event, "action") ? "would be" : "is",
                           text_of(event, "state"), text_of(event, "cause"));
    if (number_of(event, "count"))
        return describe_refusals(event);
    if (!strcmp(type, "cut"))
        return text_format("%s, %s%s for %s", aborted ? "cut" : "would cut",
                           strcmp(kind, "idle") ? "waiting on " : "", kind, took.text);
    if (!strcmp(type, "rejected"))
        return text_format("refused what may be a resend of an aborted request");
    if (!strcmp(kind, "cancel") && aborted)
        return text_format("aborted, since a cancel was still unsettled");
    if (!strcmp(kind, "cancel"))
        return text_format("statement %s after %s (limit %s)",
                           strcmp(text_of(event, "action"), "observed") ? "cancelled"
                                                                        : "would be cancelled",
                           took.text, limit.text);
    if (!strcmp(type, "slow"))
        return text_format("slow %s took %s (limit %s)", kind, took.text, limit.text);
    if (!strcmp(type, "retired"))
        return text_format("%s for %s after %s (limit %s)",
                           aborted ? "retired" : "would be retired", kind, took.text, limit.text);
    return text_format("%s timeout after %s (limit %s), %s", kind, took.text, limit.text,
                       aborted ? "aborted" : "observed");
}

static char *describe(const json_t *event)
{
    SCOPED_MEMORY char *line = NULL;

    if (!strcmp(text_of(event, "event"), "lost")) {
        line = text_format("%s lost %lld event%s: a reader was too slow, or the disk full",
                           text_of(event, "time"), number_of(event, "count"),
                           plural(number_of(event, "count"), "s"));
    } else {
        SCOPED_MEMORY char *outcome = describe_outcome(event);

        line = text_format("%s %s[%lld] -> %s: %s", text_of(event, "time"), text_of(event, "exe"),
                           number_of(event, "pid"), text_of(event, "remote"), outcome);
        if (json_object_get(event, "policy"))
            text_append(&line, ", rule %s", text_of(event, "rule"));
    }

    SCOPED_MEMORY char *printable = text_printable(line);
    char *text = text_format("%s\n", printable);
    const json_t *frame;
    size_t index;

    json_array_foreach(json_object_get(event, "stack"), index, frame)
    {
        SCOPED_MEMORY char *name = text_printable(json_string_value(frame) ?: "");

        text_append(&text, "    at %s\n", name);
    }
    return text;
}

char *event_format(const json_t *event, bool as_json)
{
    return as_json ? json_line(event) : describe(event);
}

const char *outgoing_line(struct outgoing_event *event, bool as_json)
{
    if (!event->lines[as_json])
        event->lines[as_json] = event_format(event->fields, as_json);
    return event->lines[as_json];
}

void outgoing_free(struct outgoing_event *event)
{
    json_decref(event->fields);
    for (size_t i = 0; i < COUNT_OF(event->lines); i++)
        free(event->lines[i]);
}

void event_print(const json_t *event, bool as_json)
{
    SCOPED_MEMORY char *line = event_format(event, as_json);

    fputs(line, stdout);
}
