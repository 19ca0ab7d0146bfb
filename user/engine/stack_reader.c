#include "engine/stack_reader.h"

#include "base/clock.h"
#include "base/process.h"
#include "base/text.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/resource.h>

/* All that a job touches is here, since it may outlive its caller. */
struct stack_reader {
    atomic_int holders; /* its owner, and a job while there is one */
    struct runtime *runtime;
    struct stack_capture *capture;
    struct thread_row thread; /* the tid is 0 if there is none */
    frame_list frames;
    struct stack_reading reading;
    bool wants_watching;
};

struct stack_reader *stack_reader_new(pid_t pid)
{
    struct stack_reader *reader = must(calloc(1, sizeof(*reader)));

    reader->holders = 1;
    reader->runtime = runtime_new(pid);
    return reader;
}

void stack_reader_free(struct stack_reader *reader)
{
    if (--reader->holders)
        return;
    runtime_free(reader->runtime);
    free(reader->frames.items);
    free(reader);
}

static bool has_slept_on(const struct thread_row *thread)
{
    SCOPED_MEMORY char *status = process_read(thread->tid, "status", NULL);
    SCOPED_MEMORY char *sleeps = text_format("\nvoluntary_ctxt_switches:\t%llu\n", thread->sleeps);

    return status && strstr(status, "\nState:\tS") && strstr(status, sleeps);
}

/* The thread is not stopped, so the copy counts only if it has not woken since the survey. */
static enum stack_outcome walk_blocked(struct runtime *runtime, const struct thread_row *thread,
                                       frame_list *frames)
{
    const enum stack_outcome recognised = runtime_recognise(runtime);

    if (recognised != STACK_WHOLE)
        return recognised;

    SCOPED_MEMORY void *bytes = must(malloc(MAX_STACK_BYTES));
    struct stack_sample sample = {thread->top, clock_ns(CLOCK_MONOTONIC), thread->top.sp, bytes, 0};
    struct target target = target_of_process(thread->pid);

    target_begin(&target, MAX_STACK_BYTES);
    sample.size = target_read_some(&target, sample.address, bytes, MAX_STACK_BYTES);
    return has_slept_on(thread) ? runtime_walk(runtime, &sample, frames) : STACK_OLDER;
}

static enum stack_outcome walk(struct stack_reader *reader)
{
    const struct stack_capture *capture = reader->capture;

    if (capture)
        return runtime_walk(reader->runtime,
                            &(struct stack_sample){capture->top, capture->time_ns, capture->address,
                                                   capture->bytes, capture->size},
                            &reader->frames);
    if (reader->thread.tid)
        return walk_blocked(reader->runtime, &reader->thread, &reader->frames);

    const enum stack_outcome recognised = runtime_recognise(reader->runtime);

    return recognised == STACK_WHOLE ? STACK_NOT_CAPTURED : recognised;
}

static long own_sleeps(void)
{
    struct rusage usage;

    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

static void read_stack(void *context)
{
    struct stack_reader *reader = context;
    const long sleeps = own_sleeps();
    const uint64_t start = clock_ns(CLOCK_MONOTONIC), used = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    const enum stack_outcome outcome = walk(reader);

    reader->reading =
        (struct stack_reading){outcome, &reader->frames,
                               own_sleeps() == sleeps ? clock_ns(CLOCK_THREAD_CPUTIME_ID) - used
                                                      : clock_ns(CLOCK_MONOTONIC) - start};
}

static void watch(void *context)
{
    struct stack_reader *reader = context;

    reader->wants_watching = runtime_watch(reader->runtime);
}

static void end_job(void *context)
{
    struct stack_reader *reader = context;

    free(TAKE(reader->capture));
    stack_reader_free(reader);
}

static bool is_stuck(const struct stack_reader *reader)
{
    return reader->holders > 1;
}

static int run(struct stack_reader *reader, struct deputy **deputy, void (*work)(void *))
{
    reader->holders++;

    const int error = deputy_run(deputy, (struct deputy_job){work, end_job, reader});

    if (error != -ETIMEDOUT)
        end_job(reader);
    return error;
}

struct stack_reading stack_reader_read(struct stack_reader *reader, struct deputy **deputy,
                                       const struct stack_capture *capture,
                                       const struct thread_row *thread)
{
    if (is_stuck(reader))
        return (struct stack_reading){.outcome = STACK_STALLED};
    if (capture) {
        const size_t size = sizeof(*capture) + capture->size;

        reader->capture = memcpy(must(malloc(size)), capture, size);
    }
    reader->thread = thread ? *thread : (struct thread_row){0};

    const uint64_t start = clock_ns(CLOCK_MONOTONIC);

    if (run(reader, deputy, read_stack))
        return (struct stack_reading){STACK_STALLED, NULL, clock_ns(CLOCK_MONOTONIC) - start};
    return reader->reading;
}

bool stack_reader_watch(struct stack_reader *reader, struct deputy **deputy)
{
    return is_stuck(reader) || run(reader, deputy, watch) || reader->wants_watching;
}
