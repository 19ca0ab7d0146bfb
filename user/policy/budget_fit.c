#include "policy/budget_fit.h"

#include <string.h>
#include <sys/param.h>

#define LEAST_SHARE_NS (10 * NS_PER_US)
#define BEYOND_ANY_TOTAL_NS (NS_PER_S * 3600 * 24 * 500) /* and small enough to multiply */

/* The deadlines on a wait for a reply. The first that is set bounds the call. */
static const int waits[] = {DEADLINE_TOTAL, DEADLINE_RESPONSE, DEADLINE_READ};

int budget_longest_key(const uint64_t setting_ns[SETTINGS])
{
    for (size_t i = 0; i < COUNT_OF(waits); i++) {
        if (setting_ns[waits[i]])
            return waits[i];
    }
    return DEADLINE_RESPONSE;
}

int budget_soonest_key(const uint64_t setting_ns[SETTINGS])
{
    int soonest = budget_longest_key(setting_ns);

    for (size_t i = 0; i < COUNT_OF(waits); i++) {
        if (setting_ns[waits[i]] && setting_ns[waits[i]] < setting_ns[soonest])
            soonest = waits[i];
    }
    return soonest;
}

uint64_t budget_ahead_of_cancel_ns(const uint64_t setting_ns[SETTINGS])
{
    const uint64_t response = setting_ns[DEADLINE_RESPONSE], total = setting_ns[DEADLINE_TOTAL];
    const uint64_t first = response && (!total || response < total) ? response : total;

    return setting_ns[SETTING_CANCEL] >= first ? first : 0;
}

static uint64_t deadline_ns(const struct hop *hop, int (*key)(const uint64_t *setting_ns))
{
    const struct rule *rule = hop->rule;

    return rule->mode == MODE_IGNORE ? 0 : rule->setting_ns[key(rule->setting_ns)];
}

uint64_t hop_cost_ns(const struct hop *hop)
{
    return hop->attempts * deadline_ns(hop, budget_longest_key);
}

uint64_t hop_room_ns(const struct budget *budget, const struct hop *hop)
{
    return hop == budget->chain.items ? budget->total_ns : deadline_ns(hop - 1, budget_soonest_key);
}

bool hop_fits(const struct budget *budget, const struct hop *hop)
{
    const uint64_t cost = hop_cost_ns(hop), room = hop_room_ns(budget, hop);

    return cost && (!room || cost <= room);
}

bool budget_fits(const struct budget *budget)
{
    list_each(hop, &budget->chain) {
        if (!hop_fits(budget, hop))
            return false;
    }
    return true;
}

/* Down to two digits, which takes off under a tenth. */
static uint64_t tidy(uint64_t ns)
{
    uint64_t step = NS_PER_US;

    while (ns / step >= 100)
        step *= 10;
    return ns - ns % step;
}

/* A deadline that holds this, with some time for the callee's own work. */
static uint64_t around(uint64_t cost_ns, uint64_t most_ns)
{
    const uint64_t ns = tidy(MIN(cost_ns + cost_ns / 8, most_ns));

    return ns < cost_ns ? MIN(cost_ns, most_ns) : ns;
}

/* Brings a hop's settings between what the hop below takes and its own deadline. */
static void adjust(uint64_t setting_ns[SETTINGS], uint64_t below_ns, uint64_t ns)
{
    setting_ns[budget_longest_key(setting_ns)] = ns;
    for (size_t i = 0; i < COUNT_OF(waits); i++) {
        uint64_t *wait = &setting_ns[waits[i]];

        *wait = *wait && *wait < below_ns ? around(below_ns, ns) : MIN(*wait, ns);
    }

    const uint64_t ahead_ns = budget_ahead_of_cancel_ns(setting_ns);

    if (ahead_ns)
        setting_ns[SETTING_CANCEL] = tidy(ahead_ns * 2 / 3);
}

bool budget_split(const struct budget *budget, struct split *split)
{
    const struct hop *hops = budget->chain.items;
    const size_t count = budget->chain.count;
    uint64_t now[MAX_HOPS], ns[MAX_HOPS], below = 0, room = budget->total_ns;

    /* From the bottom: what each hop would need for those below it to stay as they are. */
    for (size_t i = count; i--; below = ns[i] * hops[i].attempts) {
        memcpy(split->setting_ns[i], hops[i].rule->setting_ns, sizeof(split->setting_ns[i]));
        now[i] = split->setting_ns[i][budget_longest_key(split->setting_ns[i])];
        ns[i] = below > now[i] ? around(below, BEYOND_ANY_TOTAL_NS) : now[i] ?: NS_PER_MS;
    }
    /* From the top: that, if there is room. Otherwise, or for want of a deadline, a share. */
    for (size_t i = 0; i < count; room = ns[i++]) {
        const uint64_t most = room / hops[i].attempts, share = tidy(most - most / 10);
        const uint64_t kept = ns[i] <= most ? ns[i] : now[i] <= most ? now[i] : 0;

        if (now[i] && ns[i] <= most)
            continue;
        ns[i] = kept > share ? kept : share;
        if (ns[i] < LEAST_SHARE_NS)
            return false;
    }
    below = 0;
    for (size_t i = count; i--; below = ns[i] * hops[i].attempts)
        adjust(split->setting_ns[i], below, ns[i]);
    return true;
}

bool split_names(const struct split *split, const struct budget *budget, size_t hop, int setting)
{
    return setting == budget_longest_key(split->setting_ns[hop]) ||
           split->setting_ns[hop][setting] != budget->chain.items[hop].rule->setting_ns[setting];
}

struct duration_text split_spell(uint64_t ns)
{
    struct duration_text spelling = duration_format(ns);
    const bool is_in_seconds = ns % NS_PER_S == 0;
    uint64_t read_back;

    if (duration_parse(spelling.text, &read_back) || read_back != ns)
        snprintf(spelling.text, sizeof(spelling.text), is_in_seconds ? "%llus" : "%lluus",
                 ns / (is_in_seconds ? NS_PER_S : NS_PER_US));
    return spelling;
}
