#include "audit/suggestion.h"

#include "audit/figure.h"
#include "base/text.h"

#include <sys/param.h>

/* Above two TCP retransmissions and most pauses for garbage collection. */
#define SHORTEST_GUARD_NS NS_PER_S

/* What scheduling and the network add, however quick the peer is. */
#define JITTER_NS (10 * NS_PER_MS)

#define SHORTEST_POLL_NS (500 * NS_PER_MS)
#define PEAK_BINS 3

const char *aim_name(enum aim aim)
{
    return aim == AIM_HANG_GUARD ? "hang guard" : "latency budget";
}

uint64_t round_up_tidily(uint64_t ns)
{
    static const unsigned tenths[] = {10, 15, 20, 25, 30, 40, 50, 60, 80};
    const uint64_t minute = 60 * NS_PER_S, hour = 60 * minute;

    for (uint64_t unit = ns > hour ? hour : ns > minute ? minute : NS_PER_MS;; unit *= 10) {
        for (size_t i = 0; i < COUNT_OF(tenths); i++) {
            if (unit / 10 * tenths[i] >= ns)
                return unit / 10 * tenths[i];
        }
    }
}

static uint64_t calls_in(const struct histogram *histogram, unsigned first, unsigned end)
{
    uint64_t calls = 0;

    for (unsigned bin = first; bin < end; bin++)
        calls += histogram->bins[bin];
    return calls;
}

/*
 * A server that holds requests until its own limit leaves a narrow peak, far from the quick calls.
 * Such calls can be few, but then they make up much of the waiting.
 */
static char *object_to_long_polling(const struct profile *profile)
{
    const struct histogram *answered = &profile->dependency->answered;

    for (unsigned last = LATENCY_BINS - 1; last >= latency_bin(SHORTEST_POLL_NS); last--) {
        if (!answered->bins[last])
            continue;

        const unsigned first = last + 1 - PEAK_BINS;
        const uint64_t peak = calls_in(answered, first, last + 1), ns = bin_middle_ns(last);
        const uint64_t valley = calls_in(answered, first - BINS_PER_OCTAVE, first);
        const uint64_t quick = calls_in(answered, 0, first - 2 * BINS_PER_OCTAVE);
        const bool matters =
            peak * 200 >= profile->calls ||
            (double)peak * (double)ns * 10 >= (double)profile->dependency->answered_total_ns;

        if (peak >= SEVERAL && valley * 2 <= peak && quick * 10 >= profile->calls && matters)
            return text_format("a second peak of %s calls near %s looks like long polling",
                               figure_count(peak).text, figure_duration(ns).text);
    }
    return NULL;
}

/* Calls that were ended unanswered, but for those closed too soon to hide a slow answer. */
static uint64_t cut_short(const struct profile *profile)
{
    const uint64_t *seen = profile->dependency->seen;
    const uint64_t early =
        profile_closes_above(profile, 0) - profile_closes_above(profile, profile->p50_ns);

    return seen[SEEN_CUT] + seen[SEEN_GAVE_UP] - MIN(early, seen[SEEN_GAVE_UP]);
}

static char *object(const struct profile *profile)
{
    const uint64_t ended = cut_short(profile), all = profile->calls + ended;

    if (profile_is_overflow(profile))
        return text_format("these are many dependencies, counted as one");
    if ((ended >= SEVERAL && ended * 100 > all) || profile_tail_is_cut(profile))
        return text_format("%s of %s calls were cut short by %s, so the slow end is unknown",
                           figure_count(ended).text, figure_count(all).text,
                           profile->dependency->seen[SEEN_CUT] * 2 > ended ? "curfew"
                                                                           : "the caller");
    if (profile->calls < ENOUGH_CALLS)
        return text_format("too few calls: %s answered, and it takes %d",
                           figure_count(profile->calls).text, ENOUGH_CALLS);
    return object_to_long_polling(profile);
}

/* Calls that were cut short count as slower than all that were answered. */
static uint64_t uncut_quantile_ns(const struct profile *profile, double share)
{
    const double scale = 1 + (double)cut_short(profile) / (double)profile->calls;

    return histogram_quantile_ns(&profile->dependency->answered, MIN(share * scale, 1));
}

static uint64_t least_deadline_ns(const struct profile *profile, enum aim aim)
{
    const uint64_t p99_ns = uncut_quantile_ns(profile, 0.99);
    const uint64_t p999_ns = uncut_quantile_ns(profile, 0.999);
    const uint64_t longest_ns =
        profile->dependency->longest_answered_ns ?: uncut_quantile_ns(profile, 1);

    if (aim == AIM_LATENCY_BUDGET)
        return MAX(p99_ns / 10 * 13, p99_ns + JITTER_NS);
    return MAX(MAX(4 * p999_ns, 2 * longest_ns), SHORTEST_GUARD_NS);
}

static double share_ended_by(const struct profile *profile, uint64_t ns)
{
    const struct dependency *dependency = profile->dependency;
    const uint64_t *seen = dependency->seen;
    const uint64_t all = profile->calls + seen[SEEN_GAVE_UP] + seen[SEEN_CUT] + dependency->hanging;
    const uint64_t ended = histogram_count_above(&dependency->answered, ns) +
                           profile_closes_above(profile, ns) +
                           (dependency->deadline_ns >= ns ? seen[SEEN_CUT] : 0) +
                           (dependency->oldest_wait_ns > ns ? dependency->hanging : 0);

    return (double)MIN(ended, all) / (double)all;
}

struct suggestion suggestion_for(const struct profile *profile, enum aim aim)
{
    struct suggestion suggestion = {.objection = object(profile)};

    if (!suggestion.objection) {
        suggestion.response_ns = round_up_tidily(least_deadline_ns(profile, aim));
        suggestion.would_end = share_ended_by(profile, suggestion.response_ns);
    }
    return suggestion;
}
