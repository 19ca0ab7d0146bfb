/* Programs that a cancelling thread runs. */
#include "options.h"
#include "statements.h"

/* Returns NULL when the table is full, or the socket has been forgotten. */
static __always_inline struct cancel *find_or_create(const struct record *record, __u64 cookie)
{
    bpf_map_update_elem(&cancels, &cookie, &(struct cancel){}, BPF_NOEXIST);
    if (LOAD(record->membership) == ROUTE_LEFT)
        bpf_map_delete_elem(&cancels, &cookie);
    return bpf_map_lookup_elem(&cancels, &cookie);
}

static __always_inline void hold(struct cancel *cancel)
{
    /* An exchange, so that new bytes either meet it or show in the write_seq that is read next. */
    __sync_lock_test_and_set(&cancel->held_until, bpf_ktime_get_ns() + CANCEL_LEASE_MS * NS_PER_MS);
}

static __always_inline enum cancel_state release(const struct record *record, struct cancel *cancel)
{
    __sync_lock_test_and_set(&cancel->held_until, 0);
    return LOAD(record->clocks.is_withheld) ? CANCEL_RELEASED_WITH_DATA : CANCEL_RELEASED;
}

static __always_inline enum cancel_state begin(struct record *record, struct cancel *cancel,
                                               __u32 statement)
{
    hold(cancel);

    const struct wait wait = cancel_wait(record);

    if (record->clocks.dialogue.asked != statement || wait.due == NEVER ||
        record->clocks.terms.mode != MODE_ENFORCE || !cancel_has_one_target(record) ||
        TCP_FIELD(record->socket_address, write_seq) != record->clocks.dialogue.out.next ||
        clocks_are_fenced(&record->clocks) ||
        weigh_wait(record, record->head.cookie, &wait) == EVIDENCE_REFUTES)
        return release(record, cancel);
    STORE(cancel->killed_at, 0);
    STORE(cancel->since, wait.since);
    return CANCEL_WAITING;
}

/* Returns an enum cancel_state. */
SEC("syscall")
int move_cancel(const struct cancel_call *call)
{
    const __u64 cookie = call->cookie;
    const __u32 statement = call->statement, move = call->move;
    struct record *record = bpf_map_lookup_elem(&records, &cookie);
    bool sent_fin;

    if (!record || record->cancelled != statement ||
        socket_phase(record->socket_address, &sent_fin) == PHASE_CLOSED)
        return CANCEL_NEEDLESS;

    struct cancel *cancel = find_or_create(record, cookie);

    if (!cancel)
        return CANCEL_NEEDLESS;
    if (move == CANCEL_BEGIN)
        return begin(record, cancel, statement);
    if (move == CANCEL_RENEW)
        hold(cancel);
    if (move == CANCEL_RENEW || move == CANCEL_CHECK)
        return seq_after(statement, record->clocks.dialogue.answered) ? CANCEL_WAITING
                                                                      : CANCEL_ANSWERED;
    if (move != CANCEL_SETTLED) {
        STORE(cancel->since, 0);
    } else if (record->clocks.dialogue.protocol == PROTOCOL_MYSQL) {
        __sync_lock_test_and_set(&cancel->killed_at, bpf_ktime_get_ns());
        cancel_report_outcome(record);
    }
    /* The cancel may yet land, on whatever runs then. */
    if (move == CANCEL_IN_DOUBT && record->clocks.dialogue.failed != statement) {
        timer_doom(record, KIND_CANCEL);
        return CANCEL_RELEASED;
    }
    return release(record, cancel);
}

/* TCP would not try a refused segment again for 200 ms or more. Setting TCP_NODELAY does. */
SEC("iter/tcp")
int push_released(const struct bpf_iter__tcp *item)
{
    struct sock_common *common = item->sk_common;
    struct tcp_sock *tcp = common ? bpf_skc_to_tcp_sock(common) : NULL;
    __u64 cookie;
    const struct record *record = tcp ? socket_record(tcp, &cookie) : NULL;
    const struct cancel *cancel = record ? cancel_of(record) : NULL;

    if (!cancel || !record->clocks.is_withheld || cancel->held_until)
        return 0;

    const int had_no_delay = get_option(tcp, IPPROTO_TCP, TCP_NODELAY);

    set_option(tcp, IPPROTO_TCP, TCP_NODELAY, 1);
    if (!had_no_delay)
        set_option(tcp, IPPROTO_TCP, TCP_NODELAY, 0);
    return 0;
}
