/*
 * Which socket a thread waits on. Only the entry to a receive call is hooked; whether the thread
 * is still inside it is looked up when a read deadline falls due.
 */
#pragma once

#include "socket.h"

#include <asm/fcntl.h>
#include <linux/poll.h>
#include <linux/time_types.h>

static __always_inline bool is_poll_call(long number)
{
    return number == __NR_ppoll || is_millisecond_poll(number);
}

static __always_inline bool is_receive_call(long number)
{
    return number == __NR_read || number == __NR_readv || number == __NR_recvfrom ||
           number == __NR_recvmsg || number == __NR_recvmmsg || is_poll_call(number);
}

static __always_inline const struct file *file_behind_fd(const struct task_struct *task, __u32 fd)
{
    const struct fdtable *table = task->files->fdt;
    const struct file *file = NULL;

    if (fd < table->max_fds)
        bpf_probe_read_kernel(&file, sizeof(void *), table->fd + fd);
    return file;
}

static __always_inline __u64 socket_behind_file(const struct file *file)
{
    if (!file || (BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) != S_IFSOCK)
        return 0;

    const struct socket *socket = BPF_CORE_READ(file, private_data);

    return (__u64)BPF_CORE_READ(socket, sk);
}

/* Copies from a thread's memory: `other` is NULL for the current one. */
static __always_inline long copy_from_thread(void *to, __u32 size, __u64 from,
                                             struct task_struct *other)
{
    return other ? bpf_copy_from_user_task(to, size, (void *)from, other, 0)
                 : bpf_probe_read_user(to, size, (void *)from);
}

static __always_inline __u64 poll_timeout_ns(const struct pt_regs *registers, long number,
                                             struct task_struct *other)
{
    const __u64 argument = registers->THIRD_ARGUMENT;
    struct __kernel_timespec timeout = {};

    if (is_millisecond_poll(number))
        return (int)argument < 0 ? NEVER : (__u32)argument * NS_PER_MS;
    if (!argument)
        return NEVER;
    copy_from_thread(&timeout, sizeof(timeout), argument, other);
    return timeout.tv_sec >> 32 ? NEVER : timeout.tv_sec * NS_PER_S + timeout.tv_nsec;
}

static __always_inline __u32 receive_flags(const struct pt_regs *registers, long number)
{
    const __u32 third = registers->THIRD_ARGUMENT, fourth = registers->FOURTH_ARGUMENT;

    if (number == __NR_recvmsg)
        return third;
    return number == __NR_recvfrom || number == __NR_recvmmsg ? fourth : 0;
}

/* The one file that a receive call may sleep on, or NULL. */
static __always_inline const struct file *receive_call_file(const struct task_struct *task,
                                                            const struct pt_regs *registers,
                                                            long number, struct task_struct *other)
{
    struct pollfd polled = {};

    if (receive_flags(registers, number) & MSG_DONTWAIT)
        return NULL;
    if (!is_poll_call(number)) {
        const struct file *file = file_behind_fd(task, registers->FIRST_ARGUMENT);

        return file && !(BPF_CORE_READ(file, f_flags) & O_NONBLOCK) ? file : NULL;
    }
    if ((__u32)registers->SECOND_ARGUMENT != 1 ||
        copy_from_thread(&polled, sizeof(polled), registers->FIRST_ARGUMENT, other))
        return NULL;
    if (!(polled.events & (POLLIN | POLLRDNORM)) || polled.events & (POLLOUT | POLLWRNORM))
        return NULL;
    return file_behind_fd(task, polled.fd);
}

static __always_inline __u64 receive_call_timeout_ns(__u64 socket_address,
                                                     const struct pt_regs *registers, long number,
                                                     struct task_struct *other)
{
    if (is_poll_call(number))
        return poll_timeout_ns(registers, number, other);

    const __u64 ticks = SOCK_FIELD(socket_address, sk_rcvtimeo);

    return ticks >> 32 ? NEVER : ticks * tick_ns;
}

static __always_inline bool is_asleep(const struct task_struct *task)
{
    /* A frozen thread sleeps on its way out of the call, which may well have succeeded. */
    const bool sleeps = BPF_CORE_READ(task, __state) & TASK_INTERRUPTIBLE &&
                        !BPF_CORE_READ_BITFIELD_PROBED(task, frozen);

    keep_order();
    return sleeps;
}

/* Whether `task`, which may be long gone, is thread `tid` and last entered a receive call. */
static __always_inline bool is_in_receive_call(const struct task_struct *task, __u32 tid)
{
    const __u64 registers = (__u64)BPF_CORE_READ(task, stack) + registers_offset;

    return (__u32)BPF_CORE_READ(task, pid) == tid &&
           is_receive_call(syscall_number((void *)registers));
}

static __always_inline enum reader_state reader_state(const struct record *record)
{
    const __u32 tid = LOAD(record->reader);
    const struct receive_call *call = bpf_map_lookup_elem(&receive_calls, &tid);

    /* A call that will time out by itself is the application's business. */
    if (!call || call->own_timeout_ns <= clock_limit(&record->clocks, DEADLINE_READ))
        return READER_GONE;

    const struct task_struct *task = (void *)call->task_address;
    const bool sleeps = is_asleep(task);

    /* Read after the sleep: a thread that has moved on to another call has overwritten these. */
    if (!is_in_receive_call(task, tid) || LOAD(call->socket_address) != record->socket_address)
        return sleeps ? READER_GONE : READER_AWAKE;
    return sleeps ? READER_ASLEEP : READER_AWAKE;
}
