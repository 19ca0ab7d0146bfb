#include "policies.h"
#include "unit.h"

#include "base/failure.h"
#include "base/text.h"
#include "policy/guard_keys.h"

/* A policy of one rule with these keys, after these defaults. */
static struct policy *load(const char *defaults, const char *keys)
{
    return policy_from("defaults: {%s}\nrules:\n- {match: {to: ':1'}, %s}\n", defaults, keys);
}

TEST(values_are_read_and_written_back)
{
    static const struct {
        enum guard_key key;
        const char *text, *written;
    } cases[] = {
        {GUARD_BREAKER, "True", "on"},
        {GUARD_BREAKER, "off", ""},
        {GUARD_FALLBACK, "10.0.0.8:6379", "10.0.0.8:6379"},
        {GUARD_FALLBACK, "[::1]:80", "[::1]:80"},
        {GUARD_FALLBACK, "off", ""},
        {GUARD_MAX_CONNECTIONS, "100000000", "100000000"},
        {GUARD_MAX_IN_FLIGHT, "1", "1"},
        {GUARD_MAX_IN_FLIGHT, "OFF", ""},
        {GUARD_CONNECT_RATE, "100/s", "100/s"},
        {GUARD_CONNECT_RATE, "30 / m", "30/m"},
        {GUARD_REQUEST_RATE, "5/10s", "5/10s"},
        {GUARD_REQUEST_RATE, "5/1.5s", "5/1.5s"},
        {GUARD_REQUEST_RATE, "off", ""},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct guard_terms terms = {0};
        const int error = guard_key_parse(cases[i].key, cases[i].text, &terms);
        SCOPED_MEMORY char *written = guard_key_format(cases[i].key, &terms);

        ASSERT_CASE(!error && !strcmp(written ?: "", cases[i].written), cases[i].text);
    }
}

TEST(a_breaker_has_the_usual_defaults_and_off_lifts_an_inherited_key)
{
    SCOPED(policy_free)
    struct policy *policy = load("max_connections: 5, max_in_flight: 3",
                                 "max_connections: off, slow: 1s, breaker: {slow_rate: 12.5 %}");

    CU_ASSERT_EQUAL_FATAL(policy->diagnostics.errors, 0);

    const struct guard_terms *terms = &policy->rules.items[0].guards;

    CU_ASSERT_TRUE(terms->max_connections == 0 && terms->max_in_flight == 3);
    CU_ASSERT_TRUE(terms->breaker.slow_rate == 1250 && terms->breaker.failure_rate == 5000);
    CU_ASSERT_TRUE(terms->breaker.min_calls == 20 && terms->breaker.window_ns == 10 * NS_PER_S);
    CU_ASSERT_EQUAL(terms->breaker.open_for_ns, 5 * NS_PER_S);
}

TEST(a_fixed_response_replaces_an_inherited_adaptive_one)
{
    SCOPED(policy_free)
    struct policy *policy = load("response: {adaptive: {min: 5ms, max: 1s}}", "response: 2s");

    CU_ASSERT_EQUAL_FATAL(policy->diagnostics.errors, 0);
    CU_ASSERT_EQUAL(policy->rules.items[0].guards.least_response_ns, 0);
}

TEST(each_bad_value_gets_one_error_that_says_why)
{
    static const char *const cases[][2] = {
        {"breaker: maybe", "neither on nor off"},
        {"breaker: [on]", "breaker"},
        {"breaker: {failure_rte: 5%}", "failure_rate"},
        {"breaker: {failure_rate: 0.5}", "did you mean 50%"},
        {"breaker: {failure_rate: 500}", "not a share"},
        {"breaker: {failure_rate: 0%}", "not a share"},
        {"breaker: {failure_rate: 101%}", "not a share"},
        {"breaker: {failure_rate: nan%}", "not a share"},
        {"breaker: {failure_rate: 1.2.3%}", "not a share"},
        {"breaker: {slow_rate: 80%}", "needs 'slow'"},
        {"breaker: {min_calls: 0}", "whole number"},
        {"breaker: {window: 10}", "10s"},
        {"breaker: {window: 0s}", "window"},
        {"breaker: {open_for: 99999999999h}", "open_for"},
        {"fallback: '10.0.0.8:1'", "no breaker"},
        {"breaker: on, fallback: 'db:1'", "one IP address and port"},
        {"breaker: on, fallback: ':1'", "one IP address and port"},
        {"breaker: on, fallback: 10.0.0.8", "one IP address and port"},
        {"breaker: on, fallback: '10.0.0.0/8:1'", "one IP address and port"},
        {"breaker: on, fallback: '10.0.0.8:1-2'", "one IP address and port"},
        {"max_connections: -1", "whole number"},
        {"max_connections: 1.5", "whole number"},
        {"max_in_flight: 4294967297", "whole number"},
        {"connect_rate: 100", "did you mean 100/s"},
        {"connect_rate: 0", "not a rate"},
        {"connect_rate: 0/s", "not a rate"},
        {"connect_rate: 5/", "not a rate"},
        {"request_rate: 5/0s", "not a rate"},
        {"request_rate: 99999999999999999999/s", "not a rate"},
        {"request_rate: 1000/us", "not a rate"},
        {"response: {adaptive: on}", "both bounds"},
        {"response: {adaptive: {min: 5ms}}", "both bounds"},
        {"response: {adaptive: {min: 2s, max: 1s}}", "above max"},
        {"response: {adaptive: {min: 5, max: 1s}}", "5ms"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(policy_free) struct policy *policy = load("connect: 1s", cases[i][0]);

        ASSERT_CASE(policy->diagnostics.errors == 1 &&
                        strstr(policy->diagnostics.all.items[0].message, cases[i][1]),
                    cases[i][0]);
    }
}
