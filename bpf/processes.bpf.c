/* Keeping the set of selected processes: the named ones and all their descendants. */
#include "forecast.h"

#define MAX_NAMED 4096

/* Ids in curfew's pid namespace. User space empties it once they are selected. */
HASH_MAP(named_pids, __u32, __u8, MAX_NAMED);

static __always_inline bool select_process(const struct task_struct *leader)
{
    const __u32 tgid = leader->tgid;
    const struct process process = {.start_time = leader->start_time};

    if (!bpf_map_update_elem(&processes, &tgid, &process, BPF_ANY))
        return true;
    count(COUNTER_UNTRACKED);
    return false;
}

static __always_inline void announce_move(void)
{
    static const struct notice notice = {.type = NOTICE_MOVED};

    bpf_ringbuf_output(&notices, (void *)&notice, sizeof(notice), 0);
}

/* One pass selects the children of what is selected; user space repeats it until none is new. */
SEC("iter/task")
int select_processes(const struct bpf_iter__task *item)
{
    const struct task_struct *task = item->task;

    if (!task || task->pid != task->tgid || (__u32)task->tgid == own_kernel_pid ||
        !task->signal->live.counter)
        return 0;

    struct process_row row = {.is_new = !is_selected(task)};
    const __u32 pid = visible_id(task);

    if (row.is_new && (scope_cgroup_id || (!bpf_map_lookup_elem(&named_pids, &pid) &&
                                           !is_selected(task->real_parent))))
        return 0;
    if (row.is_new && !select_process(task))
        return 0;
    describe_owner(task, &row.owner);
    /* Threads may be anywhere below the domain cgroup, which is mostly the process's own. */
    row.cgroup_id = live_cgroup_id(BPF_CORE_READ(task, cgroups, dfl_cgrp, dom_cgrp));
    bpf_seq_write(item->meta->seq, &row, sizeof(row));
    return 0;
}

SEC("iter.s/task")
int list_forecasts(const struct bpf_iter__task *item)
{
    struct task_struct *task = item->task;
    struct forecast_row row = {};

    if (!task || task->pid != task->tgid || !task->mm || !is_selected(task) ||
        !may_read_memory(task) || !forecast_reserve(task->tgid))
        return 0;
    describe_owner(task, &row.owner);
    fill_terms_key(task, task, &row.key);
    bpf_seq_write(item->meta->seq, &row, sizeof(row));
    return 0;
}

static __always_inline void inherit_forecast(const struct task_struct *parent,
                                             const struct task_struct *child)
{
    const __u32 tgid = child->tgid;
    struct forecast *forecast = bpf_map_lookup_elem(&forecasts, &(__u32){parent->tgid});

    if (!forecast || !forecast->is_inherited ||
        forecast->key.start_ns != parent->group_leader->start_time ||
        bpf_map_update_elem(&forecasts, &tgid, forecast, BPF_ANY))
        return;
    forecast = bpf_map_lookup_elem(&forecasts, &tgid);
    if (forecast) {
        forecast->key.start_ns = child->start_time;
        forecast->key.kernel_pid = tgid;
    }
}

/* A program takes longer to start than user space takes to answer. */
static __always_inline void ask_for_forecast(const struct task_struct *task)
{
    struct notice *notice = is_selected(task) && forecast_reserve(task->tgid)
                                ? bpf_ringbuf_reserve(&notices, sizeof(*notice), 0)
                                : NULL;

    if (!notice)
        return;
    notice->type = NOTICE_NEEDS_FORECAST;
    notice->key = (struct terms_key){};
    describe_owner(task, &notice->record.owner);
    fill_terms_key(task, NULL, &notice->key);
    bpf_ringbuf_submit(notice, 0);
}

SEC("tp_btf/sched_process_fork")
int on_fork(const __u64 *arguments)
{
    const struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];
    const __u32 tid = child->pid;

    /* Whatever an earlier thread with this id left behind is not about this one. */
    bpf_map_delete_elem(&receive_calls, &tid);
    if (has_guards && child->pid == child->tgid)
        inherit_forecast(parent, child);
    if (scope_cgroup_id || child->pid != child->tgid || !is_selected(parent) ||
        !select_process(child))
        return 0;
    if (BPF_CORE_READ(child, cgroups, dfl_cgrp) != BPF_CORE_READ(parent, cgroups, dfl_cgrp))
        announce_move();
    return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(const __u64 *arguments)
{
    const struct task_struct *task = (void *)arguments[0];
    const __u32 tid = task->pid, tgid = task->tgid;

    bpf_map_delete_elem(&receive_calls, &tid);
    if (!task->signal->live.counter) {
        bpf_map_delete_elem(&processes, &tgid);
        bpf_map_delete_elem(&forecasts, &tgid);
    }
    return 0;
}

/* A thread that calls exec takes its leader's id, and gives up its own without exiting. */
SEC("tp_btf/sched_process_exec")
int on_exec(const __u64 *arguments)
{
    const __u32 former_tid = arguments[1];

    bpf_map_delete_elem(&receive_calls, &former_tid);
    if (has_guards)
        ask_for_forecast((void *)arguments[0]);
    return 0;
}

SEC("tp_btf/cgroup_attach_task")
int on_cgroup_move(const __u64 *arguments)
{
    if (!scope_cgroup_id && is_selected((void *)arguments[2]))
        announce_move();
    return 0;
}
