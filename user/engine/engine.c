#include "base/failure.h"
#include "engine/probe.h"
#include "engine/state.h"

#include <malloc.h>
#include <sys/syscall.h>

#define SMALLEST_MAPPED_BYTES (256 << 10)

static bool find_caller(void *context, const struct record_head *socket, struct caller *caller)
{
    struct engine *engine = context;
    const struct rule *rule = settle_find_rule(engine, socket);
    const struct labels *labels = facts_labels(&engine->facts, &socket->owner);

    *caller = (struct caller){labels_service(labels, rule), &labels->service.selector,
                              rule && !engine->is_paused ? rule_bound_ns(rule) : 0};
    return rule || engine->setup.measuring == MEASURE_ALL;
}

/* From here on the kernel uses no answer that it has cached. */
static void start_generation(struct engine *engine)
{
    __atomic_add_fetch(&engine->kernel->data_settings->generation, 1, __ATOMIC_SEQ_CST);
}

static void renew_guards(struct engine *engine)
{
    guards_install(engine);
    forecast_all(engine);
}

int engine_settle_again(struct engine *engine, enum reason reason)
{
    SCOPED(stock_free) struct stock stock = {0};

    if (reason != STRAYS)
        renew_guards(engine);

    const int error = stock_take(engine, reason, &stock);

    if (!error)
        stock_settle(engine, &stock, reason);
    chore_request(&engine->tidy);
    return error;
}

static void rescan(void *context)
{
    struct engine *engine = context;

    cgroups_sweep(&engine->cgroups);
    upkeep_settle(engine, STRAYS);
}

static void take_new_addresses(void *context)
{
    struct engine *engine = context;

    resolver_fill(engine->resolver, engine->ledger.policy);
    start_generation(engine);
    upkeep_settle(engine, NEW_ADDRESSES);
}

static void set_keepalive(void *context)
{
    struct engine *engine = context;

    routes_visit_marked(&engine->routes, engine->kernel->progs.set_keepalive);
}

static void tidy(void *context)
{
    struct engine *engine = context;

    if (routes_sweep(&engine->routes))
        chore_request(&engine->tidy);
    /* Parsing a policy and surveying a host take far more memory than is kept. */
    malloc_trim(0);
}

static void drop_former_policy(void *context)
{
    struct engine *engine = context;

    ledger_close(&engine->former);
    malloc_trim(0);
}

static bool enforces(const struct policy *policy)
{
    list_each(rule, &policy->rules) {
        if (rule->mode == MODE_ENFORCE)
            return true;
    }
    return false;
}

/* They stay on, since a socket that has timed out may outlast the policy. */
static int hook_errors_for(struct engine *engine, const struct policy *policy)
{
    if (engine->has_tried_error_hooks || !enforces(policy) ||
        !bpf_program__autoload(engine->kernel->progs.on_receive))
        return 0;

    const int error = kernel_hook_errors(engine->kernel);

    if (is_shortage(error))
        return error;
    engine->has_tried_error_hooks = true;
    if (error && error != -EOPNOTSUPP)
        say("warning: %s; timeouts will read as ECONNABORTED", failure_text());
    return 0;
}

/* These tax calls that have nothing to do with curfew, so they are on only when used. */
static int set_optional_hooks(struct engine *engine, const struct policy *policy,
                              const struct policy *other)
{
    const bool reads = engine->setup.measuring == MEASURE_ALL ||
                       policy_uses(policy, DEADLINE_READ) || policy_uses(other, DEADLINE_READ);
    const bool connects =
        policy_uses(policy, DEADLINE_CONNECT) || policy_uses(other, DEADLINE_CONNECT);
    const bool stacks = policy->needs_stacks || other->needs_stacks;

    return hook_errors_for(engine, policy) ?: kernel_hook_syscalls(engine->kernel, reads)
               ?: cgroups_hook_getsockopt(&engine->cgroups, connects) ?: captures_set(engine, stacks);
}

int engine_set_policy(struct engine *engine, struct policy **policy, struct coverage *coverage)
{
    SCOPED(stock_free) struct stock stock = {0};
    SCOPED(command_tables_unload) struct command_tables commands = {0};
    const struct policy *in_force = engine->ledger.policy ?: *policy;
    int error = set_optional_hooks(engine, *policy, in_force);

    /* Never cleared: the old policy stays if this one fails, and finer keys suit any policy. */
    engine->kernel->data_settings->rules_select_processes |=
        (*policy)->selectors || (*policy)->guarded.count || (*policy)->needs_stacks;
    /* All that can fail comes first. Questions wait for this thread, so none is answered early. */
    start_generation(engine);
    error = error
                ?: command_tables_load(engine->kernel, &(*policy)->commands, &engine->commands,
                                       &commands);
    error = error ?: stock_take(engine, NEW_POLICY, &stock);
    if (error) {
        set_optional_hooks(engine, in_force, in_force);
        /* The new generation has voided the forecasts. */
        if (engine->kernel->data_settings->has_guards)
            upkeep_owe(&engine->upkeep, NEW_MODE);
        return error;
    }
    /* The former ones go when this returns, and no socket has their terms any more. */
    command_tables_swap_in(&engine->commands, &commands);
    rings_take_all_events(engine);
    ledger_close(&engine->former);
    engine->former = engine->ledger;
    engine->ledger =
        ledger_open(TAKE(*policy), engine->kernel->data_settings->generation, &engine->former);
    resolver_keep_only(engine->resolver, engine->ledger.policy);
    renew_guards(engine);
    *coverage = (struct coverage){stock.processes.count, stock_settle(engine, &stock, NEW_POLICY)};
    set_optional_hooks(engine, engine->ledger.policy, engine->ledger.policy);
    chore_postpone(&engine->forget_former);
    return 0;
}

int engine_set_paused(struct engine *engine, bool is_paused)
{
    const bool was_paused = engine->is_paused;

    engine->is_paused = is_paused;
    start_generation(engine);

    const int error = engine_settle_again(engine, NEW_MODE);

    if (error) {
        engine->is_paused = was_paused;
        guards_install(engine);
    }
    return error;
}

int engine_preview(struct engine *engine, struct policy *policy, report_handler *on_report,
                   void *context)
{
    SCOPED(stock_free) struct stock stock = {0};

    if (!resolver_fill(engine->resolver, policy))
        return fail(-EAGAIN, "the policy's host names are still being looked up; try again");

    const int error = stock_take(engine, NEW_POLICY, &stock);

    if (!error)
        stock_preview(engine, &stock, policy, on_report, context);
    resolver_keep_only(engine->resolver, engine->ledger.policy);
    chore_request(&engine->tidy);
    return error;
}

/*
 * A process that lives a few milliseconds must be read before it is gone. Since Linux 6.12 a thread
 * that asks for short slices runs sooner when it wakes, and gets no more CPU than before.
 */
static void ask_to_wake_promptly(void)
{
    struct {
        __u32 size, policy;
        __u64 flags;
        __s32 nice;
        __u32 priority;
        __u64 slice_ns, deadline_ns, period_ns;
    } attributes;

    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) ||
        attributes.policy != SCHED_OTHER)
        return;
    attributes.slice_ns = 100 * NS_PER_US;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

int engine_open(struct event_base *loop, const struct engine_setup *setup, struct engine **engine)
{
    /* Left to itself, glibc comes to keep long lists on the heap, where each growth is a copy. */
    mallopt(M_MMAP_THRESHOLD, SMALLEST_MAPPED_BYTES);

    SCOPED(kernel_close) struct curfew_bpf *loaded = NULL;
    int error = kernel_open(KERNEL_ENFORCE | setup->uses, &loaded) ?: probe_abort();

    if (error)
        return error;

    SCOPED(engine_close) struct engine *opened = must(calloc(1, sizeof(*opened)));
    struct curfew_bpf *kernel = opened->kernel = TAKE(loaded);

    ask_to_wake_promptly();
    /* What the loading took must be gone before the first survey adds to it. */
    malloc_trim(0);
    opened->setup = *setup;
    opened->loop = loop;
    stacks_init(&opened->stacks, kernel, loop);
    captures_init(opened);
    opened->meter = (struct meter){.kernel = kernel,
                                   .find_caller = find_caller,
                                   .context = opened,
                                   .forgets_nothing = setup->reports_at_end};
    if (setup->measuring)
        meter_start(&opened->meter, loop);
    opened->resolver = resolver_new(loop, take_new_addresses, opened);
    /* A container's start moves processes many times over: look once for all of them. */
    chore_init(&opened->rescan, loop, NS_PER_MS, rescan, opened);
    chore_init(&opened->keepalive, loop, 0, set_keepalive, opened);
    chore_init(&opened->tidy, loop, NS_PER_S, tidy, opened);
    chore_init(&opened->forget_former, loop, NS_PER_S, drop_former_policy, opened);
    upkeep_start(opened);
    routes_init(&opened->routes, kernel);
    canceller_init(&opened->canceller, kernel);
    error = cgroups_init(&opened->cgroups, kernel);
    error = error ?: rings_open(opened);
    error = error ?: aborter_start(kernel, &opened->routes, &opened->aborter);
    if (!error && !setup->pids)
        error = cgroups_cover_path(&opened->cgroups, setup->cgroup,
                                   &kernel->data_settings->scope_cgroup_id);
    if (!error)
        *engine = TAKE(opened);
    return error;
}

static void detach(struct engine *engine)
{
    guards_stop(engine);
    /* Early, while a connection whose cancel is in doubt can still be aborted. */
    canceller_stop(&engine->canceller);
    aborter_stop(TAKE(engine->aborter));
    cgroups_free(&engine->cgroups);
    engine->cgroups = (struct cgroups){.hierarchy = -1};
}

void engine_stop(struct engine *engine)
{
    detach(engine);
    if (engine->meter.each_second)
        meter_end_second(&engine->meter);
    rings_take_all_events(engine);
}

void engine_close(struct engine **engine)
{
    SCOPED_MEMORY struct engine *closing = TAKE(*engine);

    if (!closing)
        return;
    detach(closing);
    ring_free(&closing->notices);
    ring_free(&closing->events);
    captures_free(&closing->captures);
    stacks_free(&closing->stacks);
    chore_free(&closing->rescan);
    chore_free(&closing->keepalive);
    chore_free(&closing->tidy);
    chore_free(&closing->forget_former);
    chore_free(&closing->upkeep.chore);
    resolver_free(closing->resolver);
    ledger_close(&closing->ledger);
    ledger_close(&closing->former);
    command_tables_unload(&closing->commands);
    meter_free(&closing->meter);
    listeners_free(&closing->listeners.found);
    guards_free(&closing->guards);
    facts_free(&closing->facts);
    routes_free(&closing->routes);
    kernel_close(&closing->kernel);
}

const dependency_list *engine_dependencies(struct engine *engine)
{
    meter_start(&engine->meter, engine->loop);
    captures_take(engine);
    meter_read(&engine->meter);
    return &engine->meter.dependencies;
}

const struct policy *engine_policy(const struct engine *engine)
{
    return engine->ledger.policy;
}

uint64_t engine_counter(const struct engine *engine, enum counter counter)
{
    return __atomic_load_n(&engine->kernel->bss->counters[counter], __ATOMIC_RELAXED);
}

bool engine_is_paused(const struct engine *engine)
{
    return engine->is_paused;
}

bool engine_is_realtime(const struct engine *engine)
{
    return aborter_is_realtime(engine->aborter);
}
