/* The breakers, limits and adaptive deadlines that are in force. */
#pragma once

#include "engine/engine.h"
#include "guard.h"

/* What there is to show of a guard: a tenth of it, since a host may have thousands. */
struct guard_view {
    const struct rule *rule;
    const char *service;
    struct endpoint peer;
    bool has_breaker;
    enum breaker_state state;
    uint64_t connections, in_flight;
    uint64_t
        deadline_ns; /* the response deadline that a call gets now; 0 if that is not adaptive */
    uint64_t short_circuited, rejected;
};

typedef LIST(struct guard_view) guard_view_list;

/* By rule, service and peer. The names are valid until the loop goes on. */
void guards_list(const struct engine *engine, guard_view_list *views);

/* Sets all of a rule's breakers, until the next such call or the rule's removal. */
int guards_override(struct engine *engine, const char *rule, enum breaker_override override);
