#include "export/otlp_logs.h"

#include "base/clock.h"
#include "base/list.h"
#include "base/text.h"
#include "export/event_line.h"

#include <stdio_ext.h>
#include <string.h>

#define SEVERITY_INFO 9
#define SEVERITY_WARN 13

enum placement {
    AS_VALUE,
    AS_ADDRESS_AND_PORT,
    ELSEWHERE, /* in the resource, or in the record itself */
};

/* Any other field keeps its name, after "curfew.". */
static const struct convention {
    const char *field, *name;
    enum placement placement;
} conventions[] = {
    {"pid", "process.pid", AS_VALUE},
    {"exe", "process.executable.name", AS_VALUE},
    {"container", "container.id", AS_VALUE},
    {"local", "network.local", AS_ADDRESS_AND_PORT},
    {"remote", "network.peer", AS_ADDRESS_AND_PORT},
    {"time", NULL, ELSEWHERE},
    {"service", NULL, ELSEWHERE},
    {"host", NULL, ELSEWHERE},
};

/* Written as text: a tree for one record would have some 130 nodes, and cost most of its time. */
struct attributes {
    FILE *file;
    bool has_any;
};

static void write_scalar(FILE *file, const json_t *value)
{
    json_dumpf(value, file, JSON_ON_ONE_LINE | JSON_ENCODE_ANY);
}

/* An AnyValue. Events hold no objects. */
static void write_value(FILE *file, const json_t *value)
{
    if (json_is_array(value)) {
        fputs("{\"arrayValue\":{\"values\":[", file);
        for (size_t i = 0; i < json_array_size(value); i++) {
            fputs(i ? "," : "", file);
            write_value(file, json_array_get(value, i));
        }
        fputs("]}", file);
    } else if (json_is_integer(value)) {
        /* As text, since a reader's numbers may not hold 64 bits. */
        fprintf(file, "{\"intValue\":\"%lld\"", json_integer_value(value));
    } else {
        fputs(json_is_string(value) ? "{\"stringValue\":"
              : json_is_real(value) ? "{\"doubleValue\":"
                                    : "{\"boolValue\":",
              file);
        write_scalar(file, value);
    }
    fputc('}', file);
}

/* The names are curfew's own, and need no escapes. */
static void add_attribute(struct attributes *attributes, const char *prefix, const char *name,
                          const json_t *value)
{
    if (!value || json_is_null(value))
        return;
    fprintf(attributes->file, "%s{\"key\":\"%s%s\",\"value\":", attributes->has_any ? "," : "",
            prefix, name);
    write_value(attributes->file, value);
    fputc('}', attributes->file);
    attributes->has_any = true;
}

static void add_endpoint(struct attributes *attributes, const char *prefix, const char *endpoint)
{
    const char *colon = strrchr(endpoint, ':');
    const size_t brackets = *endpoint == '[';
    long number;
    const bool has_port = colon && text_to_number(colon + 1, 0, UINT16_MAX, &number);
    json_auto_t *address = has_port
                               ? json_stringn(endpoint + brackets, colon - endpoint - 2 * brackets)
                               : json_string(endpoint);
    json_auto_t *port = has_port ? json_integer(number) : NULL;

    add_attribute(attributes, prefix, ".address", address);
    add_attribute(attributes, prefix, ".port", port);
}

static void add_field(struct attributes *attributes, const char *field, const json_t *value)
{
    for (const struct convention *known = conventions; known < conventions + COUNT_OF(conventions);
         known++) {
        if (strcmp(field, known->field) != 0)
            continue;
        if (known->placement == AS_VALUE)
            add_attribute(attributes, "", known->name, value);
        else if (known->placement == AS_ADDRESS_AND_PORT && json_is_string(value))
            add_endpoint(attributes, known->name, json_string_value(value));
        return;
    }
    add_attribute(attributes, "curfew.", field, value);
}

static bool is_of_type(const json_t *event, const char *type)
{
    return !strcmp(text_of(event, "event"), type);
}

/* One that was only observed, or went to a fallback, has not failed. */
static bool has_failed_a_call(const json_t *event)
{
    const char *action = text_of(event, "action");

    return strcmp(action, "observed") != 0 && strcmp(action, "redirected") != 0 &&
           (is_of_type(event, "timeout") || is_of_type(event, "rejected") ||
            is_of_type(event, "short_circuited"));
}

static bool is_routine(const json_t *event)
{
    return is_of_type(event, "slow") || is_of_type(event, "retired") ||
           !strcmp(text_of(event, "state"), "closed");
}

/* 0 is OTLP's "unknown". */
static unsigned long long unix_ns(const char *time)
{
    struct tm parts = {0};
    const char *micros = strptime(time, "%Y-%m-%dT%H:%M:%S.", &parts);

    return micros ? timegm(&parts) * NS_PER_S + strtoull(micros, NULL, 10) * NS_PER_US : 0;
}

/* The line for people, less the time at its start and its newline. */
static json_t *body_of(const json_t *event)
{
    SCOPED_MEMORY char *line = event_format(event, false);
    const char *words = text_after(line, text_of(event, "time")) ?: line;

    words += *words == ' ';
    return json_stringn(words, strcspn(words, "\n"));
}

static void write_record(FILE *file, json_t *event)
{
    const unsigned long long time = unix_ns(text_of(event, "time"));
    json_auto_t *body = must(body_of(event));
    struct attributes attributes = {.file = file};
    const char *field;
    json_t *value;

    fprintf(file,
            "{\"timeUnixNano\":\"%llu\",\"observedTimeUnixNano\":\"%llu\",\"severityNumber\":%d,"
            "\"severityText\":\"%s\",\"eventName\":\"curfew.%s\",\"body\":",
            time, time, is_routine(event) ? SEVERITY_INFO : SEVERITY_WARN,
            is_routine(event) ? "INFO" : "WARN", text_of(event, "event"));
    write_value(file, body);
    fputs(",\"attributes\":[", file);
    json_object_foreach(event, field, value)
        add_field(&attributes, field, value);
    if (has_failed_a_call(event))
        add_attribute(&attributes, "", "error.type", json_object_get(event, "event"));
    fputs("]}", file);
}

static void write_resource(FILE *file, const char *service, const json_t *events)
{
    json_auto_t *name = json_string(service);
    struct attributes attributes = {.file = file};

    fputs("{\"resource\":{\"attributes\":[", file);
    add_attribute(&attributes, "", "service.name", name);
    add_attribute(&attributes, "", "host.name", json_object_get(json_array_get(events, 0), "host"));
    fputs("]},\"scopeLogs\":[{\"scope\":{\"name\":\"curfew\",\"version\":\"" CURFEW_VERSION
          "\"},\"logRecords\":[",
          file);
    for (size_t i = 0; i < json_array_size(events); i++) {
        fputs(i ? "," : "", file);
        write_record(file, json_array_get(events, i));
    }
    fputs("]}]}", file);
}

static json_t *group_by_service(const json_t *events)
{
    json_t *groups = must(json_object());

    for (size_t i = 0; i < json_array_size(events); i++) {
        json_t *event = json_array_get(events, i);
        const char *service = *text_of(event, "service") ? text_of(event, "service") : "curfew";

        if (!json_object_get(groups, service))
            json_object_set_new(groups, service, must(json_array()));
        json_array_append(json_object_get(groups, service), event);
    }
    return groups;
}

char *otlp_logs_request(const json_t *events)
{
    json_auto_t *groups = group_by_service(events);
    const char *service, *separator = "";
    json_t *group;
    char *text;
    size_t size;
    FILE *file = must(open_memstream(&text, &size));

    __fsetlocking(file, FSETLOCKING_BYCALLER);
    fputs("{\"resourceLogs\":[", file);
    json_object_foreach(groups, service, group) {
        fputs(separator, file);
        write_resource(file, service, group);
        separator = ",";
    }
    fputs("]}", file);
    return must(fclose(file) ? NULL : text);
}
