/* Which connections get which deadlines. */
#pragma once

#include "guard.h"
#include "policy/choice.h"
#include "policy/destination.h"
#include "policy/diagnostics.h"
#include "policy/selector.h"

#define LONGEST_NAME 128

/* A rule's durations: first each enum deadline_kind, then these. */
enum {
    SETTING_SLOW = DEADLINE_KINDS,
    SETTING_KEEPALIVE,
    SETTING_CANCEL,
    SETTINGS,
};

/* The keys of `match`: each selector, then this. */
enum {
    MATCH_TO = SELECTORS,
    MATCH_KEYS
};

struct rule {
    char *name;
    char *service;            /* NULL: the executable's name */
    struct position position; /* no file for a rule made of flags */
    name_list patterns;       /* grouped by selector */
    destination_list to;
    enum mode mode;
    uint64_t setting_ns[SETTINGS]; /* 0: not set */
    unsigned barred_protocols;     /* as in the terms; see rule_set_protocol() */
    enum replay replay;
    struct {
        uint32_t set; /* in the policy's book; 0: none */
        uint64_t longest_ns;
    } commands;
    char *credentials;         /* a path, or NULL */
    struct guard_terms guards; /* the part that its keys give */
    bool shows_stack;
};

/* A connection, as rules see it. */
struct subject {
    const name_list *names; /* of its process */
    struct endpoint dialled;
    uint32_t host_hash;      /* of a name that led to that address earlier, or 0 */
    const name_list *frames; /* of the stack that opened it; NULL while that is not known */
};

const char *setting_key(int setting);
int setting_parse(int setting, const char *text, uint64_t *ns);

/* A sentence, to free, on a deadline that is probably in the wrong unit, or NULL. */
char *deadline_slip(const char *key, uint64_t ns);

/* A sentence, to free, on why a setting is probably a mistake, or NULL. */
char *setting_doubt(const uint64_t setting_ns[SETTINGS], int setting);

void rule_free(struct rule *rule);
void rule_set_protocol(struct rule *rule, enum protocol protocol);
bool rule_has_settings(const struct rule *rule);
bool rule_has_guards(const struct rule *rule);

/* What its guards are known by, or 0 if it has none. */
uint64_t rule_guard_hash(const struct rule *rule);

/* The longest that it lets a call wait for its reply, or 0. */
uint64_t rule_bound_ns(const struct rule *rule);
bool rule_selects_process(const struct rule *rule, const name_list *names);
bool rule_selects_stack(const struct rule *rule);

/* Whether it selects by stack, or shows it. */
bool rule_needs_stack(const struct rule *rule);

/* Whether it has a setting that, for want of a port in `to`, applies only to known requests. */
bool rule_guesses_requests(const struct rule *rule);

/* A sentence, to free, that names those settings. */
char *rule_describe_guessing(const struct rule *rule);

/* The keys that need to see a protocol's messages. */
enum traffic_key {
    TRAFFIC_COMMANDS,
    TRAFFIC_TRANSACTION,
    TRAFFIC_CANCEL,
    TRAFFIC_KEYS,
};

/* The key's name if the rule sets it, or else NULL. */
const char *rule_traffic_key(const struct rule *rule, enum traffic_key key);
bool traffic_key_suits(enum traffic_key key, enum protocol protocol);

/* A sentence, to free, on why such a key is probably a mistake in this rule, or NULL. */
char *rule_doubt(const struct rule *rule, enum traffic_key key);

/* Fills in all of the terms but the rule's place in its policy. Without names, any process fits. */
enum match rule_match(const struct rule *rule, const struct subject *subject, struct terms *terms);
