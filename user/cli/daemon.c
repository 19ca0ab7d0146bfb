#include "cli/daemon.h"

#include "base/failure.h"
#include "base/timer.h"

#include <signal.h>
#include <systemd/sd-daemon.h>

static bool on_signal(void *context, const struct signalfd_siginfo *signal)
{
    if (signal->ssi_signo == SIGHUP)
        daemon_reload(context, NULL);
    /* Log rotation scripts send SIGUSR1 out of habit. */
    if (signal->ssi_signo == SIGHUP || signal->ssi_signo == SIGUSR1 || signal->ssi_signo == SIGUSR2)
        return true;
    sd_notify(0, "STOPPING=1");
    return false;
}

static void on_event(void *context, struct outgoing_event *event)
{
    const struct daemon *daemon = context;

    server_publish(daemon->server, event);
    otlp_send(daemon->otlp, event);
    metrics_count_event(daemon->metrics, event->fields);
}

static int open_metrics(struct daemon *daemon, const struct metrics_address *address)
{
    const struct metrics_setup setup = {*address, daemon->session.engine, daemon_describe, daemon};

    return address->text ? metrics_open(daemon->session.loop, &setup, &daemon->metrics) : 0;
}

static int open_collector(struct daemon *daemon)
{
    const struct options *options = daemon->options;
    const struct otlp_setup setup = {options->otlp_url, options->token_path, options->ca_path,
                                     &otlp_usual_timing};

    if (!setup.url && (setup.token_path || setup.ca_path))
        return fail(-EINVAL, "--token-file and --ca-file are for a collector; add --otlp URL");
    return setup.url ? otlp_open(&setup, &daemon->otlp) : 0;
}

static uint64_t on_stop(void *context)
{
    return otlp_close(&((struct daemon *)context)->otlp);
}

static void feed_watchdog(evutil_socket_t fd, short what, void *context)
{
    sd_notify(0, "WATCHDOG=1");
}

static void start_watchdog(struct daemon *daemon)
{
    uint64_t limit_us;

    if (sd_watchdog_enabled(false, &limit_us) <= 0)
        return;

    const struct timeval period = timeval_of(limit_us * NS_PER_US / 3);

    daemon->watchdog = must(event_new(daemon->session.loop, -1, EV_PERSIST, feed_watchdog, NULL));
    event_add(daemon->watchdog, &period);
}

static void daemon_free(struct daemon *daemon)
{
    if (daemon->watchdog)
        event_free(daemon->watchdog);
    server_close(&daemon->server);
    metrics_close(&daemon->metrics);
    session_close(&daemon->session);
    otlp_close(&daemon->otlp);
    free(daemon->events_file);
    free(daemon->reload_error);
}

static int run_daemon(struct options *options)
{
    SCOPED(daemon_free) struct daemon daemon = {.options = options};
    SCOPED(policy_free) struct policy *policy = session_policy(options);
    const struct session_plan plan = {
        .options = options,
        .subject = options->cgroup ?: "the whole host",
        .console = STDOUT_FILENO,
        .context = &daemon,
        .on_signal = on_signal,
        .on_event = on_event,
        .on_stop = on_stop,
    };
    struct metrics_address address = {0};

    if (!policy)
        return EXIT_USAGE;
    if ((options->metrics_address && metrics_address_parse(options->metrics_address, &address)) ||
        open_collector(&daemon)) {
        say("%s", failure_text());
        return EXIT_USAGE;
    }
    if (session_open(&plan, policy, &daemon.session) ||
        server_open(daemon.session.loop, options->socket_path, daemon_answer, &daemon,
                    &daemon.server) ||
        open_metrics(&daemon, &address) || session_start(&daemon.session, &policy))
        return command_failed();
    daemon.events_file = options->events_path ? realpath(options->events_path, NULL) : NULL;
    start_watchdog(&daemon);
    sd_notify(0, "READY=1");
    session_serve(&daemon.session);
    return EXIT_SUCCESS;
}

const struct command daemon_command = {
    .name = "daemon",
    .arguments = "--policy FILE|DIR",
    .summary = "Keep a policy in force on the whole host",
    .groups = FLAGS_POLICY | FLAGS_CGROUP | FLAGS_SOCKET | FLAGS_EVENTS | FLAGS_DAEMON,
    .run = run_daemon,
};
