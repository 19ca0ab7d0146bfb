/* Putting terms on a connection that is already open, and showing what that would do. */
#include "record.h"

/* By then a socket that was being closed as it was adopted shows it, and the timer forgets it. */
#define RECHECK_NS NS_PER_S

/* Not a context argument: older verifiers refuse the pointers into one that clang makes. */
struct adopt_call adopt_argument;
struct event_record previewed_event;

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct record);
} preview_record SEC(".maps");

static __noinline void resume_clocks(struct record *record, bool has_reader, bool trusts_sent_last)
{
    struct clocks *clocks = &record->clocks;
    __u64 waited[DEADLINE_KINDS];
    struct history history;

    socket_history(record->socket_address, &history);
    history_waits(&history, waited);
    /* Nothing records when data was queued behind a closed window. */
    if (history.edges.window_closed && waited[DEADLINE_WRITE])
        waited[DEADLINE_WRITE] = 1;

    const __u64 now = bpf_ktime_get_ns();

    clocks->dialogue.is_midstream = history.has_sent || history.has_received;
    clocks->dialogue.has_spoken |= clocks->dialogue.is_midstream;
    /* A live packet overrules the snapshot. */
    if (LOAD(clocks->gate))
        return;
    if (!has_reader && !trusts_sent_last && !waited[DEADLINE_ACK])
        waited[DEADLINE_RESPONSE] = waited[DEADLINE_TOTAL] = 0;
    if (waited[DEADLINE_RESPONSE]) {
        clocks->request_is_open = true;
        clocks->request_start = clocks->request_end = history.edges.write_seq - history.sent_fin;
        clocks->reply_start = history.edges.rcv_nxt;
    }
    for (int kind = 0; kind < DEADLINE_KINDS; kind++) {
        const __u64 since = waited[kind] ? since_from(now - waited[kind]) : 0;

        __sync_val_compare_and_swap(&clocks->since[kind], 0, since);
    }
}

static __always_inline void describe(struct record *record, const struct adopt_call *call)
{
    record->head.dialled = call->row.id.remote;
    record->head.owner = call->row.owner;
    resume_clocks(record, call->reader.kernel_tid, call->trusts_sent_last);

    const struct receive_call *blocked =
        bpf_map_lookup_elem(&receive_calls, &(__u32){call->reader.kernel_tid});

    if (blocked && record->clocks.since[DEADLINE_RESPONSE]) {
        record->reader = call->reader.kernel_tid;
        record->usage.own_timeout_ns = blocked->own_timeout_ns;
    }
    /* Its request may be any of the rule's commands. */
    if (record->clocks.since[DEADLINE_RESPONSE] && call->terms.command_set) {
        const __u64 longest = call->terms.longest_command_ns;
        const __u64 total = call->terms.limit_ns[DEADLINE_TOTAL];

        record->clocks.limit_at_start[DEADLINE_RESPONSE] = longest;
        record->clocks.limit_at_start[DEADLINE_TOTAL] =
            total ? total + longest - call->terms.limit_ns[DEADLINE_RESPONSE] : 0;
    }
}

/* Nothing records when a thread blocked, so a wait that the hook did not see counts from now. */
static __always_inline void resume_read(struct record *record, const struct adopt_call *call)
{
    const bool was_timed = record->clocks.terms.limit_ns[DEADLINE_READ];

    if (!call->reader.kernel_tid || !call->terms.limit_ns[DEADLINE_READ] || was_timed)
        return;
    STORE(record->clocks.since[DEADLINE_READ], since_from(bpf_ktime_get_ns()));
    record->clocks.limit_at_start[DEADLINE_READ] = 0;
    STORE(record->reader, call->reader.kernel_tid);
}

/* Returns 1 when the socket is tracked afterwards. */
SEC("syscall")
int adopt_socket(void *unused)
{
    const struct adopt_call *call = &adopt_argument;
    const __u64 cookie = call->row.id.cookie, address = call->row.socket_address;
    struct record *record = bpf_map_lookup_elem(&records, &cookie);

    if (!record) {
        record = record_create(cookie, address);
        if (!record)
            return 0;
        if (!socket_is_held(address, cookie)) {
            record_forget(record, cookie);
            return 0;
        }
        describe(record, call);
        timer_arm(record, bpf_ktime_get_ns() + RECHECK_NS);
    }
    resume_read(record, call);
    record_take_terms(record, &call->terms);
    return 1;
}

/* Returns 1, with previewed_event filled in, when these terms would abort the socket right now. */
SEC("syscall")
int preview_socket(void *unused)
{
    const struct adopt_call *call = &adopt_argument;
    const __u64 cookie = call->row.id.cookie;
    const struct record *tracked = bpf_map_lookup_elem(&records, &cookie);
    struct record *record = bpf_map_lookup_elem(&preview_record, &(__u32){0});
    struct wait wait = {};

    if (!record)
        return 0;
    record->socket_address = call->row.socket_address;
    if (tracked) {
        bpf_probe_read_kernel(&record->clocks, sizeof(record->clocks), &tracked->clocks);
        record->head = tracked->head;
        record->reader = tracked->reader;
    } else {
        __builtin_memset(&record->clocks, 0, sizeof(record->clocks));
        describe(record, call);
    }
    resume_read(record, call);
    clocks_carry_limits(&record->clocks, record->clocks.terms.mode, &call->terms.for_clocks);
    calls_carry_limits(&record->clocks, record->clocks.terms.mode, &call->terms.for_clocks);
    record_copy_terms(record, &call->terms);
    record->clocks.terms.mode = call->terms.mode;
    record_review(record);
    timer_earliest_wait(&record->clocks, &wait);

    const __u64 now = bpf_ktime_get_ns();

    if (now < wait.due || weigh_wait(record, cookie, &wait) != EVIDENCE_CONFIRMS)
        return 0;
    report_describe(&previewed_event, record, &call->row.id, &wait, now);
    previewed_event.action = ACTION_OBSERVED;
    return 1;
}
