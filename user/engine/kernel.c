#include "engine/kernel.h"

#include "base/failure.h"
#include "base/list.h"
#include "engine/probe.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define ENTRIES_PER_BATCH 96

/* The kernel's own number for it, which reaches user space from a few calls. */
#define ENOTSUPP 524

__attribute__((format(printf, 2, 0))) static int print_debug(enum libbpf_print_level level,
                                                             const char *format, va_list arguments)
{
    return level == LIBBPF_DEBUG ? 0 : vfprintf(stderr, format, arguments);
}

static void choose_programs(struct curfew_bpf *kernel, enum kernel_use use)
{
    struct bpf_program *const for_surveys[] = {
        kernel->progs.introduce_self,
        kernel->progs.select_processes,
        kernel->progs.on_fork,
        kernel->progs.list_sockets,
        kernel->progs.find_blocked_threads,
        kernel->progs.describe_socket,
    };
    const bool hooks_errors = use & KERNEL_ENFORCE && probe_error_hooks() != -EOPNOTSUPP;
    struct bpf_program *program;

    bpf_object__for_each_program(program, kernel->obj) {
        bpf_program__set_autoload(program, use & KERNEL_ENFORCE);
        /* An iterator gets a link for each run. */
        if (bpf_program__expected_attach_type(program) == BPF_TRACE_ITER)
            bpf_program__set_autoattach(program, false);
        if (bpf_program__expected_attach_type(program) == BPF_MODIFY_RETURN) {
            bpf_program__set_autoload(program, hooks_errors);
            bpf_program__set_autoattach(program, false);
        }
    }
    for (size_t i = 0; i < COUNT_OF(for_surveys); i++)
        bpf_program__set_autoload(for_surveys[i], true);
    bpf_program__set_autoattach(kernel->progs.on_syscall, false);
    bpf_program__set_autoload(kernel->progs.count_waits, use & KERNEL_MEASURE);
    bpf_program__set_autoload(kernel->progs.tend_guards, use & KERNEL_GUARD);
    bpf_program__set_autoload(kernel->progs.list_forecasts, use & KERNEL_GUARD);
    bpf_program__set_autoload(kernel->progs.list_listeners, use & KERNEL_LISTENERS);
    kernel->rodata->may_measure = use & KERNEL_MEASURE;
    kernel->rodata->may_guard = use & KERNEL_GUARD;
    kernel->rodata->may_capture = use & KERNEL_STACKS;
}

static int explain_refusal(int error, const char *what)
{
    /* The probes would fail too, and blame the kernel. */
    if (is_shortage(error))
        return fail(error, "cannot %s the BPF programs: %s; raise the limit and try again", what,
                    strerror(-error));
    return probe_bpf()
               ?: fail(error,
                       "the kernel refused to %s curfew's BPF programs (%s); it needs Linux 6.1 or "
                       "later with BPF tracing allowed; CURFEW_DEBUG=1 shows the kernel's reasons",
                       what, strerror(-error));
}

/* The object is most of curfew's file, and is not read again. */
static void page_out_object(void)
{
    size_t size;
    const char *object = curfew_bpf__elf_bytes(&size);
    const size_t page = getpagesize(), lead = -(uintptr_t)object % page;

    madvise((void *)(object + lead), (size - lead) / page * page, MADV_DONTNEED);
}

int kernel_open(enum kernel_use use, struct curfew_bpf **kernel)
{
    struct timespec tick;
    int error = probe_privilege() ?: probe_proc();

    if (error)
        return error;
    libbpf_set_print(getenv("CURFEW_DEBUG") ? print_debug : NULL);

    SCOPED(kernel_close) struct curfew_bpf *opened = curfew_bpf__open();

    if (!opened)
        return fail_errno("cannot open the embedded BPF programs");
    choose_programs(opened, use);
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    opened->data_settings->tick_ns = tick.tv_nsec;

    error = curfew_bpf__load(opened);
    if (error)
        return explain_refusal(error, "load");
    error = kernel_call(opened->progs.introduce_self, NULL, 0);
    if (error)
        return explain_refusal(error, "run");
    error = curfew_bpf__attach(opened);
    if (error)
        return explain_refusal(error, "attach");
    page_out_object();
    *kernel = TAKE(opened);
    return 0;
}

void kernel_close(struct curfew_bpf **kernel)
{
    curfew_bpf__destroy(TAKE(*kernel));
}

int kernel_hook_syscalls(struct curfew_bpf *kernel, bool is_wanted)
{
    const struct bpf_map *calls = kernel->maps.receive_calls;

    if (!is_wanted)
        bpf_link__destroy(TAKE(kernel->links.on_syscall));
    if (!is_wanted || kernel->links.on_syscall)
        return 0;
    /* What was noted while the hook was off has not been kept up. */
    __u32 tid, next;

    for (int end = bpf_map__get_next_key(calls, NULL, &next, sizeof(next)); !end;) {
        tid = next;
        end = bpf_map__get_next_key(calls, &tid, &next, sizeof(next));
        bpf_map__delete_elem(calls, &tid, sizeof(tid), 0);
    }
    kernel->links.on_syscall = bpf_program__attach(kernel->progs.on_syscall);
    return kernel->links.on_syscall ? 0
                                    : fail_errno("cannot hook system calls, which 'read' needs");
}

int kernel_hook_errors(struct curfew_bpf *kernel)
{
    if (!bpf_program__autoload(kernel->progs.on_receive))
        return probe_error_hooks();
    if (kernel->links.on_send)
        return 0;
    kernel->links.on_receive = bpf_program__attach(kernel->progs.on_receive);
    if (kernel->links.on_receive)
        kernel->links.on_send = bpf_program__attach(kernel->progs.on_send);
    if (kernel->links.on_send)
        return 0;

    const int error = errno == ENOTSUPP
                          ? fail(-EOPNOTSUPP, "this kernel cannot attach fmod_ret programs")
                          : fail_errno("cannot hook the socket calls");

    bpf_link__destroy(TAKE(kernel->links.on_receive));
    return error;
}

int kernel_call(const struct bpf_program *program, const void *argument, size_t size)
{
    /* The kernel copies the argument back, so it gets one that may be written. */
    _Alignas(8) char copy[size + 1];
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = size ? memcpy(copy, argument, size) : NULL,
                .ctx_size_in = size);
    const int error = bpf_prog_test_run_opts(bpf_program__fd(program), &run);

    return error ? error : (int)run.retval;
}

int kernel_visit_map(const struct bpf_map *map, enum map_fate fate,
                     void (*visit)(void *context, __u64 key, const void *value), void *context)
{
    const size_t size = bpf_map__value_size(map);
    SCOPED_MEMORY char *values = must(malloc(ENTRIES_PER_BATCH * size));
    __u64 keys[ENTRIES_PER_BATCH], place = 0;

    for (void *from = NULL;; from = &place) {
        __u32 count = ENTRIES_PER_BATCH;
        const int error =
            (fate == MAP_KEEP ? bpf_map_lookup_batch : bpf_map_lookup_and_delete_batch)(
                bpf_map__fd(map), from, &place, keys, values, &count, NULL);

        if (error && error != -ENOENT)
            return fail_errno("cannot read the table of %s", bpf_map__name(map));
        for (size_t i = 0; i < count; i++)
            visit(context, keys[i], values + i * size);
        if (error)
            return 0;
    }
}
