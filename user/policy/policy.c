#include "policy/policy.h"

#include "base/clock.h"
#include "base/failure.h"
#include "base/file.h"
#include "base/text.h"
#include "policy/budget_check.h"
#include "policy/schema.h"
#include "policy/shadow.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

static struct position start_of(const char *file)
{
    return (struct position){file, 1, 1};
}

static int is_policy_file(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && entry->d_type != DT_DIR &&
           (text_ends_with(entry->d_name, ".yaml") || text_ends_with(entry->d_name, ".yml"));
}

static int in_byte_order(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

/* The path itself comes first, so that a position can name it. Returns the first file to read. */
static size_t list_files(struct policy *policy, const char *path)
{
    struct dirent **entries;
    const int count = scandir(path, &entries, is_policy_file, in_byte_order);

    list_append(&policy->files, must(strdup(path)));
    if (count < 0)
        return 0;
    for (int i = 0; i < count; i++) {
        list_append(&policy->files, text_format(text_ends_with(path, "/") ? "%s%s" : "%s/%s", path,
                                                entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
    if (!count)
        diagnose_error(&policy->diagnostics, start_of(policy->files.items[0]),
                       "the directory holds no .yaml or .yml file");
    return 1;
}

static void parse_files(struct policy *policy, size_t first, document_list *documents)
{
    struct allowance allowance = FULL_ALLOWANCE;
    size_t bytes_left = MAX_POLICY_BYTES;

    for (size_t i = first; i < policy->files.count; i++) {
        const char *file = policy->files.items[i];
        SCOPED_MEMORY char *text = NULL;
        struct document document;
        size_t size;
        const int error = file_read(AT_FDCWD, file, bytes_left + 1, &text, &size);

        if (error) {
            diagnose_error(&policy->diagnostics, start_of(file), "cannot read it: %s",
                           strerror(-error));
            continue;
        }
        /* It may be half way through being saved, and its rules may be the exemptions. */
        if (!size && first)
            diagnose_error(&policy->diagnostics, start_of(file),
                           "the file is empty; remove it, or give it 'rules: []'");
        if (size > bytes_left) {
            diagnose_error(&policy->diagnostics, start_of(file),
                           "the policy is past the limit of 1 MiB; lists and defaults shorten one");
            return;
        }
        bytes_left -= size;
        policy->digest = hash_bytes(policy->digest, text, size);
        if (document_parse(file, text, size, &allowance, &policy->diagnostics, &document))
            list_append(documents, document);
        else
            document_free(&document);
    }
}

static void finish(struct policy *policy)
{
    list_each(rule, &policy->rules) {
        list_each(pattern, &rule->patterns)
            policy->selectors |= 1U << pattern->selector;
        if (rule_has_guards(rule))
            list_append(&policy->guarded, rule - policy->rules.items);
        policy->needs_stacks |= rule_needs_stack(rule);
    }
    index_build(&policy->index, policy->rules.items, policy->rules.count);
    policy->loaded_ns = clock_ns(CLOCK_MONOTONIC);
}

struct policy *policy_load(const char *path, enum thoroughness thoroughness)
{
    struct policy *policy = must(calloc(1, sizeof(*policy)));
    SCOPED_MEMORY document_list documents = {0};

    parse_files(policy, list_files(policy, path), &documents);
    /* A file that was cut short as it was saved must not pass for one that lifts every rule. */
    if (!schema_read(&documents, policy) && !policy->diagnostics.errors &&
        (thoroughness == QUICK || !policy->budgets.count))
        diagnose_error(&policy->diagnostics, start_of(policy->files.items[0]),
                       "the policy is empty: it needs 'rules', or 'rules: []' to have none");
    list_each(document, &documents)
        document_free(document);
    finish(policy);
    if (!policy->diagnostics.errors && command_book_compile(&policy->commands))
        diagnose_error(&policy->diagnostics, start_of(policy->files.items[0]), "%s",
                       failure_text());
    if (!policy->diagnostics.errors)
        shadow_check(policy, thoroughness);
    if (thoroughness == QUICK)
        budgets_check_alone(policy);
    diagnostics_tidy(&policy->diagnostics);
    return policy;
}

struct policy *policy_of_rule(struct rule *rule)
{
    struct policy *policy = must(calloc(1, sizeof(*policy)));

    if (rule) {
        list_append(&policy->rules, *rule);
        *rule = (struct rule){0};
    }
    finish(policy);
    return policy;
}

void policy_free(struct policy **policy)
{
    SCOPED_MEMORY struct policy *freed = TAKE(*policy);

    if (!freed)
        return;
    list_each(rule, &freed->rules)
        rule_free(rule);
    free(freed->rules.items);
    free(freed->guarded.items);
    list_each(file, &freed->files)
        free(*file);
    free(freed->files.items);
    budgets_free(&freed->budgets);
    diagnostics_free(&freed->diagnostics);
    command_book_free(&freed->commands);
    index_free(&freed->index);
}

struct terms policy_match(const struct policy *policy, const struct subject *subject)
{
    struct terms first = {.mode = MODE_UNTRACKED, .rule.index = NO_RULE}, terms;
    struct network address = {.prefix = ADDRESS_BITS};
    SCOPED_MEMORY key_list keys = {0};
    bool is_tried[MAX_RULES] = {0}; /* a long command line can give one key a million times */

    memcpy(&address.address, subject->dialled.address, sizeof(address.address));
    index_keys_of_network(&policy->index, &address, subject->dialled.port, &keys);
    index_keys_of_process(&policy->index, subject->names, &keys);
    index_keys_of_stack(&policy->index, subject->frames, &keys);
    list_each(key, &keys) {
        const struct index_entry *entry;

        for (size_t left = index_find(&policy->index, *key, &entry);
             left && entry->rule < first.rule.index; left--, entry++) {
            if (is_tried[entry->rule])
                continue;
            is_tried[entry->rule] = true;

            const enum match match = rule_match(&policy->rules.items[entry->rule], subject, &terms);

            if (match == MATCH_NO)
                continue;
            first = match == MATCH_YES ? terms
                                       : (struct terms){.mode = MODE_PENDING,
                                                        .rule.host_hash = subject->host_hash};
            first.rule.index = entry->rule;
        }
    }
    return first;
}

bool policy_uses(const struct policy *policy, int setting)
{
    list_each(rule, &policy->rules) {
        if (rule->mode != MODE_IGNORE && rule->setting_ns[setting])
            return true;
    }
    return false;
}
