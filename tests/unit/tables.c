#include "tables.h"
#include "endpoints.h"
#include "policies.h"

#include <stdio.h>

static struct policy *policy;
static __u32 edition;

struct terms tables_load_rule(const char *keys)
{
    policy_free(&policy);
    policy = policy_from("rules: [{match: {to: ':1'}, %s}]", keys);
    if (policy->diagnostics.errors) {
        fprintf(stderr, "invalid rule: %s\n", keys);
        abort();
    }
    edition = ((edition >> EDITION_SHIFT) % (EDITIONS - 1) + 1) << EDITION_SHIFT;

    struct terms terms = policy_match(
        policy, &(struct subject){&(name_list){0}, endpoint_at("10.0.0.1", 1), 0, NULL});

    terms.command_set |= terms.command_set ? edition : 0;
    return terms;
}

__u64 tables_deadline(struct command_key key)
{
    list_each(entry, &policy->commands.entries) {
        const __u32 command = entry->key.command;

        if (key.set == (edition | entry->key.set) &&
            key.command == (command & COMMAND_IS_NAME ? command : edition | command))
            return entry->ns;
    }
    return 0;
}

__u32 tables_first_state(void)
{
    return edition | (policy->commands.paths.states.count > 0);
}

const struct path_state *tables_state(__u32 id)
{
    const struct paths *paths = &policy->commands.paths;
    const __u32 index = (id ^ edition) - 1;

    return index < paths->states.count ? &paths->states.items[index] : NULL;
}
