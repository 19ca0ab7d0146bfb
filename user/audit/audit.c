#include "audit/audit.h"

#include "audit/figure.h"
#include "base/text.h"

#include <string.h>

/* Of the hosts' mean coverage. Scrapes of different hosts do not line up. */
#define USUAL_COVERAGE 0.8

typedef LIST(const struct profile *) profile_list;

static int by_service(const void *left, const void *right)
{
    return strcmp((*(const struct profile *const *)left)->dependency->service,
                  (*(const struct profile *const *)right)->dependency->service);
}

/* For each service, its dependency with the longest bound. */
static profile_list most_patient_calls(const struct audit *audit)
{
    SCOPED_MEMORY profile_list all = {0};
    profile_list patient = {0};

    list_each(entry, &audit->entries) {
        if (!profile_is_overflow(&entry->profile))
            list_append(&all, &entry->profile);
    }
    list_sort(&all, by_service);
    list_each(profile, &all) {
        const struct profile **last = patient.count ? &patient.items[patient.count - 1] : NULL;

        if (!last || by_service(last, profile))
            list_append(&patient, *profile);
        else if ((*profile)->bound_ns > (*last)->bound_ns)
            *last = *profile;
    }
    return patient;
}

static const struct profile *downstream_of(const struct entry *entry, const profile_list *patient)
{
    const struct profile *longest = NULL;

    list_each(callee, &entry->callees) {
        const struct dependency dependency = {.service = (char *)*callee};
        const struct profile wanted = {.dependency = &dependency}, *key = &wanted;
        const struct profile *const *found = list_search(patient, &key, by_service);

        /* Between replicas of one service, nothing tells which call leads to which. */
        if (found && strcmp(*callee, entry->profile.dependency->service) != 0 &&
            (!longest || (*found)->bound_ns > longest->bound_ns))
            longest = *found;
    }
    return longest;
}

static void find_all(struct audit *audit)
{
    SCOPED_MEMORY profile_list patient = most_patient_calls(audit);

    list_each(entry, &audit->entries) {
        const size_t first = audit->findings.count;

        findings_add(&audit->findings, &entry->profile, downstream_of(entry, &patient));
        for (size_t i = first; i < audit->findings.count; i++)
            entry->findings |= 1U << audit->findings.items[i].kind;
    }
    findings_sort(&audit->findings);
}

static const char *usual_policy(const struct scene *scene)
{
    SCOPED_MEMORY LIST(const char *) policies = {0};
    const char *usual = NULL;
    size_t most = 0, run = 0;

    list_each(host, &scene->hosts) {
        if (host->policy)
            list_append(&policies, host->policy);
    }
    list_sort(&policies, text_compare);
    list_each(policy, &policies) {
        run = run && !text_compare(policy, policy - 1) ? run + 1 : 1;
        if (run > most) {
            most = run;
            usual = *policy;
        }
    }
    return usual;
}

struct audit audit_of(const struct scene *scene, enum aim aim)
{
    struct audit audit = {.scene = scene, .aim = aim, .usual_policy = usual_policy(scene)};
    double covered = 0;

    list_each(dependency, &scene->dependencies) {
        const struct profile profile = profile_of(dependency);

        list_append(&audit.entries, (struct entry){.profile = profile,
                                                   .suggestion = suggestion_for(&profile, aim)});
    }
    list_each(link, &scene->links) {
        if (link->dependency < audit.entries.count)
            list_append(&audit.entries.items[link->dependency].callees, link->callee);
    }
    find_all(&audit);
    list_each(host, &scene->hosts)
        covered += host->coverage;
    audit.coverage = scene->hosts.count ? covered / (double)scene->hosts.count : 1;
    return audit;
}

void audit_free(struct audit *audit)
{
    list_each(entry, &audit->entries) {
        free(entry->suggestion.objection);
        free(entry->callees.items);
    }
    free(audit->entries.items);
    findings_free(&audit->findings);
}

static int worst_kind(const struct entry *entry)
{
    return __builtin_ctz(entry->findings | 1U << FINDING_KINDS);
}

static int worst_first(const void *left, const void *right)
{
    const struct entry *a = *(const struct entry *const *)left,
                       *b = *(const struct entry *const *)right;

    return COMPARE(worst_kind(a), worst_kind(b))
               ?: COMPARE(b->profile.calls, a->profile.calls) ?: COMPARE(a, b);
}

entry_order audit_worst_first(const struct audit *audit)
{
    entry_order order = {0};

    list_each(entry, &audit->entries)
        list_append(&order, entry);
    list_sort(&order, worst_first);
    return order;
}

bool audit_policy_differs(const struct audit *audit, const struct host *host)
{
    return host->policy && strcmp(host->policy, audit->usual_policy) != 0;
}

char *audit_describe_host(const struct audit *audit, const struct host *host)
{
    char *text = NULL;

    if (host->state == HOST_SILENT)
        text = host->silent_ns ? text_format("silent for %s", figure_duration(host->silent_ns).text)
                               : text_format("silent");
    if (audit_policy_differs(audit, host))
        text_append(&text, "%sruns policy %.16s, not the usual %.16s", text ? "; " : "",
                    host->policy, audit->usual_policy);
    if (host->coverage < audit->coverage * USUAL_COVERAGE)
        text_append(&text, "%shas data for %s of the period", text ? "; " : "",
                    figure_share(host->coverage).text);
    return text;
}

char *audit_describe(const struct audit *audit)
{
    const size_t dependencies = audit->entries.count, hosts = audit->scene->hosts.count;
    uint64_t calls = 0;

    list_each(entry, &audit->entries)
        calls += entry->profile.calls;

    char *text =
        text_format("%s dependenc%s and %s answered call%s in %s", figure_count(dependencies).text,
                    dependencies == 1 ? "y" : "ies", figure_count(calls).text, plural(calls, "s"),
                    figure_duration(audit->scene->period_ns).text);

    if (hosts)
        text_append(&text, " on %s host%s, with data for %s of that time", figure_count(hosts).text,
                    plural(hosts, "s"), figure_share(audit->coverage).text);
    return text;
}
