#include "engine/meter.h"

#include "base/timer.h"
#include "policy/destination.h"

#include <limits.h>
#include <string.h>

#define SECONDS_REMEMBERED 3600
#define SHORTEST_HANG_NS NS_PER_S

static void sort(struct meter *meter)
{
    if (meter->sorted != meter->dependencies.count)
        list_sort(&meter->dependencies, dependency_compare);
    meter->sorted = meter->dependencies.count;
}

static struct dependency *find_or_add(struct meter *meter, const char *service, const char *remote)
{
    dependency_list *all = &meter->dependencies;
    struct dependency key;

    key.service = (char *)service;
    key.remote = (char *)remote;

    struct dependency *found =
        meter->sorted ? bsearch(&key, all->items, meter->sorted, sizeof(key), dependency_compare)
                      : NULL;

    for (size_t i = meter->sorted; !found && i < all->count; i++)
        found = dependency_compare(&key, &all->items[i]) ? NULL : &all->items[i];
    if (found)
        return found;
    if (all->count >= MAX_DEPENDENCIES && strcmp(remote, OVERFLOW_NAME) != 0)
        return find_or_add(meter, OVERFLOW_NAME, OVERFLOW_NAME);
    list_append(all, (struct dependency){.service = must(strdup(service)),
                                         .remote = must(strdup(remote)),
                                         .born_ns = clock_ns(CLOCK_REALTIME)});
    return &all->items[all->count - 1];
}

static void take(void *context, __u64 key, const void *value)
{
    struct meter *meter = context;
    const struct measures *measures = value;
    struct caller caller;

    if (!measures->head.cookie || !meter->find_caller(meter->context, &measures->head, &caller))
        return;

    struct dependency *dependency =
        find_or_add(meter, caller.service, endpoint_format(&measures->head.dialled).text);

    dependency_add(dependency, measures);
    if (!strcmp(dependency->remote, OVERFLOW_NAME))
        return;
    dependency->deadline_ns = caller.deadline_ns;
    if (!dependency->selector.text && caller.selector->text)
        dependency->selector =
            (struct name){caller.selector->selector, must(strdup(caller.selector->text))};
}

void meter_note_origin(struct meter *meter, const char *service, const struct endpoint *dialled,
                       const struct origin *origin)
{
    struct dependency *dependency = find_or_add(meter, service, endpoint_format(dialled).text);

    if (strcmp(dependency->remote, OVERFLOW_NAME) != 0)
        dependency_add_origin(dependency, origin);
}

/* The hooks turn to the other map first, so that none adds to an entry that is being removed. */
static void harvest(struct meter *meter)
{
    const bool is_odd =
        __atomic_fetch_add(&meter->kernel->data_settings->harvests, 1, __ATOMIC_SEQ_CST) % 2;

    kernel_visit_map(is_odd ? meter->kernel->maps.odd_measures : meter->kernel->maps.even_measures,
                     MAP_EMPTY, take, meter);
    sort(meter);
}

void meter_end_second(struct meter *meter)
{
    /* An idle connection leaves no measures, yet keeps its dependency alive. */
    if (clock_ns(CLOCK_MONOTONIC) / NS_PER_S % 600 == 0)
        meter_read(meter);
    else
        harvest(meter);
    dependencies_end_second(&meter->dependencies,
                            meter->forgets_nothing ? UINT_MAX : SECONDS_REMEMBERED);
    meter->sorted = meter->dependencies.count;
}

static void on_second(evutil_socket_t fd, short what, void *meter)
{
    meter_end_second(meter);
}

void meter_start(struct meter *meter, struct event_base *loop)
{
    if (meter->each_second)
        return;
    /* Then the kernel asks about each process, which can so be named while it lives. */
    meter->kernel->data_settings->rules_select_processes = true;
    meter->kernel->data_settings->is_measuring = true;
    meter->each_second = must(event_new(loop, -1, EV_PERSIST, on_second, meter));
    timer_set(meter->each_second, NS_PER_S);
}

static void count_hanging(struct dependency *dependency)
{
    const uint64_t usual = histogram_quantile_ns(&dependency->answered, 0.999);
    const uint64_t limit = 2 * usual > SHORTEST_HANG_NS ? 2 * usual : SHORTEST_HANG_NS;

    /* Waits are told apart only by octave, except the oldest. */
    for (unsigned octave = 0; octave < OCTAVES; octave++) {
        if (bin_floor_ns(octave * BINS_PER_OCTAVE) >= limit)
            dependency->hanging += dependency->waits[octave];
    }
    if (!dependency->hanging)
        dependency->hanging = dependency->oldest_wait_ns >= limit;
}

void meter_read(struct meter *meter)
{
    list_each(dependency, &meter->dependencies) {
        dependency->connections = dependency->waiting = dependency->hanging = 0;
        dependency->oldest_wait_ns = 0;
        memset(dependency->waits, 0, sizeof(dependency->waits));
    }
    kernel_call(meter->kernel->progs.count_waits, NULL, 0);
    harvest(meter);
    list_each(dependency, &meter->dependencies) {
        if (dependency->waiting)
            count_hanging(dependency);
    }
}

void meter_free(struct meter *meter)
{
    if (meter->each_second)
        event_free(meter->each_second);
    dependencies_free(&meter->dependencies);
}
