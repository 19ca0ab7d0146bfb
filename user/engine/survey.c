#include "engine/survey.h"

#include "base/failure.h"
#include "engine/iterator.h"
#include "engine/stalls.h"

#include <string.h>

#define FEWEST_TO_FOLD 4096

static int select_family(const struct curfew_bpf *kernel, process_list *processes)
{
    for (;;) {
        SCOPED_MEMORY process_list pass = {0};
        const int error = iterator_list(kernel->progs.select_processes, &pass);
        bool grew = false;

        if (error)
            return error;
        list_each(process, &pass)
            grew |= process->is_new;
        if (!grew) {
            *processes = (process_list){TAKE(pass.items), pass.count, pass.count};
            return 0;
        }
    }
}

int survey_processes(const struct curfew_bpf *kernel, const pid_list *named,
                     process_list *processes)
{
    const struct bpf_map *map = kernel->maps.named_pids;
    int error = 0;

    list_each(pid, named) {
        if (bpf_map__update_elem(map, pid, sizeof(*pid), &(__u8){1}, 1, BPF_ANY))
            error = fail(-E2BIG, "too many pids: the most is %u", bpf_map__max_entries(map));
    }
    if (!error)
        error = select_family(kernel, processes);
    /* From now on these numbers may come to mean other processes. */
    list_each(pid, named)
        bpf_map__delete_elem(map, pid, sizeof(*pid), 0);
    return error;
}

struct record_visit {
    record_visitor *visit;
    void *context;
};

/* One that a hook is still filling in asks for its terms itself. */
static bool is_complete(const struct record_head *socket, __u64 cookie)
{
    return socket->cookie == cookie && socket->owner.start_ns;
}

static void visit_record(void *context, __u64 cookie, const void *record)
{
    const struct record_visit *visit = context;

    if (is_complete(record, cookie))
        visit->visit(visit->context, record);
}

int survey_records(const struct curfew_bpf *kernel, record_visitor *visit, void *context)
{
    return kernel_visit_map(kernel->maps.records, MAP_KEEP, visit_record,
                            &(struct record_visit){visit, context});
}

bool survey_find_record(const struct curfew_bpf *kernel, __u64 cookie, struct record_head *socket)
{
    const size_t size = bpf_map__value_size(kernel->maps.records);
    SCOPED_MEMORY struct record_head *record = must(malloc(size));

    if (bpf_map__lookup_elem(kernel->maps.records, &cookie, sizeof(cookie), record, size, 0) ||
        !is_complete(record, cookie))
        return false;
    *socket = *record;
    return true;
}

static int by_awaited_socket(const void *left, const void *right)
{
    const struct thread_row *a = left, *b = right;

    return COMPARE(a->socket_address, b->socket_address);
}

static struct thread_row reader_of(const struct survey *survey, const struct holding *holding)
{
    const struct thread_row key = {.socket_address = holding->socket_address};
    const struct thread_row *reader = list_search(&survey->readers, &key, by_awaited_socket);

    return reader ? *reader : (struct thread_row){0};
}

/* The inode is 0 for one that is not selected, and tells two that had one address in turn. */
static int by_socket(const void *left, const void *right)
{
    const struct holding *a = left, *b = right;

    return COMPARE(a->socket_address, b->socket_address) ?: COMPARE(b->inode, a->inode);
}

static int by_holder(const void *left, const void *right, void *holders)
{
    const struct holding *a = left, *b = right;
    const struct owner *owners = holders;

    return COMPARE(owners[a->holder].pid, owners[b->holder].pid) ?: COMPARE(a->fd, b->fd);
}

static bool has_better_claim(const struct survey *survey, const struct holding *a,
                             const struct holding *b)
{
    const struct owner *first = &survey->holders.items[a->holder];
    const struct owner *second = &survey->holders.items[b->holder];
    const __u32 blocked = reader_of(survey, a).pid;

    return (COMPARE(second->pid == blocked, first->pid == blocked)
                ?: COMPARE(first->start_ns, second->start_ns) ?: COMPARE(a->fd, b->fd)) < 0;
}

/* Leaves one holding for each socket. */
static void fold(struct survey *survey)
{
    struct holding *kept = NULL;

    list_sort(&survey->holdings, by_socket);
    list_each(holding, &survey->holdings) {
        if (!kept || kept->socket_address != holding->socket_address) {
            kept = kept ? kept + 1 : survey->holdings.items;
            *kept = *holding;
            continue;
        }

        const bool is_shared = kept->is_shared || holding->is_shared;

        if (holding->inode && holding->inode == kept->inode &&
            has_better_claim(survey, holding, kept))
            *kept = *holding;
        kept->is_shared = is_shared;
    }
    survey->folded = survey->holdings.count = kept ? kept + 1 - survey->holdings.items : 0;
}

static void add_descriptor(void *context, const void *output)
{
    struct survey *survey = context;
    const struct descriptor_row *row = output;
    const size_t known = survey->holders.count;

    if (row->inode &&
        (!known || memcmp(&survey->holders.items[known - 1], &row->owner, sizeof(row->owner)) != 0))
        list_append(&survey->holders, row->owner);
    list_append(&survey->holdings, (struct holding){row->socket_address, row->inode, row->fd,
                                                    survey->holders.count - 1, !row->inode});
    /* Each worker of a server that forks may hold all of its connections. */
    if (survey->holdings.count >= FEWEST_TO_FOLD + survey->folded * 3 / 2)
        fold(survey);
    if (survey->on_row)
        survey->on_row(survey->context);
}

int survey_begin(const struct curfew_bpf *kernel, struct survey *survey)
{
    const int error = stalls_list(kernel, kernel->progs.find_blocked_threads, &survey->readers);
    const int sockets = error ?: iterator_open(kernel->progs.list_sockets);

    if (sockets < 0)
        return sockets;
    list_sort(&survey->readers, by_awaited_socket);
    survey->sockets = sockets;
    return 0;
}

int survey_finish(const struct curfew_bpf *kernel, struct survey *survey)
{
    const int error =
        iterator_drain(survey->sockets, sizeof(struct descriptor_row), add_descriptor, survey);

    /* The pass may need every descriptor that is left. */
    close(survey->sockets);
    survey->sockets = 0;
    fold(survey);
    for (size_t i = survey->holdings.count; i--;) {
        if (!survey->holdings.items[i].inode)
            list_remove(&survey->holdings, i);
    }
    if (survey->holdings.count)
        qsort_r(survey->holdings.items, survey->holdings.count, sizeof(struct holding), by_holder,
                survey->holders.items);
    return iterator_explain(kernel->progs.list_sockets, error);
}

void survey_free(struct survey *survey)
{
    if (survey->sockets)
        close(survey->sockets);
    free(survey->holdings.items);
    free(survey->holders.items);
    free(survey->readers.items);
}

bool survey_describe(const struct curfew_bpf *kernel, const struct survey *survey,
                     const struct holding *holding, struct connection *connection)
{
    kernel->bss->described_socket =
        (struct socket_row){.socket_address = holding->socket_address,
                            .fd = holding->fd,
                            .inode = holding->inode,
                            .owner = survey->holders.items[holding->holder]};
    if (kernel_call(kernel->progs.describe_socket, NULL, 0) != 1)
        return false;
    *connection = (struct connection){kernel->bss->described_socket, reader_of(survey, holding),
                                      holding->is_shared};
    return true;
}

int survey_connections(const struct curfew_bpf *kernel, connection_list *connections)
{
    SCOPED(survey_free) struct survey survey = {0};
    const int error = survey_begin(kernel, &survey) ?: survey_finish(kernel, &survey);
    struct connection connection;

    if (error)
        return error;
    list_each(holding, &survey.holdings) {
        if (survey_describe(kernel, &survey, holding, &connection))
            list_append(connections, connection);
    }
    return 0;
}

bool connection_is_ours(const struct connection *connection)
{
    return !connection->is_shared || connection->reader.kernel_tid;
}

enum deadline_kind connection_wait(const struct connection *connection, __u64 *waited_ns)
{
    static const enum deadline_kind nearest_first[] = {DEADLINE_CONNECT, DEADLINE_ACK,
                                                       DEADLINE_WRITE, DEADLINE_RESPONSE};

    for (size_t i = 0; i < COUNT_OF(nearest_first); i++) {
        *waited_ns = connection->socket.waited_ns[nearest_first[i]];
        if (*waited_ns)
            return nearest_first[i];
    }
    *waited_ns = connection->socket.quiet_ns;
    return connection->reader.kernel_tid ? DEADLINE_READ : DEADLINE_IDLE;
}
