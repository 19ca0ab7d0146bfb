/* The answer to REQUEST_SOCKETS, which gives each tracked socket's rule: both its ends. */
#pragma once

#include "engine/engine.h"
#include "export/json_stream.h"

struct socket_rule {
    __u64 cookie;
    const char *name; /* borrowed */
};

typedef LIST(struct socket_rule) socket_rule_list;

int socket_rules_take(const struct engine *engine, socket_rule_list *rules);

/* Reorders them. */
void socket_rules_write(socket_rule_list *rules, struct json_stream *stream);

/* Returns whether the answer is one to that request. The names last as long as it does. */
bool socket_rules_read(const json_t *answer, socket_rule_list *rules);

/* Among those that were read; NULL for a socket that has no rule. */
const char *socket_rules_find(const socket_rule_list *rules, __u64 cookie);
