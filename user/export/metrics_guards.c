#include "export/metrics_guards.h"

#include "engine/guards.h"

#define MAX_GUARD_SERIES 2000

/* Each of these says whether the guard has such a value. */
static bool read_breaker(const struct guard_view *guard, uint64_t *value)
{
    *value = guard->state != BREAKER_CLOSED;
    return guard->has_breaker || *value;
}

static bool read_connections(const struct guard_view *guard, uint64_t *value)
{
    *value = guard->connections;
    return true;
}

static bool read_in_flight(const struct guard_view *guard, uint64_t *value)
{
    *value = guard->in_flight;
    return true;
}

static bool read_deadline(const struct guard_view *guard, uint64_t *value)
{
    *value = guard->deadline_ns;
    return *value;
}

static const struct {
    const char *name, *help;
    bool (*read)(const struct guard_view *guard, uint64_t *value);
    void (*write)(struct page *page, const char *labels, const char *more, uint64_t value);
} families[] = {
    {"curfew_breaker_open", "Whether a breaker is open or half open.", read_breaker, page_count},
    {"curfew_guard_connections", "Connections under a guard.", read_connections, page_count},
    {"curfew_guard_in_flight", "Calls in flight under a guard.", read_in_flight, page_count},
    {"curfew_adaptive_deadline_seconds", "The response deadline that a call gets now.",
     read_deadline, page_seconds},
};

/* The open breakers come first, so that the limit never hides one for a closed one. */
static void choose(const guard_view_list *all, guard_view_list *chosen)
{
    for (int is_closed = 0; is_closed <= 1; is_closed++) {
        list_each(view, all) {
            if (chosen->count < MAX_GUARD_SERIES && (view->state == BREAKER_CLOSED) == is_closed)
                list_append(chosen, *view);
        }
    }
}

void guards_write_metrics(const struct engine *engine, struct page *page)
{
    SCOPED_MEMORY guard_view_list all = {0};
    SCOPED_MEMORY guard_view_list views = {0};
    SCOPED(label_list_free) label_list labels = {0};

    guards_list(engine, &all);
    choose(&all, &views);
    list_each(view, &views)
        list_append(&labels, labels_of("service", view->service, "rule", view->rule->name, "peer",
                                       endpoint_format(&view->peer).text));
    for (size_t family = 0; family < COUNT_OF(families); family++) {
        page_begin(page, families[family].name, "gauge", families[family].help);
        for (size_t i = 0; i < labels.count; i++) {
            uint64_t value;

            if (families[family].read(&views.items[i], &value))
                families[family].write(page, labels.items[i], "", value);
        }
    }
}
