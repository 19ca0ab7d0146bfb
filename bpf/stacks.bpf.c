/* The bytes are copied as they are: only user space knows the runtime's layout. */
#include "stacks.h"

#include "socket.h"
#include "stack_capture.h"

#define MAX_SPARED 4096

#define LARGEST_STACK (1ULL << 30)

/* Woken at once, curfew would often take the caller's core before its SYN had left. */
#define BELL_DELAY_NS (150 * NS_PER_US)

const volatile bool may_capture;
bool captures_stacks;
__u64 bell_is_set; /* user space clears it when it is ready for more */

/* Processes whose stacks are of no use. The keys have no address. */
LRU_MAP(spared_processes, struct terms_key, __u8, MAX_SPARED);

/* User space makes the ring when a policy first needs it. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __array(
        values, struct {
            __uint(type, BPF_MAP_TYPE_RINGBUF);
            __uint(max_entries, 4096);
        });
} stack_rings SEC(".maps");

struct bell {
    struct bpf_timer timer;
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct bell);
} stack_bell SEC(".maps");

/* The message is too short for a capture, and only wakes its reader. */
static int bell_ring(void *map, __u32 *key, struct bell *bell)
{
    void *ring = bpf_map_lookup_elem(&stack_rings, &(__u32){0});

    if (!ring || bpf_ringbuf_output(ring, &(__u64){0}, sizeof(__u64), BPF_RB_FORCE_WAKEUP))
        bell_is_set = false;
    return 0;
}

static __always_inline void bell_set(void)
{
    struct bell *bell = bpf_map_lookup_elem(&stack_bell, &(__u32){0});

    if (!bell || __sync_lock_test_and_set(&bell_is_set, true))
        return;
    bpf_timer_init(&bell->timer, &stack_bell, CLOCK_MONOTONIC);
    if (bpf_timer_set_callback(&bell->timer, bell_ring) ||
        bpf_timer_start(&bell->timer, BELL_DELAY_NS, 0))
        bell_is_set = false;
}

/* 0 for a stack that is neither a goroutine's nor that of a thread which libc started. */
static __always_inline __u64 stack_end(const struct task_struct *task,
                                       const struct pt_regs *registers)
{
#ifdef __x86_64__
    const __u64 sp = registers->sp, thread_block = task->thread.fsbase;
    __u64 bounds[2];

    /* Go keeps the goroutine in r14, and that starts with the bounds of its stack. */
    bpf_probe_read_user(bounds, sizeof(bounds), (void *)registers->r14);
    if (bounds[0] <= sp && sp < bounds[1] && bounds[1] - bounds[0] <= LARGEST_STACK)
        return bounds[1];
    /* glibc and musl both put a thread's own block just above its stack. */
    return thread_block - sp < LARGEST_STACK ? thread_block : 0;
#else
    return 0;
#endif
}

static __always_inline bool is_spared(const struct terms_key *key)
{
    struct terms_key process;

    /* An assignment would take twice the room, and the hook has little to spare. */
    bpf_probe_read_kernel(&process, sizeof(process), key);
    process.dialled = (struct endpoint){};
    return bpf_map_lookup_elem(&spared_processes, &process);
}

static __always_inline void copy_stack(struct bpf_dynptr *message, __u64 start)
{
    for (__u32 at = 0; at < MAX_STACK_BYTES; at += STACK_CHUNK) {
        void *chunk = bpf_dynptr_data(message, sizeof(struct stack_capture) + at, STACK_CHUNK);

        if (!chunk)
            return;
        bpf_probe_read_user(chunk, STACK_CHUNK, (void *)(start + at));
    }
}

__noinline int stack_send(const struct record_head *head, __u64 socket_address,
                          const struct terms_key *key)
{
    struct task_struct *task = bpf_get_current_task_btf();
    void *ring = bpf_map_lookup_elem(&stack_rings, &(__u32){0});

    if (!head || !key || !ring || is_spared(key))
        return 0;

    const struct pt_regs *registers = (void *)bpf_task_pt_regs(task);
    const __u64 start = stack_top_of(registers).sp & -STACK_CHUNK, end = stack_end(task, registers);
    const __u64 size = end - start < MAX_STACK_BYTES
                           ? (end - start + STACK_CHUNK - 1) & -STACK_CHUNK
                           : MAX_STACK_BYTES;
    struct bpf_dynptr message;

    if (!end)
        return 0;
    bpf_ringbuf_reserve_dynptr(ring, sizeof(struct stack_capture) + size, 0, &message);

    struct stack_capture *capture = bpf_dynptr_data(&message, 0, sizeof(*capture));

    if (!capture) {
        bpf_ringbuf_discard_dynptr(&message, 0);
        return 0;
    }
    capture->notice.type = NOTICE_NEEDS_TERMS;
    capture->notice.record = *head;
    capture->notice.key = *key;
    socket_locate(socket_address, &capture->notice.where);
    capture->top = stack_top_of(registers);
    capture->time_ns = bpf_ktime_get_ns();
    capture->address = start;
    capture->size = size;
    copy_stack(&message, start);
    bpf_ringbuf_submit_dynptr(&message, BPF_RB_NO_WAKEUP);
    bell_set();
    return 1;
}
