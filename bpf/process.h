/* Telling whether a task is selected, and naming it. */
#pragma once

#include "receive_call.h"

#define MAX_CGROUP_DEPTH 32
#define ROOT_CGROUP_ID 1
#define TITLE_WORDS 16

static __always_inline const struct upid *pid_at_level(const struct pid *pid, __u32 level)
{
    return (void *)(address_of(pid) + bpf_core_field_offset(pid->numbers) +
                    (__u64)level * bpf_core_type_size(struct upid));
}

/* A task's id as curfew's user knows it, or 0 when the task is outside curfew's pid namespace. */
static __always_inline __u32 visible_id(const struct task_struct *task)
{
    const struct pid *pid = task->thread_pid;
    const struct upid *entry = pid_at_level(pid, own_pid_level);

    if (pid->level < own_pid_level || (__u64)BPF_CORE_READ(entry, ns) != own_pid_namespace)
        return 0;
    return BPF_CORE_READ(entry, nr);
}

static __noinline bool cgroup_is_in_scope(const struct cgroup *cgroup)
{
    for (int depth = 0; cgroup && depth < MAX_CGROUP_DEPTH; depth++) {
        if (cgroup->kn->id == scope_cgroup_id)
            return true;
        cgroup = cgroup->self.parent->cgroup;
    }
    return false;
}

static __always_inline bool is_selected(const struct task_struct *task)
{
    const __u32 tgid = task->tgid;

    if (scope_cgroup_id)
        return tgid != own_kernel_pid && task->mm &&
               (scope_cgroup_id == ROOT_CGROUP_ID || cgroup_is_in_scope(task->cgroups->dfl_cgrp));

    const struct process *process = bpf_map_lookup_elem(&processes, &tgid);

    return process && process->start_time == task->group_leader->start_time;
}

static __always_inline void describe_owner(const struct task_struct *task, struct owner *owner)
{
    owner->start_ns = task->group_leader->start_time;
    owner->pid = visible_id(task->group_leader);
    bpf_probe_read_kernel_str(owner->exe, sizeof(owner->exe),
                              BPF_CORE_READ(task, mm, exe_file, f_path.dentry, d_name.name));
}

/* For an iterator to ask before it reads a task's memory. */
static __always_inline bool may_read_memory(const struct task_struct *task)
{
    const __u32 pid = visible_id(task->group_leader);

    for (int i = 0; i < MAX_STALLED; i++) {
        if (stalled_pids[i] == pid)
            return false;
    }
    STORE(pid_being_read, pid);
    return true;
}

/* `other` is NULL for the current task. */
static __always_inline __u32 hash_title(const struct task_struct *task, struct task_struct *other)
{
    const __u64 start = BPF_CORE_READ(task, mm, arg_start);
    __u64 size = BPF_CORE_READ(task, mm, env_end) - start, words[TITLE_WORDS] = {}, hash = 0;

    barrier_var(size);
    copy_from_thread(words, size < sizeof(words) ? size : sizeof(words), start, other);
    for (int i = 0; i < TITLE_WORDS; i++)
        hash = (hash + words[i]) * HASH_MIXER;
    return hash >> 32;
}

static __noinline __u32 hash_own_title(const struct task_struct *task)
{
    return hash_title(task, NULL);
}

static __always_inline void fill_terms_key(const struct task_struct *task,
                                           struct task_struct *other, struct terms_key *key)
{
    const struct task_struct *leader = task->group_leader;

    key->generation = LOAD(generation);
    if (!rules_select_processes)
        return;
    key->start_ns = leader->start_time;
    key->cgroup_id = BPF_CORE_READ(leader, cgroups, dfl_cgrp, kn, id);
    key->kernel_pid = leader->tgid;
    key->exec_count = leader->self_exec_id;
    key->uid = BPF_CORE_READ(leader, real_cred, euid.val);
    key->title_hash = other ? hash_title(task, other) : hash_own_title(task);
    BPF_CORE_READ_STR_INTO(&key->comm, leader, comm);
}

/* A socket can outlive its cgroup. Programs on the nearest ancestor that remains still see it. */
static __always_inline __u64 live_cgroup_id(const struct cgroup *cgroup)
{
    for (int depth = 0; depth < MAX_CGROUP_DEPTH; depth++) {
        const struct cgroup *parent = BPF_CORE_READ(cgroup, self.parent, cgroup);

        if (!parent || BPF_CORE_READ(cgroup, self.flags) & CSS_ONLINE)
            break;
        cgroup = parent;
    }
    return BPF_CORE_READ(cgroup, kn, id);
}
