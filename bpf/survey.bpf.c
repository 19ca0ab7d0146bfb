/* Listing connections and blocked threads. */
#include "process.h"
#include "receive_call.h"
#include "stacks.h"

/*
 * An accepted socket is a copy of its listener, backlog limit and all, and TCP notes the device
 * that it came in on in a multicast field. Neither is ever set on a socket that dialled.
 */
static __always_inline bool was_accepted(__u64 address)
{
    const struct inet_sock *inet = (void *)address;

    if (SOCK_FIELD(address, sk_max_ack_backlog) || BPF_CORE_READ(inet, mc_index))
        return true;
    return bpf_core_field_exists(struct ipv6_pinfo, mcast_oif) &&
           BPF_CORE_READ(inet, pinet6, mcast_oif);
}

/* Not a context argument, for the reason given in adopt.bpf.c. */
struct socket_row described_socket;

static __always_inline __u32 socket_inode(__u64 address)
{
    return SOCK_FIELD(address, sk_socket, file, f_inode, i_ino);
}

static __always_inline bool is_connection(__u8 state)
{
    return state != BPF_TCP_CLOSE && state != BPF_TCP_LISTEN;
}

/* Returns 1 unless the connection has ended since it was listed. */
SEC("syscall")
int describe_socket(void *unused)
{
    struct socket_row *row = &described_socket;
    const __u64 address = row->socket_address;
    struct history history;

    socket_identify(address, &row->id);
    socket_locate(address, &row->where);
    row->cgroup_id = live_cgroup_id(SOCK_FIELD(address, sk_cgrp_data.cgroup));
    row->is_mptcp = SOCK_FIELD(address, sk_protocol) == IPPROTO_MPTCP;
    if (!row->is_mptcp) {
        socket_traffic(address, &row->traffic);
        socket_history(address, &history);
        history_waits(&history, row->waited_ns);
        row->quiet_ns =
            history_at_least(&history, history_shorter(history.sent_age, history.received_age));
    }
    /* Last: if the memory is still this socket's, then so it was for all that has been read. */
    keep_order();
    return is_connection(SOCK_FIELD(address, __sk_common.skc_state)) &&
           socket_inode(address) == row->inode;
}

/* Lists other processes' descriptors too: a socket that one of them shares is not ours alone. */
SEC("iter/task_file")
int list_sockets(const struct bpf_iter__task_file *item)
{
    const struct task_struct *task = item->task;
    struct file *file = item->file;

    if (!task || !file || (__u32)task->tgid == own_kernel_pid)
        return 0;

    const struct socket *socket = bpf_sock_from_file(file);
    struct sock *sock = socket ? socket->sk : NULL;

    if (!sock)
        return 0;

    const __u16 family = sock->__sk_common.skc_family;

    if ((family != AF_INET && family != AF_INET6) || socket->type != SOCK_STREAM ||
        (sock->sk_protocol != IPPROTO_TCP && sock->sk_protocol != IPPROTO_MPTCP) ||
        !is_connection(sock->__sk_common.skc_state))
        return 0;

    struct descriptor_row row = {.socket_address = address_of(sock)};

    if (was_accepted(row.socket_address))
        return 0;
    /* A socket stays in the cgroup where it was made, which may lie outside the scope. */
    if (is_selected(task) && (!scope_cgroup_id || cgroup_is_in_scope(sock->sk_cgrp_data.cgroup))) {
        row.inode = socket_inode(row.socket_address);
        row.fd = item->fd;
        describe_owner(task, &row.owner);
    }
    bpf_seq_write(item->meta->seq, &row, sizeof(row));
    return 0;
}

SEC("iter.s/task")
int find_blocked_threads(const struct bpf_iter__task *item)
{
    struct task_struct *task = item->task;

    if (!task || !is_selected(task) || !is_asleep(task))
        return 0;

    const struct pt_regs *registers = (void *)bpf_task_pt_regs(task);
    const long number = syscall_number(registers);
    struct thread_row row = {.tid = visible_id(task),
                             .kernel_tid = task->pid,
                             .pid = visible_id(task->group_leader),
                             .exec_count = task->group_leader->self_exec_id,
                             .sleeps = task->nvcsw};

    if (!is_receive_call(number) || (is_poll_call(number) && !may_read_memory(task)))
        return 0;
    row.socket_address = socket_behind_file(receive_call_file(task, registers, number, task));
    if (!row.socket_address)
        return 0;
    row.top = stack_top_of(registers);

    const struct receive_call call = {
        .socket_address = row.socket_address,
        .own_timeout_ns = receive_call_timeout_ns(row.socket_address, registers, number, task),
        .task_address = address_of(task)};

    /* If the syscall hook has seen this thread, it knows better. */
    bpf_map_update_elem(&receive_calls, &row.kernel_tid, &call, BPF_NOEXIST);
    bpf_seq_write(item->meta->seq, &row, sizeof(row));
    return 0;
}
