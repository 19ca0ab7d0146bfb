#include "policy/traffic_keys.h"

#include "base/failure.h"
#include "policy/credentials.h"
#include "policy/duration.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

/* One rule's commands so far. */
struct reading {
    command_set set;
    bool has_pattern[MAX_COMMAND_PATTERNS];
};

static void add_deadline(struct reading *reading, struct command_deadline deadline)
{
    reading->has_pattern[deadline.pattern] = true;
    list_append(&reading->set, deadline);
}

static void read_command(struct field field, bool is_merged, struct policy *policy,
                         struct reading *reading)
{
    struct diagnostics *diagnostics = &policy->diagnostics;
    struct command_deadline deadline = {.ns = UNLIMITED};
    const char *text = field_text(field, diagnostics);

    if (command_book_add_pattern(&policy->commands, field.key->text, &deadline.pattern))
        diagnose_error(diagnostics, field.key->position, "commands: '%.80s': %s", field.key->text,
                       failure_text());
    else if (text && !is_off(field.value->text) && duration_parse(text, &deadline.ns))
        field_reject(field, diagnostics);
    else if (!reading->has_pattern[deadline.pattern])
        add_deadline(reading, deadline);
    else if (!is_merged)
        diagnose_error(diagnostics, field.key->position, "duplicate command '%s'", field.key->text);

    SCOPED_MEMORY char *slip = deadline_slip(field.key->text, deadline.ns);

    if (slip)
        diagnose_warning(diagnostics, field.value->position, policy->rules.count, "%s", slip);
}

/* The map's own keys win over merged ones. */
static void read_commands(const struct node *map, bool is_merged, struct policy *policy,
                          struct reading *reading)
{
    if (map->kind == NODE_LIST && is_merged) {
        list_each(item, &map->children)
            read_commands(*item, true, policy, reading);
        return;
    }
    if (map->kind != NODE_MAP) {
        diagnose_error(&policy->diagnostics, map->position,
                       "'commands' must be a map of deadlines, such as {KEYS: 2s}");
        return;
    }
    for (int is_second_pass = 0; is_second_pass < 2; is_second_pass++) {
        for (size_t i = 0; i < map->children.count; i += 2) {
            const struct field field = {map->children.items[i], map->children.items[i + 1]};
            const bool is_merge = field.key->text && !strcmp(field.key->text, "<<");

            if (is_merge != is_second_pass)
                continue;
            if (is_merge)
                read_commands(field.value, true, policy, reading);
            else if (field.key->text)
                read_command(field, is_merged, policy, reading);
            else
                diagnose_error(&policy->diagnostics, field.key->position,
                               "a key must be a command, a method or a path");
        }
    }
}

void commands_read(struct field field, struct policy *policy, struct rule *rule)
{
    struct reading reading = {0};

    if (!field.key || is_off(field.value->text))
        return;
    read_commands(field.value, false, policy, &reading);
    list_each(deadline, &reading.set) {
        if (deadline->ns > rule->commands.longest_ns)
            rule->commands.longest_ns = deadline->ns;
    }
    rule->commands.set = command_book_add_set(&policy->commands, &reading.set);
}

static void read_credentials(struct field field, struct policy *policy, struct rule *rule)
{
    const char *path = field_text(field, &policy->diagnostics);

    if (!path)
        return;

    const int error =
        *path == '/' ? credentials_check(path) : fail(-EPERM, "'%.80s' must be a full path", path);

    /* The policy may be checked by another user, or on another host, than it is meant for. */
    if (error == -EPERM)
        field_reject(field, &policy->diagnostics);
    else if (error && error != -EACCES)
        diagnose_warning(&policy->diagnostics, field.value->position, policy->rules.count,
                         "credentials: %s", failure_text());
    /* Each rule keeps a copy, and a longer path could no more be opened than this much of it. */
    rule->credentials = must(strndup(path, PATH_MAX));
}

void cancel_read(struct field field, struct policy *policy, struct rule *rule)
{
    enum {
        AFTER,
        CREDENTIALS,
        KEYS
    };
    static const struct map_shape shape = {"'cancel'", {"after", "credentials"}, KEYS, NULL, false};
    struct field fields[MAX_FIELDS] = {[AFTER] = field};

    if (!field.key || is_off(field.value->text))
        return;
    if (field.value->kind == NODE_MAP)
        fields_read(field.value, &shape, &policy->diagnostics, fields);
    if (fields[CREDENTIALS].key)
        read_credentials(fields[CREDENTIALS], policy, rule);
    if (!fields[AFTER].key) {
        diagnose_error(&policy->diagnostics, field.key->position,
                       "'cancel' needs 'after', such as {after: 1s}");
        return;
    }

    const char *text = field_text(fields[AFTER], &policy->diagnostics);

    if (text && duration_parse(text, &rule->setting_ns[SETTING_CANCEL]))
        field_reject(fields[AFTER], &policy->diagnostics);
}
