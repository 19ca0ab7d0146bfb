#include "policy/guard_keys.h"

#include "base/failure.h"
#include "base/text.h"
#include "policy/duration.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <string.h>

#define LARGEST_COUNT 100000000

static const struct breaker_terms usual_breaker = {.window_ns = 10 * NS_PER_S,
                                                   .open_for_ns = 5 * NS_PER_S,
                                                   .min_calls = 20,
                                                   .failure_rate = WHOLE_RATE / 2};

const char *guard_key_name(enum guard_key key)
{
    static const char *const names[GUARD_KEYS] = {
        "breaker", "fallback", "max_connections", "max_in_flight", "connect_rate", "request_rate"};

    return names[key];
}

static int parse_count(const char *text, __u32 *count)
{
    long number = 0;

    if (!is_off(text) && !text_to_number(text, 1, LARGEST_COUNT, &number))
        return fail(-EINVAL, "'%.80s' is not a whole number from 1 to 100000000", text);
    *count = number;
    return 0;
}

static int parse_share(const char *text, __u16 *rate)
{
    const size_t digits = strspn(text, "0123456789.");
    char *end;
    const double percent = strtod(text, &end);
    const bool is_number = digits && end == text + digits;

    if (is_number && !*end && percent > 0 && percent <= 100)
        return fail(-EINVAL, "'%.80s' needs a percent sign; did you mean %g%%?", text,
                    percent < 1 ? percent * 100 : percent);
    if (!is_off(text) &&
        (!is_number || strcmp(end + strspn(end, " "), "%") != 0 || percent < 0.01 || percent > 100))
        return fail(-EINVAL, "'%.80s' is not a share from 0.01%% to 100%%, such as 50%%", text);
    *rate = is_off(text) ? 0 : lround(percent * WHOLE_RATE / 100);
    return 0;
}

static int parse_rate(const char *text, struct rate *rate)
{
    const size_t digits = strspn(text, "0123456789");
    const char *slash = text + digits + strspn(text + digits, " ");
    const char *unit = *slash == '/' ? slash + 1 + strspn(slash + 1, " ") : "";
    SCOPED_MEMORY char *period = text_format(isdigit((unsigned char)*unit) ? "%s" : "1%s", unit);
    const unsigned long long count = strtoull(text, NULL, 10);
    uint64_t period_ns = 0;

    if (digits && !*slash && count && count <= LARGEST_COUNT)
        return fail(-EINVAL, "'%.80s' needs a period; did you mean %.80s/s?", text, text);
    if (!is_off(text) && (!digits || !count || count > LARGEST_COUNT || !*unit ||
                          duration_parse(period, &period_ns) || period_ns / count < 10))
        return fail(-EINVAL, "'%.80s' is not a rate such as 100/s, 30/m or 5/10s", text);
    *rate = (struct rate){period_ns, is_off(text) ? 0 : count};
    return 0;
}

static int parse_fallback(const char *text, struct endpoint *fallback)
{
    SCOPED(destinations_free) destination_list parsed = {0};
    struct destination to;

    if (is_off(text)) {
        *fallback = (struct endpoint){0};
        return 0;
    }
    if (destination_parse(text, &to))
        return -EINVAL;
    list_append(&parsed, to);
    if (to.host_name || to.networks.items[0].prefix != ADDRESS_BITS || !to.first_port ||
        to.first_port != to.last_port)
        return fail(-EINVAL, "'%.80s' is not one IP address and port, such as 10.0.0.8:6379", text);
    *fallback = (struct endpoint){.port = to.first_port};
    memcpy(fallback->address, &to.networks.items[0].address, sizeof(fallback->address));
    return 0;
}

int guard_key_parse(enum guard_key key, const char *text, struct guard_terms *terms)
{
    __u32 is_on = false;

    switch (key) {
    case GUARD_BREAKER:
        if (switch_parse(text, &is_on))
            return -EINVAL;
        terms->breaker = is_on ? usual_breaker : (struct breaker_terms){0};
        return 0;
    case GUARD_FALLBACK:
        return parse_fallback(text, &terms->fallback);
    case GUARD_MAX_CONNECTIONS:
        return parse_count(text, &terms->max_connections);
    case GUARD_MAX_IN_FLIGHT:
        return parse_count(text, &terms->max_in_flight);
    default:
        return parse_rate(text,
                          key == GUARD_CONNECT_RATE ? &terms->connect_rate : &terms->request_rate);
    }
}

char *guard_key_format(enum guard_key key, const struct guard_terms *terms)
{
    const struct rate *rate =
        key == GUARD_CONNECT_RATE ? &terms->connect_rate : &terms->request_rate;
    const __u32 most = key == GUARD_MAX_CONNECTIONS ? terms->max_connections : terms->max_in_flight;
    const struct duration_text period = duration_format(rate->period_ns);
    const bool is_one_unit = period.text[0] == '1' && isalpha((unsigned char)period.text[1]);

    if (key == GUARD_BREAKER)
        return terms->breaker.window_ns ? text_format("on") : NULL;
    if (key == GUARD_FALLBACK)
        return terms->fallback.port ? text_format("%s", endpoint_format(&terms->fallback).text)
                                    : NULL;
    if (key <= GUARD_MAX_IN_FLIGHT)
        return most ? text_format("%u", most) : NULL;
    return rate->count ? text_format("%llu/%s", rate->count, period.text + is_one_unit) : NULL;
}

bool guard_key_agrees(enum guard_key key, const struct guard_terms *a, const struct guard_terms *b)
{
    SCOPED_MEMORY char *first = guard_key_format(key, a);
    SCOPED_MEMORY char *second = guard_key_format(key, b);

    return key == GUARD_BREAKER ? !memcmp(&a->breaker, &b->breaker, sizeof(a->breaker))
                                : !strcmp(first ?: "", second ?: "");
}

enum breaker_key {
    FAILURE_RATE,
    SLOW_RATE,
    MIN_CALLS,
    CONSECUTIVE_FAILURES,
    WINDOW,
    OPEN_FOR,
    HTTP_5XX,
    FALLBACK,
    BREAKER_KEYS
};

static int parse_breaker_key(enum breaker_key key, const char *text, struct guard_terms *terms)
{
    struct breaker_terms *breaker = &terms->breaker;

    switch (key) {
    case FAILURE_RATE:
    case SLOW_RATE:
        return parse_share(text, key == SLOW_RATE ? &breaker->slow_rate : &breaker->failure_rate);
    case MIN_CALLS:
    case CONSECUTIVE_FAILURES:
        return parse_count(text,
                           key == MIN_CALLS ? &breaker->min_calls : &breaker->consecutive_failures);
    case WINDOW:
    case OPEN_FOR:
        return duration_parse(
            text, (uint64_t *)(key == WINDOW ? &breaker->window_ns : &breaker->open_for_ns));
    case HTTP_5XX:
        return switch_parse(text, &breaker->counts_server_errors);
    default:
        return parse_fallback(text, &terms->fallback);
    }
}

static void read_breaker(const struct node *map, struct diagnostics *diagnostics,
                         struct guard_terms *terms)
{
    static const struct map_shape shape = {"'breaker'",
                                           {"failure_rate", "slow_rate", "min_calls",
                                            "consecutive_failures", "window", "open_for",
                                            "http_5xx", "fallback"},
                                           BREAKER_KEYS,
                                           NULL,
                                           false};
    struct field fields[MAX_FIELDS];

    terms->breaker = usual_breaker;
    fields_read(map, &shape, diagnostics, fields);
    for (enum breaker_key key = 0; key < BREAKER_KEYS; key++) {
        const char *text = field_text(fields[key], diagnostics);

        if (text && parse_breaker_key(key, text, terms))
            field_reject(fields[key], diagnostics);
    }
}

void guard_keys_read(const struct field *fields, struct diagnostics *diagnostics, struct rule *rule)
{
    for (enum guard_key key = 0; key < GUARD_KEYS; key++) {
        const struct field field = fields[key];

        if (key == GUARD_BREAKER && field.key && field.value->kind == NODE_MAP) {
            read_breaker(field.value, diagnostics, &rule->guards);
            continue;
        }

        const char *text = field_text(field, diagnostics);

        if (text && guard_key_parse(key, text, &rule->guards))
            field_reject(field, diagnostics);
    }
}

void adaptive_read(struct field response, struct diagnostics *diagnostics, struct rule *rule)
{
    static const struct map_shape outer = {"'response'", {"adaptive"}, 1, NULL, false};
    static const struct map_shape inner = {"'adaptive'", {"min", "max"}, 2, NULL, false};
    const size_t earlier_errors = diagnostics->errors;
    struct field adaptive[MAX_FIELDS], bounds[MAX_FIELDS] = {0};
    uint64_t ns[2] = {0};

    fields_read(response.value, &outer, diagnostics, adaptive);
    if (adaptive->key && adaptive->value->kind == NODE_MAP)
        fields_read(adaptive->value, &inner, diagnostics, bounds);
    for (size_t i = 0; i < COUNT_OF(ns); i++) {
        const char *text = field_text(bounds[i], diagnostics);

        if (text && duration_parse(text, &ns[i]))
            field_reject(bounds[i], diagnostics);
    }
    if (diagnostics->errors != earlier_errors)
        return;
    if (!ns[0] || !ns[1])
        diagnose_error(
            diagnostics, response.value->position,
            "an adaptive deadline needs both bounds: {adaptive: {min: 5ms, max: 300ms}}");
    else if (ns[0] > ns[1])
        diagnose_error(diagnostics, response.value->position, "adaptive: min %s is above max %s",
                       duration_format(ns[0]).text, duration_format(ns[1]).text);
    rule->guards.least_response_ns = ns[0];
    rule->setting_ns[DEADLINE_RESPONSE] = ns[1];
}

int guard_key_check(enum guard_key key, const struct rule *rule)
{
    const struct guard_terms *terms = &rule->guards;

    if (key == GUARD_FALLBACK && terms->fallback.port && !terms->breaker.window_ns)
        return fail(-EINVAL, "a fallback is used while a breaker is open, and there is no breaker");
    if (key == GUARD_BREAKER && terms->breaker.slow_rate && !rule->setting_ns[SETTING_SLOW])
        return fail(-EINVAL, "slow_rate needs 'slow' in the rule, to say which calls are slow");
    return 0;
}
