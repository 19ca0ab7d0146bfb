#include "base/clock.h"
#include "base/failure.h"
#include "base/text.h"
#include "cli/snapshot.h"
#include "engine/probe.h"
#include "engine/routes.h"
#include "engine/sock_diag.h"
#include "export/outlet.h"

#include <string.h>

typedef LIST(struct event_record) event_list;

static int abort_connection(struct routes *routes, struct socket_row *socket)
{
    const int diag = routes_reach(routes, socket);

    if (diag < 0)
        return diag;

    const int error = sock_diag_abort_one(diag, &socket->id);

    return error ? fail(error, "cannot abort the connection to %s: %s",
                        endpoint_format(&socket->id.remote).text, strerror(-error))
                 : 0;
}

/* Prints nothing meanwhile: a slow reader must not let the snapshot go stale. */
static int cut_chosen(const struct options *options, const struct snapshot *snapshot,
                      event_list *cuts, size_t *shared)
{
    SCOPED(routes_free) struct routes routes;
    int failure = 0;

    routes_init(&routes, snapshot->kernel);
    list_each(connection, &snapshot->connections) {
        struct socket_row *socket = &connection->socket;
        __u64 waited_ns;
        const enum deadline_kind kind = connection_wait(connection, &waited_ns);

        if (options->waiting_ns && (kind == DEADLINE_IDLE || waited_ns < options->waiting_ns))
            continue;
        if (!connection_is_ours(connection)) {
            ++*shared;
            continue;
        }

        const int error = options->dry_run ? 0 : abort_connection(&routes, socket);

        if (!error)
            list_append(cuts, (struct event_record){
                                  .time_ns = clock_ns(CLOCK_MONOTONIC),
                                  .timeout_ns = options->waiting_ns,
                                  .elapsed_ns = waited_ns,
                                  .traffic = socket->traffic,
                                  .local = socket->id.local,
                                  .dialled = socket->id.remote,
                                  .owner = socket->owner,
                                  .type = EVENT_CUT,
                                  .kind = kind,
                                  .action = options->dry_run ? ACTION_OBSERVED : ACTION_ABORTED,
                              });
        else if (!is_gone(error))
            failure = command_failed();
    }
    return failure;
}

static int cut(struct options *options)
{
    SCOPED(snapshot_free) struct snapshot snapshot = {0};
    SCOPED(outlet_close) struct outlet *console = NULL;
    SCOPED(outlet_close) struct outlet *file = NULL;
    SCOPED_MEMORY event_list cuts = {0};
    size_t shared = 0;

    if (probe_privilege() || (!options->dry_run && probe_abort()) ||
        (options->events_path && outlet_to_file(options->events_path, OUTLET_PATIENT, &file)) ||
        outlet_to_descriptor(STDOUT_FILENO, OUTLET_PATIENT | (options->json ? OUTLET_JSON : 0),
                             &console) ||
        snapshot_take(options, &snapshot))
        return command_failed();

    int status = cut_chosen(options, &snapshot, &cuts, &shared);

    list_each(record, &cuts) {
        const struct report report = {
            .event = record, .rule = &options->rule, .service = record->owner.exe};
        SCOPED(outgoing_free) struct outgoing_event event = {.fields = event_to_json(&report)};

        outlet_send_event(file, &event);
        outlet_send_event(console, &event);
    }
    if (outlet_close(&console) + outlet_close(&file))
        status = EXIT_FAILURE;
    if (shared)
        say("left %zu connection%s that other processes hold too; add those to --pid", shared,
            plural(shared, "s"));
    say("%s %zu connection%s", options->dry_run ? "would cut" : "cut", cuts.count,
        plural(cuts.count, "s"));
    return status;
}

const struct command cut_command = {
    .name = "cut",
    .arguments = "--pid PID... --to DEST",
    .summary = "Abort the connections to a dead peer, once, idle ones too",
    .groups = FLAGS_PID | FLAGS_TO | FLAGS_CUT | FLAGS_DRY_RUN | FLAGS_EVENTS,
    .run = cut,
};
