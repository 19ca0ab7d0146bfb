#include "engine/stacks.h"

#include "base/clock.h"

#include <errno.h>
#include <signal.h>
#include <sys/param.h>

#define MAX_PROCESSES_KNOWN 256

/* Reading may take a quarter of a core for one process and a half for all, after a burst. */
#define SHARES_OF_ONE 4
#define SHARES_OF_ALL 2
#define CREDIT_NS (4 * NS_PER_S)

static void forget_process(struct stacks *stacks, size_t index)
{
    stack_reader_free(stacks->processes.items[index].reader);
    list_remove(&stacks->processes, index);
}

static struct known_process *process_of(struct stacks *stacks, const struct owner *owner,
                                        uint32_t exec_count)
{
    const uint64_t now = clock_ns(CLOCK_MONOTONIC);
    const struct known_process *stalest = stacks->processes.items;

    chore_request(&stacks->sweep);
    list_each(slot, &stacks->processes) {
        if (slot->owner.pid == owner->pid && slot->owner.start_ns == owner->start_ns &&
            slot->exec_count == exec_count) {
            slot->used_ns = now;
            return slot;
        }
        stalest = slot->used_ns < stalest->used_ns ? slot : stalest;
    }
    if (stacks->processes.count == MAX_PROCESSES_KNOWN)
        forget_process(stacks, stalest - stacks->processes.items);
    list_append(&stacks->processes,
                (struct known_process){*owner, exec_count, now, 0, stack_reader_new(owner->pid)});
    return &stacks->processes.items[stacks->processes.count - 1];
}

/* A process can make its memory dear to read. That must starve neither others nor the loop. */
static bool can_pay(const struct stacks *stacks, const struct known_process *process, uint64_t now)
{
    return MAX(process->paid_until_ns, stacks->paid_until_ns) <= now + CREDIT_NS;
}

static void pay(struct stacks *stacks, struct known_process *process, uint64_t now, uint64_t cost)
{
    process->paid_until_ns = MAX(process->paid_until_ns, now) + SHARES_OF_ONE * cost;
    stacks->paid_until_ns = MAX(stacks->paid_until_ns, now) + SHARES_OF_ALL * cost;
}

static struct stack_reading read_within_means(struct stacks *stacks,
                                              const struct stack_source *source)
{
    const struct owner *owner = &source->socket->owner;
    const struct thread_row *thread = source->reader;

    if (thread && (!thread->tid || thread->pid != owner->pid))
        return (struct stack_reading){.outcome = STACK_OLDER};
    if (!thread && !source->key)
        return (struct stack_reading){.outcome = STACK_NOT_CAPTURED};

    struct known_process *process =
        process_of(stacks, owner, thread ? thread->exec_count : source->key->exec_count);
    const uint64_t now = process->used_ns;

    if (!can_pay(stacks, process, now))
        return (struct stack_reading){.outcome = STACK_NOT_CAPTURED};

    const struct stack_reading reading =
        stack_reader_read(process->reader, &stacks->deputy, source->capture, thread);

    pay(stacks, process, now, reading.cost_ns);
    return reading;
}

/* The socket may have been given its stack since this copy of its record was made. */
static uint32_t latest_id(const struct stacks *stacks, const struct record_head *socket)
{
    struct record_head now = *socket;

    if (socket->cookie && !socket->rule.stack)
        survey_find_record(stacks->kernel, socket->cookie, &now);
    return now.rule.stack;
}

enum stack_outcome stacks_read(struct stacks *stacks, const struct stack_source *source,
                               const struct stack **stack)
{
    *stack =
        source->capture ? NULL : stack_book_find(&stacks->book, latest_id(stacks, source->socket));
    if (*stack)
        return (*stack)->is_partial ? STACK_PARTIAL : STACK_WHOLE;

    const struct stack_reading reading = read_within_means(stacks, source);

    if (reading.outcome > STACK_PARTIAL)
        return reading.outcome;
    *stack = stack_book_enter(&stacks->book, source->socket->owner.pid, reading.frames,
                              reading.outcome == STACK_PARTIAL);
    return *stack ? reading.outcome : STACK_NO_ROOM;
}

/* Returns whether to call again. */
static bool watch_within_means(struct stacks *stacks, struct known_process *process)
{
    const uint64_t now = clock_ns(CLOCK_MONOTONIC);

    if (!can_pay(stacks, process, now))
        return true;

    const bool wants_more = stack_reader_watch(process->reader, &stacks->deputy);

    pay(stacks, process, now, clock_ns(CLOCK_MONOTONIC) - now);
    return wants_more;
}

static void keep_stack(void *book, const struct record_head *socket)
{
    stack_book_keep(book, socket->rule.stack);
}

static void sweep(void *context)
{
    struct stacks *stacks = context;

    for (size_t i = stacks->processes.count; i--;) {
        if (kill(stacks->processes.items[i].owner.pid, 0) && errno == ESRCH)
            forget_process(stacks, i);
        else if (watch_within_means(stacks, &stacks->processes.items[i]))
            chore_request(&stacks->sweep);
    }
    if (stack_book_is_crowded(&stacks->book) &&
        !survey_records(stacks->kernel, keep_stack, &stacks->book))
        stack_book_sweep(&stacks->book);
}

void stacks_init(struct stacks *stacks, struct curfew_bpf *kernel, struct event_base *loop)
{
    *stacks = (struct stacks){.kernel = kernel};
    chore_init(&stacks->sweep, loop, NS_PER_S, sweep, stacks);
}

void stacks_free(struct stacks *stacks)
{
    chore_free(&stacks->sweep);
    while (stacks->processes.count)
        forget_process(stacks, 0);
    free(stacks->processes.items);
    deputy_free(&stacks->deputy);
    stack_book_free(&stacks->book);
}
