/* Socket calls: tracking starts at connect() and ends at close(). */
#include "forecast.h"
#include "measure.h"
#include "record.h"
#include "replay.h"
#include "stacks.h"
#include "waits.h"

#define REFUSE 0
#define ALLOW 1
#define SO_ERROR 4
#define SOCKOPT_BUFFER_SIZE 4096

/* A client that races two addresses drops the slower one sooner than this (RFC 8305). */
#define SHORTEST_FAILED_CONNECT_NS (250 * NS_PER_MS)

/* A close that comes sooner follows a goodbye. */
#define SHORTEST_GIVE_UP_NS NS_PER_MS

static __always_inline bool is_reconnect(struct record *record, const struct task_struct *task,
                                         struct step *step)
{
    if (!replay_is_guarded(record) || !replay_is_possible(step))
        return false;

    const struct wait wait = {.since = trace_claim(record, TRACE_CALLER, task->pid)
                                           ?: trace_claim(record, TRACE_CALLER, 0),
                              .kind = KIND_REPLAY};

    if (wait.since)
        report_event(record, &wait, NULL, ACTION_REFUSED);
    return wait.since;
}

static __always_inline int refuse(void)
{
    bpf_set_retval(-ECONNREFUSED);
    return REFUSE;
}

/* Returns whether the connect may go ahead. `applicant` gets the address that it is to go to. */
static __always_inline int track(struct bpf_sock_addr *call, struct terms_key *key,
                                 struct applicant *applicant)
{
    const struct tcp_sock *tcp = bpf_skc_to_tcp_sock(call->sk);
    const struct task_struct *task = bpf_get_current_task_btf();
    __u64 cookie;

    if (!tcp)
        return ALLOW;

    /* A socket whose connect failed may be used again, to any address. */
    struct record *record = socket_record(tcp, &cookie);

    if (record)
        record_forget(record, cookie);
    if (!is_selected(task))
        return ALLOW;
    fill_terms_key(task, NULL, key);

    struct terms *terms = bpf_map_lookup_elem(&cached_terms, key);

    if (terms && terms->mode == MODE_UNTRACKED)
        return ALLOW;
    /* The kernel's own sockets (MPTCP subflows, NFS) only borrow the caller's context. */
    if (BPF_CORE_READ_BITFIELD_PROBED(&tcp->inet_conn.icsk_inet.sk, sk_kern_sock)) {
        if (bpf_core_field_exists(tcp->is_mptcp) && tcp->is_mptcp)
            count(COUNTER_MPTCP);
        return ALLOW;
    }

    struct usage usage = {};

    describe_owner(task, &applicant->owner);
    if (terms)
        applicant->guard = terms->guard;
    else if (may_guard && has_guards)
        forecast_guard(key, &applicant->guard);
    usage.awaits_guard = !terms && !applicant->guard.rule;
    if (may_guard && applicant->guard.rule && guards_admit(applicant, &usage))
        return refuse();
    cookie = bpf_get_socket_cookie(call);
    record = record_create(cookie, address_of(tcp));
    if (!record) {
        if (has_ticket(&usage))
            guards_leave(&usage);
        return ALLOW;
    }
    record->usage = usage;
    record->head.dialled = key->dialled;
    record->head.owner = applicant->owner;

    struct step step = {};

    if (terms) {
        record_copy_terms(record, terms);
        record->clocks.terms.mode = terms->mode;
    }
    if (is_reconnect(record, task, &step)) {
        record_forget(record, cookie);
        return refuse();
    }
    record->clocks.dialogue.has_greeted_before =
        !record->clocks.terms.barred_protocols && trace_find(record, TRACE_GREETING, 0);
    /* A reload that began since the look-up may have missed this record. */
    const bool is_settled =
        terms && record_join_route(record) && LOAD(generation) == key->generation;

    if (is_settled) {
        keepalive_schedule(record);
    } else {
        record->clocks.terms.mode = MODE_PENDING;
        timer_arm(record, step_now(&step) + ASK_AGAIN_NS);
    }
    if (!(stack_is_wanted(terms) && stack_send(&record->head, record->socket_address, key)) &&
        !is_settled)
        report_need(record, NOTICE_NEEDS_TERMS, key);
    /* The first SYN starts this again, unless a firewall on this host drops it. */
    clock_start(&record->clocks, DEADLINE_CONNECT, &step);
    timer_finish_step(record, &step);
    if (measures_are_on())
        measure_occurrence(&record->head, SEEN_CONNECTS, 0);
    return ALLOW;
}

SEC("cgroup/connect4")
int on_connect4(struct bpf_sock_addr *call)
{
    struct terms_key key = {.dialled.port = bpf_ntohs(call->user_port)};

    endpoint_set_ipv4(&key.dialled, call->user_ip4);

    struct applicant applicant = {.peer = key.dialled, .is_ipv4_only = true};
    const int verdict = track(call, &key, &applicant);

    call->user_ip4 = applicant.peer.address[3];
    call->user_port = bpf_htons(applicant.peer.port);
    return verdict;
}

SEC("cgroup/connect6")
int on_connect6(struct bpf_sock_addr *call)
{
    struct terms_key key = {
        .dialled = {
            .address = {call->user_ip6[0], call->user_ip6[1], call->user_ip6[2], call->user_ip6[3]},
            .port = bpf_ntohs(call->user_port),
        }};
    struct applicant applicant = {.peer = key.dialled};
    const int verdict = track(call, &key, &applicant);

    call->user_ip6[0] = applicant.peer.address[0];
    call->user_ip6[1] = applicant.peer.address[1];
    call->user_ip6[2] = applicant.peer.address[2];
    call->user_ip6[3] = applicant.peer.address[3];
    call->user_port = bpf_htons(applicant.peer.port);
    return verdict;
}

static __always_inline void take_close(struct record *record)
{
    const bool is_exiting = bpf_get_current_task_btf()->flags & PF_EXITING;
    const bool was_connecting = LOAD(record->clocks.since[DEADLINE_CONNECT]);
    const __u64 waited = wait_so_far(record, was_connecting ? DEADLINE_CONNECT : DEADLINE_RESPONSE);
    enum ending ending = waited < SHORTEST_GIVE_UP_NS ? ENDING_CLOSED
                         : is_exiting                 ? ENDING_ABANDONED
                                                      : ENDING_GIVEN_UP;

    /* If it is not waiting any more, the kernel has given up: there was no route, or no answer. */
    if (was_connecting)
        ending = waited >= SHORTEST_FAILED_CONNECT_NS ||
                         SOCK_FIELD(record->socket_address, __sk_common.skc_state) == BPF_TCP_CLOSE
                     ? ENDING_NO_CONNECTION
                     : ENDING_CLOSED;
    if (record->usage.doubted_since)
        outcomes_settle_doubt(PARTS_OF(record), 0);
    outcomes_on_end(PARTS_OF(record), ending, waited);
}

SEC("cgroup/sock_release")
int on_release(struct bpf_sock *socket)
{
    if (socket->protocol != IPPROTO_TCP)
        return ALLOW;

    const __u64 cookie = bpf_get_socket_cookie(socket);
    struct record *record = bpf_map_lookup_elem(&records, &cookie);
    struct step step = {};
    bool sent_fin;

    if (!record)
        return ALLOW;
    if (outcomes_matter(record))
        take_close(record);
    /* A call that the application gave up on is slow too. */
    review_clocks(&record->clocks);
    clocks_end_response(&record->clocks, &step);
    if (step.slow.since && record->clocks.terms.slow_ns == step.slow.limit &&
        socket_phase(record->socket_address, &sent_fin) == PHASE_OPEN)
        report_event(record, &step.slow, &(struct segment){}, ACTION_OBSERVED);
    record_forget(record, cookie);
    return ALLOW;
}

/* Clients retry after ECONNABORTED, but take ETIMEDOUT from a connect for what it is. */
SEC("cgroup/getsockopt")
int on_getsockopt(struct bpf_sockopt *call)
{
    int *error = call->optval;

    /* Zero leaves the caller's buffer alone; early 6.1 kernels fail long options otherwise. */
    if (call->optlen > SOCKOPT_BUFFER_SIZE)
        call->optlen = 0;
    if (call->level != SOL_SOCKET || call->optname != SO_ERROR ||
        (void *)(error + 1) > call->optval_end || *error != ECONNABORTED)
        return ALLOW;

    const __u64 cookie = socket_cookie_at(address_of(call->sk));
    const struct record *record = bpf_map_lookup_elem(&records, &cookie);

    if (record && record->connect_timed_out)
        *error = ETIMEDOUT;
    return ALLOW;
}
