#include "endpoints.h"
#include "policies.h"
#include "unit.h"

#include "base/clock.h"
#include "base/text.h"

#define PICK(choices) (choices)[rand_r(&seed) % COUNT_OF(choices)]

static uint32_t first_match_by_scan(const struct policy *policy, const struct subject *subject)
{
    struct terms terms;

    for (uint32_t i = 0; i < policy->rules.count; i++) {
        if (rule_match(&policy->rules.items[i], subject, &terms) != MATCH_NO)
            return i;
    }
    return NO_RULE;
}

static bool is_said_to_be_hidden(const struct policy *policy, uint32_t rule)
{
    list_each(entry, &policy->diagnostics.all) {
        if (entry->rule == rule && strstr(entry->message, "never applies"))
            return true;
    }
    return false;
}

TEST(the_index_agrees_with_a_scan_and_no_hidden_rule_ever_wins)
{
    static const char *const processes[] = {"",
                                            "",
                                            "exe: java,",
                                            "exe: [go, /bin/java],",
                                            "exe: 'j*',",
                                            "exe: ['ja*a', '*q'],",
                                            "exe: 'j?va',",
                                            "exe: ['/*/java', '/bin/g?', '*java'],",
                                            "cgroup: /a,",
                                            "stack: 'org.db.*',",
                                            "stack: [org.db.Pool.get, '*.Web.*'], exe: java,",
                                            "cgroup: /a/b, exe: go,"};
    static const char *const destinations[] = {"':1'",
                                               "':2'",
                                               "':1-2'",
                                               "10.0.0.1",
                                               "10.0.0.0/9:1",
                                               "10.0.0.0/30",
                                               "[':3', '10.0.0.2:1']",
                                               "'::/0'",
                                               "db:3"};
    static const char *const exes[] = {"/bin/java", "/opt/java", "/bin/go", "/bin/jq"};
    static const char *const cgroups[] = {"/", "/a", "/a/b/c", "/ab"};
    static const char *const functions[] = {"org.db.Pool.get", "org.db.Link.open", "a.Web.get",
                                            "a.Main.main"};
    static const char *const addresses[] = {"10.0.0.1", "10.0.0.2", "10.64.0.1", "10.128.0.1",
                                            "::1"};
    unsigned seed = 1, matches = 0, mistakes = 0;

    for (int round = 0; round < 300; round++) {
        SCOPED_MEMORY char *text = text_format("defaults: {ack: 1s}\nrules:\n");

        /* Past some size the index files wildcards too. */
        for (int filler = 0; round % 10 == 0 && filler < 300; filler++)
            text_append(&text, "- match: {%s: '*/bin/j%d*'}\n", round % 20 ? "exe" : "stack",
                        filler);
        for (int rule = 0; rule < 8; rule++) {
            const char *process = PICK(processes);

            text_append(&text, "- match: {%s to: %s}\n", process, PICK(destinations));
        }

        SCOPED(policy_free) struct policy *policy = policy_from("%s", text);

        mistakes += policy->diagnostics.errors;
        for (int connection = 0; connection < 50; connection++) {
            SCOPED(names_free) name_list names = {0};
            SCOPED(names_free) name_list frames = {0};
            const char *address = PICK(addresses);
            const struct subject subject = {&names, endpoint_at(address, 1 + rand_r(&seed) % 4), 0,
                                            connection % 5 ? &frames : NULL};

            names_add(&names, SELECT_EXE, PICK(exes));
            names_add(&names, SELECT_CGROUP, PICK(cgroups));
            names_add(&frames, SELECT_STACK, PICK(functions));
            names_add(&frames, SELECT_STACK, PICK(functions));

            const uint32_t winner = policy_match(policy, &subject).rule.index;

            matches += winner != NO_RULE;
            mistakes += winner != first_match_by_scan(policy, &subject) ||
                        is_said_to_be_hidden(policy, winner);
        }
    }
    CU_ASSERT_EQUAL(mistakes, 0);
    CU_ASSERT_TRUE(matches > 5000);
}

TEST(a_command_line_that_repeats_part_of_a_pattern_is_compared_with_it_once)
{
    const size_t length = 400000;
    SCOPED_MEMORY char *rules = NULL;
    SCOPED_MEMORY char *line = must(calloc(length + 1, 1));
    SCOPED(names_free) name_list names = {0};

    for (int filler = 0; filler < 300; filler++)
        text_append(&rules, "- match: {cmdline: '*app-%d.jar*'}\n", filler);
    names_add(&names, SELECT_CMDLINE, memset(line, 'a', length));

    SCOPED(policy_free)
    struct policy *policy =
        policy_from("defaults: {ack: 1s}\nrules:\n%s- match: {cmdline: '*aa*z*'}\n", rules);
    const struct subject subject = {&names, endpoint_at("10.0.0.1", 1), 0, NULL};
    const uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);

    CU_ASSERT_EQUAL(policy_match(policy, &subject).rule.index, NO_RULE);
    CU_ASSERT_TRUE(clock_ns(CLOCK_THREAD_CPUTIME_ID) - start < 2 * NS_PER_S);
}

TEST(a_name_that_is_being_looked_up_holds_back_later_rules)
{
    SCOPED(policy_free)
    struct policy *policy = policy_from("rules:\n"
                                        "- {match: {to: 'db:1'}, mode: ignore}\n"
                                        "- {match: {to: ':1-2'}, ack: 1s}\n");
    struct destination *name = policy->rules.items->to.items;
    struct subject subject = {&(name_list){0}, endpoint_at("10.0.0.1", 2), 0, NULL};

    CU_ASSERT_EQUAL(policy_match(policy, &subject).mode, MODE_ENFORCE);
    subject.dialled.port = 1;
    CU_ASSERT_EQUAL(policy_match(policy, &subject).mode, MODE_PENDING);
    name->lookup = LOOKUP_DONE;
    CU_ASSERT_EQUAL(policy_match(policy, &subject).mode, MODE_ENFORCE);
    subject.host_hash = name->host_hash;
    CU_ASSERT_EQUAL(policy_match(policy, &subject).mode, MODE_IGNORE);
}

TEST(a_rules_own_keys_win_over_merges_and_merges_over_defaults)
{
    SCOPED(policy_free)
    struct policy *policy =
        policy_from("x-a: &a {ack: 2s, read: 2s, write: 2s}\n"
                    "x-b: &b {<<: *a, read: 3s}\n"
                    "defaults: {connect: 1s, ack: 1s, idle: 1s}\n"
                    "rules: [{<<: [*b, *a], write: 4s, idle: off, match: {exe: x}}]\n");
    const uint64_t *settings = policy->rules.items->setting_ns;

    CU_ASSERT_EQUAL(policy->diagnostics.all.count, 0);
    CU_ASSERT_EQUAL(settings[DEADLINE_CONNECT], 1 * NS_PER_S);
    CU_ASSERT_EQUAL(settings[DEADLINE_ACK], 2 * NS_PER_S);
    CU_ASSERT_EQUAL(settings[DEADLINE_READ], 3 * NS_PER_S);
    CU_ASSERT_EQUAL(settings[DEADLINE_WRITE], 4 * NS_PER_S);
    CU_ASSERT_EQUAL(settings[DEADLINE_IDLE], 0);
}

/* The sanitizers are the main judges here. */
TEST(a_damaged_policy_is_either_refused_or_has_no_rule_that_matches_everything)
{
    static const char clean[] = "version: 1\nx-a: &a {ack: 2s}\ndefaults: {connect: 3s}\nrules:\n"
                                "  - name: a\n    <<: *a\n    match:\n      exe: [java, '/b/*']\n"
                                "      to: [db:1, '[::1/64]:2-3']\n    mode: observe\n"
                                "  - {name: b, match: {cgroup: /a, user: 0}, keepalive: 1m}\n";
    static const char damage[] = " \t\n:-[]{}*&<'\"#/0z\xff";
    unsigned seed = 1, refused = 0, unbounded = 0;

    for (int round = 0; round < 5000; round++) {
        SCOPED_MEMORY char *text = must(strdup(clean));

        for (int edit = 0; edit <= round % 3; edit++) {
            const char byte = PICK(damage);

            text[rand_r(&seed) % (sizeof(clean) - 1)] = byte;
        }

        SCOPED(policy_free) struct policy *policy = policy_from("%s", text);

        refused += policy->diagnostics.errors != 0;
        list_each(rule, &policy->rules)
            unbounded += !policy->diagnostics.errors && !rule->patterns.count && !rule->to.count;
    }
    CU_ASSERT_EQUAL(unbounded, 0);
    CU_ASSERT_TRUE(refused > 2500 && refused < 5000);
}

TEST(every_switch_takes_the_same_words)
{
    SCOPED(policy_free)
    struct policy *policy =
        policy_from("defaults: {ack: 1s, show_stack: on}\n"
                    "rules: [match: {exe: a}, {match: {exe: b}, show_stack: off}]");

    CU_ASSERT_EQUAL_FATAL(policy->diagnostics.all.count, 0);
    CU_ASSERT_TRUE(policy->rules.items[0].shows_stack);
    CU_ASSERT_FALSE(policy->rules.items[1].shows_stack);
}

TEST(a_folded_value_loses_its_last_newline)
{
    SCOPED(policy_free)
    struct policy *policy = policy_from("rules:\n- match:\n    cmdline: >\n      *a\n      b*\n");

    CU_ASSERT_STRING_EQUAL(policy->rules.items->patterns.items->text, "*a b*");
}

TEST(no_break_spaces_mean_spaces)
{
    SCOPED(policy_free)
    struct policy *policy =
        policy_from("rules:\n\u00a0 -\u00a0ack:\u00a01s\n    match: {exe: java\u00a0}\n");

    CU_ASSERT_EQUAL_FATAL(policy->diagnostics.all.count, 0);
    CU_ASSERT_STRING_EQUAL(policy->rules.items->patterns.items->text, "java");
}
