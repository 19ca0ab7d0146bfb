#include "base/failure.h"
#include "cli/snapshot.h"
#include "control/client.h"
#include "control/socket_rules.h"
#include "export/table.h"
#include "policy/duration.h"

#define HEADINGS "PID\tEXE\tFD\tLOCAL\tPEER\tWAITING\tFOR\tBLOCKED THREAD"

/* In an incident, the list matters more than the daemon's view of it. */
#define DAEMON_PATIENCE_SECONDS 2

static void print_json(const connection_list *connections, const socket_rule_list *rules)
{
    struct json_stream stream = {.file = stdout};

    json_stream_list(&stream, "sockets");
    list_each(connection, connections) {
        const struct socket_row *socket = &connection->socket;
        __u64 waited_ns;
        const enum deadline_kind kind = connection_wait(connection, &waited_ns);

        json_stream_item(
            &stream,
            json_pack("{si so si ss ss ss sI so sI sI sI so?}", "pid", socket->owner.pid, "exe",
                      json_text(socket->owner.exe), "fd", socket->fd, "local",
                      endpoint_format(&socket->id.local).text, "remote",
                      endpoint_format(&socket->id.remote).text, "waiting", setting_key(kind),
                      "waiting_us", (json_int_t)(waited_ns / NS_PER_US), "blocked_thread",
                      connection->reader.tid ? json_integer(connection->reader.tid) : json_null(),
                      "bytes_sent", (json_int_t)socket->traffic.bytes_sent, "bytes_received",
                      (json_int_t)socket->traffic.bytes_received, "retransmits",
                      (json_int_t)socket->traffic.retransmits, "rule",
                      json_text(socket_rules_find(rules, socket->id.cookie))));
    }
    json_stream_end(&stream);
}

/* `rules` is NULL when no daemon has given any. */
static void print_table(const connection_list *connections, const socket_rule_list *rules)
{
    struct table table = table_new(rules ? HEADINGS "\tRULE" : HEADINGS);

    list_each(connection, connections) {
        const struct socket_row *socket = &connection->socket;
        __u64 waited_ns;
        const enum deadline_kind kind = connection_wait(connection, &waited_ns);
        /* Most of these times are only as fine as the scheduler's tick. */
        const __u64 grain = waited_ns < NS_PER_S ? NS_PER_MS : 100 * NS_PER_MS;

        table_add(&table, "%u", socket->owner.pid);
        table_add(&table, "%s", socket->owner.exe);
        table_add(&table, "%d", socket->fd);
        table_add(&table, "%s", endpoint_format(&socket->id.local).text);
        table_add(&table, "%s", endpoint_format(&socket->id.remote).text);
        table_add(&table, "%s", setting_key(kind));
        table_add(&table, "%s",
                  waited_ns < grain ? "<1ms" : duration_format(waited_ns / grain * grain).text);
        if (connection->reader.tid)
            table_add(&table, "%u", connection->reader.tid);
        else
            table_add(&table, "-");
        if (rules)
            table_add(&table, "%s", socket_rules_find(rules, socket->id.cookie) ?: "-");
    }
    table_print(&table);
}

static int sockets(struct options *options)
{
    SCOPED(snapshot_free) struct snapshot snapshot = {0};
    json_auto_t *answer = NULL;

    if (snapshot_take(options, &snapshot))
        return command_failed();

    const int error =
        control_ask(options->socket_path, REQUEST_SOCKETS, DAEMON_PATIENCE_SECONDS, &answer);
    SCOPED_MEMORY socket_rule_list rules = {0};
    const bool has_rules = socket_rules_read(answer, &rules);

    if (error && (options->has_socket_flag || (error != -ENOENT && error != -ECONNREFUSED)))
        say("warning: %s", failure_text());
    if (options->json)
        print_json(&snapshot.connections, &rules);
    else if (snapshot.connections.count)
        print_table(&snapshot.connections, has_rules ? &rules : NULL);
    else
        say("no outgoing TCP connections%s", options->rule.to.count ? " match --to" : "");
    return EXIT_SUCCESS;
}

const struct command sockets_command = {
    .name = "sockets",
    .arguments = "--pid PID...",
    .summary = "Show what each outgoing connection waits for, and for how long",
    .groups = FLAGS_PID | FLAGS_TO | FLAGS_SOCKET,
    .run = sockets,
};
