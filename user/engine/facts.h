/* What /proc says about the processes that open connections. */
#pragma once

#include "engine/service.h"
#include "policy/policy.h"
#include "selection.h"

#define LABEL_SLOTS 4096

/* Where a process runs. Kept from its connect, since it may be gone by the time of its event. */
struct labels {
    struct owner owner;
    char *unit, *container; /* NULL when unknown */
    struct service service;
    char *calls_as; /* the `service` of the first rule that named one of its connections, or NULL */
};

/* `rule` may be NULL. */
static inline const char *labels_service(const struct labels *labels, const struct rule *rule)
{
    return rule && rule->service ? rule->service : labels->service.name;
}

struct facts {
    name_list names; /* of the latest process, as connections come in bursts */
    uint64_t memo;
    bool is_readable;
    int hindrance; /* why not, if that may pass: -EAGAIN for a stall, or a shortage; else 0 */
    struct labels labels[LABEL_SLOTS];
};

/*
 * The names that the policy asks about, valid until the next call, or NULL when the process cannot
 * be read. `key`, if not NULL, is what the kernel saw at a connect, and overrules what /proc says
 * by now. Nothing is read again for the same owner and key, or else the same `occasion`.
 */
const name_list *facts_names(struct facts *facts, const struct policy *policy,
                             const struct owner *owner, const struct terms_key *key,
                             uint64_t occasion);
struct labels *facts_labels(struct facts *facts, const struct owner *owner);
void facts_free(struct facts *facts);
