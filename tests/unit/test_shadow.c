#include "policies.h"
#include "unit.h"

#include "base/text.h"

TEST(an_observing_rule_shadows_what_it_covers_and_partly_what_it_meets)
{
    static const char *const cases[][3] = {
        /* The earlier match, the later one, and the warning. */
        {"to: 10.0.0.0/8", "to: ['10.1.0.0/16:80', 10.2.0.1]", "is shadowed"},
        {"to: 10.0.0.0/8", "to: [10.1.0.0/16, 11.0.0.1]", "is partly"},
        {"to: '10.0.0.1:80'", "to: 10.0.0.0/8", "is partly"},
        {"to: '10.0.0.1:80'", "to: '10.0.0.0/8:81-90'", NULL},
        {"to: ':70-90'", "to: 'db:80'", "is shadowed"},
        {"to: ':70-80'", "to: ':80-90'", "is partly"},
        {"to: 'db:80'", "to: ':80-90'", "is partly"},
        {"to: DB", "to: 'db:80'", "is shadowed"},
        {"to: db", "to: [cache, 10.0.0.1]", NULL},
        {"to: '::/0'", "exe: java", "is shadowed"},
        {"to: ':80'", "exe: java", "is partly"},
        {"exe: java", "exe: /bin/java, to: ':80'", "is shadowed"},
        {"exe: java", "exe: 'j*'", "is partly"},
        {"exe: 'jav?'", "exe: 'jav*'", "is partly"},
        {"exe: java, unit: a", "exe: java, unit: b", NULL},
        {"cgroup: /a", "cgroup: [/a/b, '/a/c/*']", "is shadowed"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(policy_free)
        struct policy *policy = policy_from("defaults: {ack: 1s}\nrules:\n"
                                            "- {match: {%s}, mode: observe}\n- {match: {%s}}\n",
                                            cases[i][0], cases[i][1]);
        const struct diagnostic *warning = policy->diagnostics.all.items;

        ASSERT_CASE(cases[i][2] ? warning && strstr(warning->message, cases[i][2]) : !warning,
                    cases[i][1]);
    }
}

TEST(long_lists_are_compared_to_their_end)
{
    SCOPED_MEMORY char *hosts = NULL;

    for (int i = 0; i < 12000; i++)
        text_append(&hosts, "h%d,", i);

    SCOPED(policy_free)
    struct policy *policy = policy_from(
        "defaults: {ack: 1s}\nrules: [match: {to: [%s]}, match: {to: [%s x]}, match: {to: [%s]}]",
        hosts, hosts, hosts);

    CU_ASSERT_EQUAL_FATAL(policy->diagnostics.all.count, 1);
    CU_ASSERT_EQUAL(policy->diagnostics.all.items->rule, 2);
}

TEST(thousands_of_ports_beside_thousands_of_addresses_are_compared_in_full)
{
    SCOPED_MEMORY char *ports = NULL;
    SCOPED_MEMORY char *addresses = NULL;

    for (int i = 1; i <= 8000; i++) {
        text_append(&ports, "':%d',", i);
        text_append(&addresses, "10.0.%d.%d,", i >> 8, i & 255);
    }

    SCOPED(policy_free)
    struct policy *policy =
        policy_from("defaults: {ack: 1s}\nrules: [match: {to: [%s]}, match: {to: [%s]},"
                    "{match: {to: ':9000'}, mode: observe}]",
                    ports, addresses);

    CU_ASSERT_EQUAL(policy->diagnostics.all.count, 0);
}

TEST(thousands_of_observed_addresses_each_meet_thousands_of_ports)
{
    SCOPED_MEMORY char *rules = NULL;

    /* In falling order, so that a port meets the last observer first. */
    for (int i = 200; i > 0; i--) {
        text_append(&rules, "- {mode: observe, match: {to: [");
        for (int j = 0; j < 15; j++)
            text_append(&rules, "'10.0.%d.%d:%d-65535',", i, j, i);
        text_append(&rules, "]}}\n");
    }
    text_append(&rules, "- match: {to: [");
    for (int i = 1; i <= 3000; i++)
        text_append(&rules, "':%d',", 1000 + i);
    text_append(&rules, "]}\n- match: {to: ':100'}\n");

    SCOPED(policy_free)
    struct policy *policy = policy_from("defaults: {ack: 1s}\nrules:\n%s", rules);

    CU_ASSERT_EQUAL_FATAL(policy->diagnostics.all.count, 2);
    CU_ASSERT_PTR_NOT_NULL(strstr(policy->diagnostics.all.items[0].message, "by 'rule-1' "));
    CU_ASSERT_PTR_NOT_NULL(strstr(policy->diagnostics.all.items[1].message, "by 'rule-101' "));
}
