/* Variables that user space maps into its own memory, and the program that describes curfew. */
#include "maps.h"
#include "process.h"

/* The kernel offers timers and memory probes only to programs that declare this. */
char LICENSE[] SEC("license") = "GPL";

/* Fixed at load, so that the verifier can skip the code that a command has no use for. */
const volatile bool may_measure, may_guard;

/* Hooks on every core read these, so they share no cache line with what is written often. */
#define SETTING SEC(".data.settings")
SETTING __u64 tick_ns;
SETTING __u64 registers_offset; /* where in a task's kernel stack those of its system call are */
SETTING __u64 own_pid_namespace;
SETTING __u32 own_pid_level;
SETTING __u32 own_kernel_pid;
SETTING __u64 scope_cgroup_id; /* selects all in or below it; 0: the named and their descendants */
SETTING __u32 generation;      /* changes whenever the same question could get another answer */
SETTING __u32 path_start; /* the first state of the automaton in commands.h, or only an edition */
SETTING __u32 harvests;   /* of the measures */
SETTING bool rules_select_processes, is_measuring, has_guards;
SETTING __u64 guards_act_until; /* so that they refuse nothing while curfew is frozen */

__u64 last_abort_at; /* of a request that its client may resend */
__u64 counters[COUNTERS];

/* A read of these would never end. User space tells one more by where an iterator gets stuck. */
__u32 stalled_pids[MAX_STALLED], pid_being_read;

/* It will look at its ring within a millisecond, so spare it the interrupt of a wake-up. */
bool aborter_is_busy;
__u32 expiring_core; /* where the latest timer woke it */

/* The abort thread sends straight from here, so that the timer can withdraw a request. */
struct abort_request abort_requests[ABORT_BATCH];
struct event_record abort_events[ABORT_BATCH];

/* Run once, by curfew: which process is it, and in which pid namespace are its users' pids? */
SEC("syscall")
int introduce_self(void *unused)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const struct upid *own = pid_at_level(task->thread_pid, task->thread_pid->level);

    registers_offset =
        address_of((void *)bpf_task_pt_regs(task)) - (__u64)BPF_CORE_READ(task, stack);
    own_kernel_pid = task->tgid;
    own_pid_level = task->thread_pid->level;
    own_pid_namespace = (__u64)BPF_CORE_READ(own, ns);
    return 0;
}
