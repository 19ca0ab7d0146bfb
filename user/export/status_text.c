#include "export/status_text.h"

#include "base/text.h"
#include "export/shortfalls.h"
#include "export/table.h"
#include "policy/duration.h"

#define PROCESSES_NAMED 3

static void add_row(struct table *table, const json_t *rule)
{
    static const char *const counts[] = {"sockets", "timeouts", "slow",
                                         "retired", "rejected", "short_circuited"};
    const json_t *listed = json_object_get(rule, "processes");
    const json_int_t total = number_of(rule, "process_count");
    SCOPED_MEMORY char *deadlines = NULL;
    SCOPED_MEMORY char *processes = NULL;
    const char *key;
    json_t *value;

    json_object_foreach(json_object_get(rule, "deadlines"), key, value)
        text_append(&deadlines, "%s%s %s", deadlines ? ", " : "", key, json_string_value(value));
    for (size_t i = 0; i < json_array_size(listed) && i < PROCESSES_NAMED; i++)
        text_append(&processes, "%s%s[%lld]", i ? " " : "",
                    text_of(json_array_get(listed, i), "exe"),
                    number_of(json_array_get(listed, i), "pid"));
    if (total > PROCESSES_NAMED)
        text_append(&processes, " and %lld more", total - PROCESSES_NAMED);
    table_add(table, "%s", text_of(rule, "name"));
    table_add(table, "%s", text_of(rule, "mode"));
    table_add(table, "%s", deadlines ?: "-");
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        table_add(table, "%lld", number_of(rule, counts[i]));
    table_add(table, "%s", processes ?: "-");
}

static void print_guards(const json_t *guards)
{
    static const char *const texts[] = {"rule", "service", "remote", "breaker"};
    static const char *const counts[] = {"connections", "in_flight", "short_circuited", "rejected"};

    if (!json_array_size(guards))
        return;

    struct table table = table_new("RULE\tSERVICE\tPEER\tBREAKER\tCONNECTIONS\tIN FLIGHT\t"
                                   "SHORT-CIRCUITED\tREJECTED\tADAPTIVE");

    for (size_t row = 0; row < json_array_size(guards); row++) {
        const json_t *guard = json_array_get(guards, row);
        const uint64_t deadline = number_of(guard, "response_us") * NS_PER_US;

        for (size_t i = 0; i < COUNT_OF(texts); i++)
            table_add(&table, "%s", *text_of(guard, texts[i]) ? text_of(guard, texts[i]) : "-");
        for (size_t i = 0; i < COUNT_OF(counts); i++)
            table_add(&table, "%lld", number_of(guard, counts[i]));
        table_add(&table, "%s", deadline ? duration_format(deadline).text : "-");
    }
    putchar('\n');
    table_print(&table);
}

static void print_shortfalls(const json_t *status)
{
    if (json_is_true(json_object_get(status, "paused")))
        print_line("! paused: nothing is aborted or refused until 'curfew resume'");
    if (*text_of(status, "reload_error"))
        print_line("! the last reload failed, so an older policy is in force: %s",
                   text_of(status, "reload_error"));
    for (const struct shortfall *kind = shortfalls; kind < shortfalls + COUNTERS; kind++) {
        if (number_of(status, kind->name))
            print_line("! %s: %lld", kind->phrase, number_of(status, kind->name));
    }
}

static void print_warnings(const json_t *rules)
{
    for (size_t i = 0, printed = 0; i < json_array_size(rules); i++) {
        const json_t *rule = json_array_get(rules, i),
                     *warnings = json_object_get(rule, "warnings");

        for (size_t j = 0; j < json_array_size(warnings); j++) {
            if (!printed++)
                putchar('\n');
            print_line("! %s: %s", text_of(rule, "name"),
                       json_string_value(json_array_get(warnings, j)));
        }
    }
}

void status_print(const json_t *status)
{
    const json_t *rules = json_object_get(status, "rules");
    struct table table =
        table_new("RULE\tMODE\tDEADLINES\tSOCKETS\tTIMEOUTS\tSLOW\tRETIRED\tREJECTED\t"
                  "SHORT-CIRCUITED\tPROCESSES");

    print_line("daemon %lld: %s%s, cgroup %s, %lld socket%s tracked", number_of(status, "pid"),
               *text_of(status, "policy") ? "policy " : "no policy", text_of(status, "policy"),
               text_of(status, "scope"), number_of(status, "sockets"),
               plural(number_of(status, "sockets"), "s"));
    print_shortfalls(status);
    putchar('\n');
    for (size_t i = 0; i < json_array_size(rules); i++)
        add_row(&table, json_array_get(rules, i));
    table_print(&table);
    print_guards(json_object_get(status, "guards"));
    print_warnings(rules);
}
