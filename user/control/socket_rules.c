#include "control/socket_rules.h"

#include "engine/census.h"

#define COOKIES_PER_RUN 1024

static void collect(void *rules, __u64 cookie, const struct rule *rule)
{
    list_append((socket_rule_list *)rules, (struct socket_rule){cookie, rule->name});
}

int socket_rules_take(const struct engine *engine, socket_rule_list *rules)
{
    return census_sockets(engine, collect, rules);
}

static int by_name_address(const void *left, const void *right)
{
    const struct socket_rule *a = left, *b = right;

    return COMPARE((uintptr_t)a->name, (uintptr_t)b->name);
}

static int by_cookie(const void *left, const void *right)
{
    const struct socket_rule *a = left, *b = right;

    return COMPARE(a->cookie, b->cookie);
}

/* In runs of sockets that share a rule, since its name may be long. */
void socket_rules_write(socket_rule_list *rules, struct json_stream *stream)
{
    list_sort(rules, by_name_address);
    json_stream_list(stream, "runs");
    for (size_t next = 0; next < rules->count;) {
        const char *name = rules->items[next].name;
        json_t *cookies = must(json_array());

        while (next < rules->count && rules->items[next].name == name &&
               json_array_size(cookies) < COOKIES_PER_RUN)
            json_array_append_new(cookies, json_integer(rules->items[next++].cookie));
        json_stream_item(stream, json_pack("{so so}", "rule", json_text(name), "cookies", cookies));
    }
}

bool socket_rules_read(const json_t *answer, socket_rule_list *rules)
{
    const json_t *runs = json_object_get(answer, "runs");

    for (size_t i = 0; i < json_array_size(runs); i++) {
        const char *name = text_of(json_array_get(runs, i), "rule");
        const json_t *cookies = json_object_get(json_array_get(runs, i), "cookies");

        for (size_t j = 0; j < json_array_size(cookies); j++)
            list_append(rules,
                        (struct socket_rule){json_integer_value(json_array_get(cookies, j)), name});
    }
    list_sort(rules, by_cookie);
    return runs;
}

const char *socket_rules_find(const socket_rule_list *rules, __u64 cookie)
{
    const struct socket_rule key = {.cookie = cookie};
    const struct socket_rule *found = list_search(rules, &key, by_cookie);

    return found ? found->name : NULL;
}
