/* Joining callers to listeners, which is many to many and so beyond PromQL. */
#include "audit/fleet_parts.h"

#include "base/text.h"
#include "export/json.h"

#include <inttypes.h>
#include <string.h>

/* The claims map a place to the service that listens there, or to null when several have. */
static void claim(json_t *claims, const char *place, const char *service)
{
    const json_t *earlier = json_object_get(claims, place);
    const bool is_alone = !earlier || !strcmp(json_string_value(earlier) ?: "", service);

    json_object_set_new(claims, place, is_alone ? json_string(service) : json_null());
}

static char *place_on_host(const struct series *row, const char *address)
{
    return text_format("%s on %s", address, row_label(row, "instance"));
}

static bool is_loopback(const char *address)
{
    return text_after(address, "127.") || text_after(address, "[::1]:");
}

/* The caller's own host comes first: containers have the same addresses on many hosts. */
static const char *find_callee(const json_t *claims, const struct series *life)
{
    const char *peer = row_label(life, "peer");
    SCOPED_MEMORY char *place = place_on_host(life, peer);
    const json_t *near = json_object_get(claims, place);

    return json_string_value(near || is_loopback(peer) ? near : json_object_get(claims, peer));
}

static int by_dependency(const void *left, const void *right)
{
    const struct link *a = left, *b = right;

    return COMPARE(a->dependency, b->dependency) ?: strcmp(a->callee, b->callee);
}

static void add_links(const json_t *claims, const series_list *lives, struct scene *scene)
{
    json_auto_t *made = must(json_object());

    list_each(life, lives) {
        const char *callee = find_callee(claims, life);
        const size_t index = fleet_find_dependency(scene, life) - scene->dependencies.items;
        SCOPED_MEMORY char *key = callee ? text_format("%zu %s", index, callee) : NULL;

        if (!callee || json_object_get(made, key))
            continue;
        json_object_set_new(made, key, json_true());
        list_append(&scene->links, (struct link){index, must(strdup(callee))});
    }
    list_sort(&scene->links, by_dependency);
}

int fleet_read_links(struct prometheus *prometheus, const struct period *period,
                     const series_list *lives, struct scene *scene)
{
    /* Who listens on an address now replaces who did earlier in the period. */
    struct query listeners = {
        .text =
            text_format("group by (instance, service, address) (curfew_listener_info or on "
                        "(instance, address) last_over_time(curfew_listener_info[%" PRId64 "ms]))",
                        period->length_ms)};
    const int error = prometheus_ask(prometheus, &listeners, 1);
    json_auto_t *claims = must(json_object());

    list_each(row, &listeners.rows) {
        SCOPED_MEMORY char *place = place_on_host(row, row_label(row, "address"));

        claim(claims, place, row_label(row, "service"));
        claim(claims, row_label(row, "address"), row_label(row, "service"));
    }
    add_links(claims, lives, scene);
    queries_free(&listeners, 1);
    return error;
}
