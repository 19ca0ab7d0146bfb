/* The read deadline's hook. It runs for every syscall on the host, so it leaves early. */
#include "process.h"
#include "receive_call.h"
#include "timer.h"

/*
 * A pool's check for a stale connection has a timeout too, but no reply to wait for. A read with
 * none shows nothing once the reply is there: the caller may have waited in select or epoll.
 */
static __always_inline bool shows_own_timeout(const struct record *record, __u64 timeout_ns)
{
    const __u64 address = record->socket_address;

    if (TCP_FIELD(address, rcv_nxt) != TCP_FIELD(address, copied_seq))
        return timeout_ns != NEVER && record->usage.was_answered;
    return LOAD(record->clocks.since[DEADLINE_RESPONSE]);
}

/*
 * Gives the address of the socket behind a file, and returns its record. A thread mostly reads the
 * file that it read last, which cannot have been freed while the socket has a record.
 */
static __always_inline struct record *follow_file(struct receive_call *call,
                                                  const struct file *file, __u64 *address)
{
    struct record *record =
        (__u64)file == call->file_address ? bpf_map_lookup_elem(&records, &call->cookie) : NULL;

    if (record) {
        *address = record->socket_address;
        return record;
    }
    *address = socket_behind_file(file);
    call->cookie = *address ? socket_cookie_at(*address) : 0;
    record = call->cookie ? bpf_map_lookup_elem(&records, &call->cookie) : NULL;
    call->file_address = record ? (__u64)file : 0;
    return record;
}

SEC("tp_btf/sys_enter")
int on_syscall(const __u64 *arguments)
{
    const struct pt_regs *registers = (void *)arguments[0];
    const long number = arguments[1];

    if (!is_receive_call(number))
        return 0;

    const struct task_struct *task = bpf_get_current_task_btf();
    const __u32 tid = task->pid;
    struct receive_call *call = bpf_map_lookup_elem(&receive_calls, &tid);

    if (!call) {
        if (!is_selected(task))
            return 0;

        const struct receive_call first = {.task_address = address_of(task)};

        bpf_map_update_elem(&receive_calls, &tid, &first, BPF_ANY);
        call = bpf_map_lookup_elem(&receive_calls, &tid);
        if (!call)
            return 0;
    }

    const struct file *file = receive_call_file(task, registers, number, NULL);
    __u64 address = 0;
    struct record *record = file ? follow_file(call, file, &address) : NULL;
    const __u64 own_timeout_ns =
        address ? receive_call_timeout_ns(address, registers, number, NULL) : 0;

    call->own_timeout_ns = own_timeout_ns;
    STORE(call->socket_address, address);
    if (!record)
        return 0;

    if (is_measuring && shows_own_timeout(record, own_timeout_ns))
        STORE(record->usage.own_timeout_ns, own_timeout_ns);
    STORE(record->reader, tid);
    /* Terms that bring a deadline later will time the read from then. */
    if (!clock_has_limit(&record->clocks, DEADLINE_READ) &&
        LOAD(record->clocks.terms.mode) != MODE_PENDING) {
        STORE(record->clocks.since[DEADLINE_READ], 0);
        return 0;
    }

    struct step step = {};

    clock_start(&record->clocks, DEADLINE_READ, &step);
    timer_finish_step(record, &step);
    return 0;
}
