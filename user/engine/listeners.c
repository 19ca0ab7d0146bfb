#include "engine/listeners.h"

#include "base/clock.h"
#include "engine/iterator.h"
#include "engine/state.h"
#include "listener_row.h"

#include <ifaddrs.h>
#include <string.h>

#define REST_PER_WORK 100

/* The addresses of the namespace that was last asked about. */
struct interfaces {
    __u64 netns_cookie;
    struct ifaddrs *addresses;
};

static void interfaces_free(struct interfaces *interfaces)
{
    freeifaddrs(interfaces->addresses);
    *interfaces = (struct interfaces){0};
}

void listeners_free(listener_list *listeners)
{
    list_each(listener, listeners)
        free(listener->service);
    free(listeners->items);
    *listeners = (listener_list){0};
}

static int compare_sockets(const struct listener_row *a, const struct listener_row *b)
{
    return COMPARE(a->where.netns_cookie, b->where.netns_cookie)
               ?: memcmp(&a->local, &b->local, sizeof(a->local));
}

static int compare_rows(const void *left, const void *right)
{
    const struct listener_row *a = left, *b = right;

    return compare_sockets(a, b) ?: COMPARE(a->owner.start_ns, b->owner.start_ns);
}

static int compare_listeners(const void *left, const void *right)
{
    const struct listener *a = left, *b = right;

    return strcmp(a->service, b->service) ?: strcmp(a->address.text, b->address.text);
}

static void add(listener_list *listeners, const char *service, const struct endpoint *address)
{
    list_append(listeners, (struct listener){must(strdup(service)), endpoint_format(address)});
}

/* Sets the address. A link-local one names no host, so it is passed over. */
static bool take_address(const struct sockaddr *address, struct endpoint *endpoint)
{
    const struct in6_addr *ipv6 = &((const struct sockaddr_in6 *)address)->sin6_addr;

    if (address->sa_family == AF_INET) {
        const __be32 mapped[4] = {0, 0, htonl(0xffff),
                                  ((const struct sockaddr_in *)address)->sin_addr.s_addr};

        memcpy(endpoint->address, mapped, sizeof(mapped));
        return true;
    }
    if (address->sa_family != AF_INET6 || IN6_IS_ADDR_LINKLOCAL(ipv6))
        return false;
    memcpy(endpoint->address, ipv6, sizeof(*ipv6));
    return true;
}

static void add_wildcard(listener_list *listeners, const char *service,
                         const struct listener_row *row, struct interfaces *interfaces)
{
    const bool takes_ipv6 = !endpoint_is_ipv4(&row->local);
    const bool takes_ipv4 = !takes_ipv6 || !row->is_ipv6_only;

    if (interfaces->netns_cookie != row->where.netns_cookie) {
        interfaces_free(interfaces);
        if (routes_addresses(&row->where, (pid_t)row->owner.pid, row->fd, &interfaces->addresses))
            return;
        interfaces->netns_cookie = row->where.netns_cookie;
    }
    for (const struct ifaddrs *entry = interfaces->addresses;
         entry && listeners->count < MAX_LISTENERS; entry = entry->ifa_next) {
        struct endpoint address = row->local;

        if (entry->ifa_addr && take_address(entry->ifa_addr, &address) &&
            (endpoint_is_ipv4(&address) ? takes_ipv4 : takes_ipv6))
            add(listeners, service, &address);
    }
}

static bool is_wildcard(const struct endpoint *local)
{
    return !local->address[3] && (endpoint_is_ipv4(local) ||
                                  !(local->address[0] | local->address[1] | local->address[2]));
}

/* A service's instances in several namespaces share their loopback addresses. */
static void drop_repeats(listener_list *listeners)
{
    size_t kept = 0;

    list_sort(listeners, compare_listeners);
    list_each(listener, listeners) {
        if (kept && !compare_listeners(listener, &listeners->items[kept - 1]))
            free(listener->service);
        else
            listeners->items[kept++] = *listener;
    }
    listeners->count = kept;
}

/* A service that a rule names as a caller must have that name as a callee too. A rule that also
 * selects by stack names only those that it has been seen to fit. */
static const char *service_at(struct engine *engine, const struct owner *owner)
{
    const struct policy *policy = engine_policy(engine);
    const name_list *names =
        facts_names(&engine->facts, policy, owner, NULL, engine->listeners.rests_until_ns);

    list_each(rule, &policy->rules) {
        if (names && rule->service && rule->patterns.count && !rule_selects_stack(rule) &&
            rule_selects_process(rule, names))
            return rule->service;
    }

    const struct labels *labels = facts_labels(&engine->facts, owner);

    return labels->calls_as ?: labels->service.name;
}

static void look(struct engine *engine, listener_list *listeners)
{
    SCOPED_MEMORY LIST(struct listener_row) rows = {0};
    SCOPED(interfaces_free) struct interfaces interfaces = {0};
    const char *service = NULL;
    __u32 named_pid = 0;

    if (iterator_list(engine->kernel->progs.list_listeners, &rows))
        return;
    listeners_free(listeners);
    list_sort(&rows, compare_rows);
    list_each(row, &rows) {
        /* Of the processes that share a listener, the oldest names it. */
        if (listeners->count >= MAX_LISTENERS ||
            (row > rows.items && !compare_sockets(row - 1, row)))
            continue;

        if (!service || named_pid != row->owner.pid)
            service = service_at(engine, &row->owner);
        named_pid = row->owner.pid;
        if (is_wildcard(&row->local))
            add_wildcard(listeners, service, row, &interfaces);
        else
            add(listeners, service, &row->local);
    }
    drop_repeats(listeners);
}

const listener_list *engine_listeners(struct engine *engine)
{
    struct listeners *listeners = &engine->listeners;

    if (clock_ns(CLOCK_MONOTONIC) >= listeners->rests_until_ns) {
        const uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);

        look(engine, &listeners->found);
        listeners->rests_until_ns =
            clock_ns(CLOCK_MONOTONIC) + REST_PER_WORK * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start);
    }
    return &listeners->found;
}
