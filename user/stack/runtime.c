#include "stack/runtime.h"

#include "base/process.h"
#include "base/text.h"
#include "stack/go.h"
#include "stack/hotspot.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>

/* Each takes about a microsecond. */
#define READS_TO_OPEN 50000
#define READS_TO_WALK 50000

/* The walkers know only the frames of x86-64. */
#ifdef __x86_64__
#define CAN_UNWIND true
#else
#define CAN_UNWIND false
#endif

struct runtime {
    struct target target;
    enum stack_outcome state; /* STACK_GONE until it has been recognised */
    bool is_java;
    struct hotspot jvm;
    struct go go;
};

static const struct {
    const char *name, *explanation;
} outcomes[STACK_OUTCOMES] = {
    [STACK_PARTIAL] = {"partial", "only the top of the stack could be seen"},
    [STACK_OLDER] = {"older", "older than the rule, with no thread blocked on it"},
    [STACK_NOT_CAPTURED] = {"not_captured", "curfew was behind, or C code made the connection"},
    [STACK_NO_RUNTIME] = {"no_runtime", "the process is neither a HotSpot JVM nor a Go program"},
    [STACK_UNSUPPORTED] = {"unsupported",
                           "curfew cannot read this JVM or Go version, or this processor"},
    [STACK_GONE] = {"gone", "the process had exited"},
    [STACK_DENIED] = {"denied",
                      "curfew may not read the process's memory; it needs CAP_SYS_PTRACE"},
    [STACK_LATE] = {"late", "curfew was late, and the code may have been replaced meanwhile"},
    [STACK_GARBLED] = {"garbled", "the stack did not fit the process's code"},
    [STACK_NO_ROOM] = {"no_room", "too many different stacks are in use"},
    [STACK_STALLED] = {"stalled", "a read of the process's memory got stuck, as on a hung mount"},
};

const char *outcome_name(enum stack_outcome outcome)
{
    return outcomes[outcome].name;
}

const char *outcome_explanation(enum stack_outcome outcome)
{
    return outcomes[outcome].explanation;
}

struct runtime *runtime_new(pid_t pid)
{
    struct runtime *runtime = must(calloc(1, sizeof(*runtime)));

    runtime->target = target_of_process(pid);
    runtime->state = STACK_GONE;
    return runtime;
}

void runtime_free(struct runtime *runtime)
{
    hotspot_close(&runtime->jvm);
    sites_clear(&runtime->go.sites);
    free(runtime);
}

/* Returns -ENOENT when this line of /proc/PID/maps shows no runtime. */
static int open_mapping(struct runtime *runtime, const char *line, const char *exe)
{
    const char *path = strchr(line, '/');
    uint64_t start, end, offset;
    char access[5];

    if (!path ||
        sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64, &start, &end, access, &offset) != 4)
        return -ENOENT;
    runtime->is_java =
        text_ends_with(path, "/libjvm.so") || text_ends_with(path, "/libjvm.so (deleted)");
    if (runtime->is_java && !offset)
        return hotspot_open(&runtime->jvm, &runtime->target, start);
    if (!strcmp(path, exe) && access[1] == 'w')
        return go_open(&runtime->go, &runtime->target, start, end);
    return -ENOENT;
}

/* A process that has exited, or is closed to curfew, explains any other failure. */
static enum stack_outcome blame(int error, enum stack_outcome otherwise)
{
    return error == -ESRCH                       ? STACK_GONE
           : error == -EPERM || error == -EACCES ? STACK_DENIED
                                                 : otherwise;
}

static enum stack_outcome recognise(struct runtime *runtime)
{
    if (!CAN_UNWIND)
        return STACK_UNSUPPORTED;

    SCOPED_MEMORY char *link = text_format("/proc/%d/exe", runtime->target.pid);
    SCOPED_MEMORY char *maps = process_read(runtime->target.pid, "maps", NULL);
    char exe[PATH_MAX] = "";
    int error = -ENOENT;

    if (readlink(link, exe, sizeof(exe) - 1) < 0 || !maps)
        return blame(-errno, STACK_GONE);
    target_begin(&runtime->target, READS_TO_OPEN);
    for (char *rest = maps; rest && error == -ENOENT;) {
        target_forgive(&runtime->target);
        error = open_mapping(runtime, strsep(&rest, "\n"), exe);
    }
    if (!error)
        return STACK_WHOLE;
    return blame(runtime->target.error, error == -ENOENT    ? STACK_NO_RUNTIME
                                        : error == -ENOTSUP ? STACK_UNSUPPORTED
                                                            : STACK_GARBLED);
}

enum stack_outcome runtime_recognise(struct runtime *runtime)
{
    if (runtime->state != STACK_WHOLE && !outcome_is_lasting(runtime->state))
        runtime->state = recognise(runtime);
    return runtime->state;
}

bool runtime_watch(struct runtime *runtime)
{
    if (runtime->state != STACK_WHOLE || !runtime->is_java)
        return false;
    target_begin(&runtime->target, READS_TO_WALK);
    hotspot_watch(&runtime->jvm);
    return true;
}

enum stack_outcome runtime_walk(struct runtime *runtime, const struct stack_sample *sample,
                                frame_list *frames)
{
    enum stack_outcome outcome = runtime_recognise(runtime);

    frames->count = 0;
    if (outcome != STACK_WHOLE)
        return outcome;
    target_begin(&runtime->target, READS_TO_WALK);
    outcome = runtime->is_java ? hotspot_walk(&runtime->jvm, sample, frames)
                               : go_walk(&runtime->go, sample, frames);
    if (outcome <= STACK_PARTIAL)
        return outcome;
    frames->count = 0;
    return blame(runtime->target.error, outcome);
}
