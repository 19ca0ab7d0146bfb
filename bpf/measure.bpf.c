/* Counting what becomes of calls, for audits and metrics. */
#include "lookups.h"

#include "endpoints.h"
#include "measure.h"

/* How far past its caller's timeout a wait may run and still have been ended by it. */
#define TIMEOUT_SLACK_NS (20 * NS_PER_MS)

static __always_inline struct measures *measures_in(void *map, __u64 key)
{
    static const struct measures blank;
    struct measures *found = bpf_map_lookup_elem(map, &key);

    if (found)
        return found;
    bpf_map_update_elem(map, &key, &blank, BPF_NOEXIST);
    return bpf_map_lookup_elem(map, &key);
}

/* This core's own, so that no cache line is shared. */
static __noinline struct measures *measures_of(const struct record_head *head)
{
    if (!head)
        return NULL;

    const __u64 key = mix_endpoint(head->owner.start_ns ^ (__u64)head->owner.pid << 40 ^
                                       (__u64)head->rule.index << 24,
                                   &head->dialled) +
                      bpf_get_smp_processor_id();
    struct measures *found =
        LOAD(harvests) % 2 ? measures_in(&odd_measures, key) : measures_in(&even_measures, key);

    if (!found) {
        count(COUNTER_UNMEASURED);
        return NULL;
    }
    if (!found->head.cookie)
        found->head = *head;
    found->head.protocol = head->protocol ?: found->head.protocol;
    return found;
}

/* Without a branch, which would cost the verifier all that follows it twice. */
static __always_inline void keep_longer(__u64 *longest, __u64 ns)
{
    *longest += (ns - *longest) & -((*longest - ns) >> 63);
}

/* What the latest receive call showed of the caller's timeout counts once. */
static __always_inline void measure_own_timeout(struct measures *measures, struct usage *usage,
                                                __u64 waited_ns)
{
    const __u64 timeout = LOAD(usage->own_timeout_ns);

    if (!timeout)
        return;
    STORE(usage->own_timeout_ns, 0);
    if (timeout == NEVER) {
        measures->seen[SEEN_BLOCKED]++;
    } else if (waited_ns > timeout + timeout / 2 + TIMEOUT_SLACK_NS) {
        measures->outlasted_ns = timeout;
    } else {
        measures->own_timeout_ns = timeout;
        measures->timed_calls++;
    }
}

__noinline int measure_occurrence(const struct record_head *head, __u32 what, __u64 peer_idle_ns)
{
    struct measures *measures = measures_of(head);

    if (!measures)
        return 0;
    measures->seen[index_below(what, OCCURRENCES)]++;
    if (peer_idle_ns)
        measures->peer_idle_ns = peer_idle_ns;
    return 0;
}

__noinline int measure_replies(const struct record_head *head, struct usage *usage,
                               const struct replies *replies, __u64 waited_ns)
{
    struct measures *measures = usage && replies ? measures_of(head) : NULL;

    if (!measures)
        return 0;
    measures->server_errors += replies->errors;
    if (!replies->begun || !waited_ns)
        return 0;
    measures->answered[index_below(latency_bin(waited_ns), LATENCY_BINS)] += replies->begun;
    measures->answered_total_ns += waited_ns * replies->begun;
    keep_longer(&measures->longest_answered_ns, waited_ns);
    measure_own_timeout(measures, usage, waited_ns);
    return 0;
}

__noinline int measure_end(const struct record_head *head, struct usage *usage, __u32 ending,
                           __u64 waited_ns)
{
    struct measures *measures = usage ? measures_of(head) : NULL;

    if (!measures)
        return 0;
    keep_longer(&measures->longest_wait_ns, waited_ns);
    if (ending == ENDING_GIVEN_UP && waited_ns)
        measures->give_up_ns[measures->seen[SEEN_GAVE_UP]++ % GIVE_UPS_KEPT] = waited_ns;
    else if (ending == ENDING_NO_CONNECTION)
        measures->seen[SEEN_FAILED_CONNECTS]++;
    else if (ending == ENDING_RESET)
        measures->seen[SEEN_DROPPED]++;
    else if (ending == ENDING_CUT)
        measures->seen[SEEN_CUT]++;
    measure_own_timeout(measures, usage, waited_ns);
    return 0;
}

__noinline int measure_connection(RECORD_PARTS, __u64 waited_ns)
{
    struct measures *measures = clocks && usage ? measures_of(head) : NULL;

    if (!measures)
        return 0;
    measures->connections++;
    if (!waited_ns)
        return 0;
    waited_ns = clocks->extra_ns[0] ? 0 : waited_ns;
    measures->waiting[index_below(latency_bin(waited_ns) / BINS_PER_OCTAVE, OCTAVES)]++;
    keep_longer(&measures->oldest_wait_ns, waited_ns);
    measure_own_timeout(measures, usage, waited_ns);
    return 0;
}
