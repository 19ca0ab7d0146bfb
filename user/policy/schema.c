#include "policy/schema.h"

#include "base/failure.h"
#include "base/text.h"
#include "policy/budget_check.h"
#include "policy/guard_keys.h"
#include "policy/traffic_keys.h"

#include <string.h>

/* Each rule reads a default afresh, so one beyond these is not passed on as it stands. */
#define LARGE_DEFAULT_VALUES 200
#define LARGE_DEFAULT_BYTES 8192

enum {
    FILE_RULES,
    FILE_DEFAULTS,
    FILE_VERSION,
    FILE_BUDGETS
};

/* A rule's keys: each setting, then these. Those before RULE_NAME can be defaults. */
enum {
    RULE_MODE = SETTINGS,
    RULE_PROTOCOL,
    RULE_REPLAY,
    RULE_SERVICE,
    RULE_COMMANDS,
    RULE_SHOW_STACK,
    RULE_GUARDS, /* plus each enum guard_key */
    RULE_NAME = RULE_GUARDS + GUARD_KEYS,
    RULE_MATCH,
    RULE_KEYS
};

struct reader {
    struct policy *policy;
    struct diagnostics *diagnostics;
    user_list *users;
    struct map_shape file_shape, defaults_shape, rule_shape, match_shape;
    struct field defaults[MAX_FIELDS];
    struct rule by_default;     /* its `commands`, which are read once for all rules */
    struct document *flattened; /* owns the short forms of large defaults */
    bool lacks_default;         /* a large one was dropped, so the rules would be misjudged */
};

static void describe_shapes(struct reader *reader)
{
    reader->file_shape = (struct map_shape){
        "a policy", {"rules", "defaults", "version", "budgets"}, 4, &reader->rule_shape, true};
    reader->rule_shape = (struct map_shape){"a rule",
                                            {[RULE_MODE] = "mode",
                                             [RULE_SERVICE] = "service",
                                             [RULE_PROTOCOL] = "protocol",
                                             [RULE_REPLAY] = "replay",
                                             [RULE_COMMANDS] = "commands",
                                             [RULE_SHOW_STACK] = "show_stack",
                                             [RULE_NAME] = "name",
                                             [RULE_MATCH] = "match"},
                                            RULE_KEYS,
                                            &reader->match_shape,
                                            false};
    for (int setting = 0; setting < SETTINGS; setting++)
        reader->rule_shape.keys[setting] = setting_key(setting);
    for (int key = 0; key < GUARD_KEYS; key++)
        reader->rule_shape.keys[RULE_GUARDS + key] = guard_key_name(key);
    reader->defaults_shape = reader->rule_shape;
    reader->defaults_shape.what = "'defaults'";
    reader->defaults_shape.key_count = RULE_NAME;
    reader->defaults_shape.neighbour = &reader->rule_shape;
    reader->match_shape =
        (struct map_shape){"'match'", {[MATCH_TO] = "to"}, MATCH_KEYS, &reader->rule_shape, false};
    for (int selector = 0; selector < SELECTORS; selector++)
        reader->match_shape.keys[selector] = selector_key(selector);
}

static void read_choices(const struct reader *reader, const struct field *fields, struct rule *rule)
{
    enum protocol protocol = PROTOCOL_AUTO;

    rule->mode = MODE_ENFORCE;
    for (int key = RULE_MODE; key <= RULE_REPLAY; key++) {
        const char *text = field_text(fields[key], reader->diagnostics);

        if (!text || !(key == RULE_MODE       ? mode_parse(text, &rule->mode)
                       : key == RULE_PROTOCOL ? protocol_parse(text, &protocol)
                                              : replay_parse(text, &rule->replay)))
            continue;
        diagnose_error(reader->diagnostics, fields[key].value->position, "%s", failure_text());
        /* No warning is to follow from a guess at what was meant. */
        rule->mode = MODE_IGNORE;
    }
    rule_set_protocol(rule, protocol);
}

static bool read_switch(const struct reader *reader, struct field field)
{
    const char *text = field_text(field, reader->diagnostics);
    uint32_t is_on = false;

    if (text && switch_parse(text, &is_on))
        field_reject(field, reader->diagnostics);
    return is_on;
}

/* Reads the keys that `defaults` can hold too. */
static void read_settings(const struct reader *reader, const struct field *fields,
                          struct rule *rule)
{
    for (int setting = 0; setting < SETTING_CANCEL; setting++) {
        const bool is_adaptive = setting == DEADLINE_RESPONSE && fields[setting].key &&
                                 fields[setting].value->kind == NODE_MAP;
        const char *text = is_adaptive ? NULL : field_text(fields[setting], reader->diagnostics);

        if (is_adaptive)
            adaptive_read(fields[setting], reader->diagnostics, rule);
        if (text && !is_off(text) && setting_parse(setting, text, &rule->setting_ns[setting]))
            field_reject(fields[setting], reader->diagnostics);
    }
    cancel_read(fields[SETTING_CANCEL], reader->policy, rule);
    if (fields[RULE_COMMANDS].key &&
        fields[RULE_COMMANDS].key == reader->defaults[RULE_COMMANDS].key)
        rule->commands = reader->by_default.commands;
    else
        commands_read(fields[RULE_COMMANDS], reader->policy, rule);
    guard_keys_read(&fields[RULE_GUARDS], reader->diagnostics, rule);
    read_choices(reader, fields, rule);
    rule->service = field_label(fields[RULE_SERVICE], reader->diagnostics);
    rule->shows_stack = read_switch(reader, fields[RULE_SHOW_STACK]);
}

static void warn(const struct reader *reader, const struct node *node, char *doubt)
{
    if (doubt)
        diagnose_warning(reader->diagnostics, node->position, reader->policy->rules.count, "%s",
                         doubt);
    free(doubt);
}

static void read_match_value(const struct reader *reader, int which, struct field field,
                             struct rule *rule)
{
    const char *text = field_text(field, reader->diagnostics);
    struct destination destination;
    struct name pattern;
    char *doubt = NULL;

    if (!text)
        return;
    if (which == MATCH_TO ? destination_parse(text, &destination)
                          : selector_parse(which, text, reader->users, &pattern, &doubt))
        field_reject(field, reader->diagnostics);
    else if (which == MATCH_TO)
        list_append(&rule->to, destination);
    else
        list_append(&rule->patterns, pattern);
    warn(reader, field.value, which == MATCH_TO ? destination_doubt(text) : doubt);
}

static void read_match(const struct reader *reader, struct field match, struct rule *rule)
{
    const size_t earlier_errors = reader->diagnostics->errors;
    struct field fields[MAX_FIELDS] = {0};

    if (match.key && match.value->kind != NODE_EMPTY)
        fields_read(match.value, &reader->match_shape, reader->diagnostics, fields);
    for (int which = 0; which < MATCH_KEYS; which++) {
        const struct node *key = fields[which].key, *value = fields[which].value;

        if (!key)
            continue;
        if (value->kind != NODE_LIST) {
            read_match_value(reader, which, fields[which], rule);
            continue;
        }
        if (!value->children.count)
            diagnose_error(reader->diagnostics, value->position, "'%s' is an empty list",
                           key->text);
        list_each(item, &value->children)
            read_match_value(reader, which, (struct field){key, *item}, rule);
    }
    if (!rule->patterns.count && !rule->to.count && reader->diagnostics->errors == earlier_errors)
        diagnose_error(
            reader->diagnostics, match.key ? match.key->position : rule->position,
            "%s would cover every connection; give it a selector such as to, exe or unit",
            match.key ? "an empty 'match'" : "a rule with no 'match'");
}

static void read_rule(const struct reader *reader, const struct node *node)
{
    struct rule rule = {.position = node->position};
    struct field fields[MAX_FIELDS];
    const size_t earlier_errors = reader->diagnostics->errors;

    if (!fields_read(node, &reader->rule_shape, reader->diagnostics, fields))
        return;
    for (int key = 0; key < RULE_NAME; key++)
        fields[key] = fields[key].key ? fields[key] : reader->defaults[key];
    read_settings(reader, fields, &rule);
    /* A mistyped 'match' has been reported as that. */
    if (fields[RULE_MATCH].key || reader->diagnostics->errors == earlier_errors)
        read_match(reader, fields[RULE_MATCH], &rule);
    rule.name = field_label(fields[RULE_NAME], reader->diagnostics)
                    ?: text_format("rule-%zu", reader->policy->rules.count + 1);

    for (int setting = 0; rule.mode != MODE_IGNORE && setting < SETTINGS; setting++) {
        if (fields[setting].key &&
            !(setting == SETTING_CANCEL &&
              budget_check_cancel(reader->policy, &rule, fields[setting].value->position)))
            warn(reader, fields[setting].value, setting_doubt(rule.setting_ns, setting));
    }
    for (int key = 0; rule.mode != MODE_IGNORE && key < GUARD_KEYS; key++) {
        const struct node *place = fields[RULE_GUARDS + key].key ?: node;

        if (reader->diagnostics->errors == earlier_errors && guard_key_check(key, &rule))
            diagnose_error(reader->diagnostics, place->position, "%s", failure_text());
    }
    warn(reader, fields[RULE_COMMANDS].key, rule_doubt(&rule, TRAFFIC_COMMANDS));
    warn(reader, fields[DEADLINE_TRANSACTION].key, rule_doubt(&rule, TRAFFIC_TRANSACTION));
    warn(reader, fields[SETTING_CANCEL].key, rule_doubt(&rule, TRAFFIC_CANCEL));
    if (rule.mode != MODE_IGNORE && !rule_has_settings(&rule) &&
        reader->diagnostics->errors == earlier_errors)
        warn(reader, node,
             text_format("rule '%s' sets no deadline; if that is meant, write 'mode: ignore'",
                         rule.name));
    list_append(&reader->policy->rules, rule);
}

static void read_rules(const struct reader *reader, struct field rules)
{
    if (rules.value->kind != NODE_LIST) {
        diagnose_error(reader->diagnostics, rules.key->position,
                       "'rules' must be a list: start each rule with '- ', or write 'rules: []'");
        return;
    }
    if (reader->policy->rules.count + rules.value->children.count > MAX_RULES) {
        diagnose_error(
            reader->diagnostics,
            rules.value->children.items[MAX_RULES - reader->policy->rules.count]->position,
            "the policy is past the limit of 10,000 rules; a list in 'match' can join some");
        return;
    }
    list_each(node, &rules.value->children) {
        if (!reader->lacks_default && !diagnostics_are_full(reader->diagnostics))
            read_rule(reader, *node);
    }
}

/* Whether two files give a default the same meaning, however they spell it. */
static bool defaults_agree(int key, const struct rule *a, const struct rule *b)
{
    if (key >= RULE_GUARDS)
        return guard_key_agrees(key - RULE_GUARDS, &a->guards, &b->guards);
    if (key == DEADLINE_RESPONSE && a->guards.least_response_ns != b->guards.least_response_ns)
        return false;
    switch (key) {
    case RULE_MODE:
        return a->mode == b->mode;
    case RULE_PROTOCOL:
        return a->barred_protocols == b->barred_protocols;
    case RULE_REPLAY:
        return a->replay == b->replay;
    case RULE_SERVICE:
        return !strcmp(a->service ?: "", b->service ?: "");
    case RULE_SHOW_STACK:
        return a->shows_stack == b->shows_stack;
    case RULE_COMMANDS:
        return a->commands.set == b->commands.set;
    default:
        return a->setting_ns[key] == b->setting_ns[key] &&
               (key != SETTING_CANCEL || !strcmp(a->credentials ?: "", b->credentials ?: ""));
    }
}

static void keep_default(struct reader *reader, int key, struct field field)
{
    if (!field.key || key == RULE_COMMANDS ||
        (field.value->values <= LARGE_DEFAULT_VALUES && field.value->bytes <= LARGE_DEFAULT_BYTES))
        reader->defaults[key] = field;
    else if (reader->diagnostics->errors)
        reader->lacks_default = true;
    else
        reader->defaults[key] =
            (struct field){field.key, fields_flatten(field.value, reader->flattened)};
}

static void read_defaults(struct reader *reader, const struct node *node)
{
    SCOPED(rule_free) struct rule own = {0};
    SCOPED(rule_free) struct rule earlier_files = {0};
    struct field fields[MAX_FIELDS];

    if (node->kind == NODE_EMPTY ||
        !fields_read(node, &reader->defaults_shape, reader->diagnostics, fields))
        return;
    read_settings(reader, fields, &own);
    read_settings(reader, reader->defaults, &earlier_files);
    if (!reader->defaults[RULE_COMMANDS].key)
        reader->by_default.commands = own.commands;
    for (int key = 0; key < RULE_NAME; key++) {
        const struct node *earlier = reader->defaults[key].value, *value = fields[key].value;

        if (!earlier)
            keep_default(reader, key, fields[key]);
        else if (value && !defaults_agree(key, &own, &earlier_files))
            diagnose_error(
                reader->diagnostics, value->position,
                "the default for '%s' is '%s' at %s:%u, and defaults apply to every file",
                fields[key].key->text, earlier->text ?: "{...}", earlier->position.file,
                earlier->position.line);
    }
}

static int by_name(const void *left, const void *right)
{
    const struct rule *a = *(const struct rule *const *)left,
                      *b = *(const struct rule *const *)right;

    return strcmp(a->name, b->name) ?: COMPARE(a, b);
}

static void check_names(const struct reader *reader)
{
    SCOPED_MEMORY LIST(const struct rule *) sorted = {0};

    list_each(rule, &reader->policy->rules)
        list_append(&sorted, rule);
    list_sort(&sorted, by_name);
    for (size_t i = 1; i < sorted.count; i++) {
        const struct rule *earlier = sorted.items[i - 1], *rule = sorted.items[i];

        if (!strcmp(earlier->name, rule->name))
            diagnose_error(reader->diagnostics, rule->position,
                           "duplicate rule name '%s'; it is also at %s:%u", rule->name,
                           earlier->position.file, earlier->position.line);
    }
}

bool schema_read(const document_list *documents, struct policy *policy)
{
    SCOPED(users_free) user_list users = {0};
    SCOPED(document_free) struct document flattened = {0};
    struct reader reader = {.policy = policy,
                            .users = &users,
                            .diagnostics = &policy->diagnostics,
                            .flattened = &flattened};
    SCOPED_MEMORY LIST(struct field) rule_lists = {0};

    describe_shapes(&reader);
    list_each(document, documents) {
        struct field fields[MAX_FIELDS];

        if (!document->root ||
            !fields_read(document->root, &reader.file_shape, reader.diagnostics, fields))
            continue;

        const char *version = field_text(fields[FILE_VERSION], reader.diagnostics);

        if (version && strcmp(version, "1") != 0 && strcmp(version, "1.0") != 0)
            diagnose_error(reader.diagnostics, fields[FILE_VERSION].value->position,
                           "this curfew reads policy version 1, not '%.80s'", version);
        if (fields[FILE_DEFAULTS].key)
            read_defaults(&reader, fields[FILE_DEFAULTS].value);
        if (fields[FILE_RULES].key)
            list_append(&rule_lists, fields[FILE_RULES]);
        budgets_read(fields[FILE_BUDGETS], reader.diagnostics, &policy->budgets);
    }
    list_each(rules, &rule_lists)
        read_rules(&reader, *rules);
    check_names(&reader);
    return rule_lists.count;
}
