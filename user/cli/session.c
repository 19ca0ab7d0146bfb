#include "cli/session.h"

#include "base/failure.h"
#include "base/process.h"
#include "base/timer.h"
#include "cli/session_lines.h"
#include "export/diagnostic_line.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>

/* A little more than a start takes, so that no library meets the limit and reports it wrongly. */
#define FEWEST_FILES 128
#define FILES_OF_LOOP 4 /* epoll, a timer and a pipe */

struct policy *session_policy(struct options *options)
{
    if (!options->policy_path && options->audits)
        return policy_of_rule(NULL);
    if (!options->policy_path) {
        for (int setting = 0; setting < SETTINGS; setting++) {
            SCOPED_MEMORY char *doubt = setting_doubt(options->rule.setting_ns, setting);

            if (doubt)
                say("warning: %s", doubt);
        }
        for (enum traffic_key key = 0; key < TRAFFIC_KEYS; key++) {
            SCOPED_MEMORY char *doubt = rule_doubt(&options->rule, key);

            if (doubt)
                say("warning: %s", doubt);
        }
        return policy_of_rule(&options->rule);
    }

    struct policy *policy = policy_load(options->policy_path, QUICK);
    json_auto_t *diagnostics = diagnostics_to_json(&policy->diagnostics);

    diagnostics_print(diagnostics);
    list_each(rule, &policy->rules) {
        if (options->rule.mode == MODE_OBSERVE && rule->mode == MODE_ENFORCE)
            rule->mode = MODE_OBSERVE;
    }
    if (policy->diagnostics.errors)
        policy_free(&policy);
    return policy;
}

static void watch(struct session *session, int fd, short what, event_callback_fn callback)
{
    list_append(&session->watches, must(event_new(session->loop, fd, what, callback, session)));
    event_add(session->watches.items[session->watches.count - 1], NULL);
}

static void on_exited(evutil_socket_t pidfd, short what, void *context)
{
    struct session *session = context;

    if (!--session->running)
        event_base_loopbreak(session->loop);
}

static void on_signal(evutil_socket_t signals, short what, void *context)
{
    const struct session *session = context;
    struct signalfd_siginfo signal;

    if (read(signals, &signal, sizeof(signal)) != sizeof(signal))
        return;
    if (!session->plan.on_signal || !session->plan.on_signal(session->plan.context, &signal))
        event_base_loopbreak(session->loop);
}

/* Before any thread starts, so that all of them inherit the mask. */
static int watch_signals(struct session *session)
{
    static const int ending[] = {SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2};
    struct sigaction hangup;
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(ending); i++)
        sigaddset(&set, ending[i]);
    /* nohup has chosen to ignore it, which matters only where it would end the session. */
    if (!session->plan.pids || sigaction(SIGHUP, NULL, &hangup) || hangup.sa_handler != SIG_IGN)
        sigaddset(&set, SIGHUP);
    sigprocmask(SIG_BLOCK, &set, NULL);
    signal(SIGPIPE, SIG_IGN);

    const int signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);

    if (signals < 0)
        return fail_errno("cannot watch for signals");
    watch(session, signals, EV_READ | EV_PERSIST, on_signal);
    return 0;
}

static int watch_processes(struct session *session)
{
    for (size_t i = 0; session->plan.pids && i < session->plan.pids->count; i++) {
        const int pidfd = process_open(session->plan.pids->items[i]);

        if (pidfd < 0)
            return pidfd;
        watch(session, pidfd, EV_READ, on_exited);
        session->running++;
    }
    return 0;
}

/* Each covered cgroup, namespace and named process takes descriptors. */
static int raise_file_limit(void)
{
    struct rlimit files;

    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    if (files.rlim_max < FEWEST_FILES)
        return fail(-EMFILE, "a limit of %ju open files is too low; raise it with ulimit -n",
                    (uintmax_t)files.rlim_max);
    return 0;
}

/* Takes the reference. */
static void publish(struct session *session, json_t *fields)
{
    SCOPED(outgoing_free) struct outgoing_event event = {.fields = fields};

    outlet_send_event(session->file, &event);
    outlet_send_event(session->console, &event);
    if (session->plan.on_event)
        session->plan.on_event(session->plan.context, &event);
}

static void on_report(void *context, const struct report *report)
{
    struct session *session = context;

    session->timeouts[report->event->action] += report->event->type == EVENT_TIMEOUT;
    publish(session, event_to_json(report));
}

static void on_loss(void *context, uint64_t events)
{
    publish(context, event_lost_to_json(events));
}

/* Without them, libevent prints its own error and exits. */
static bool has_free_files(int count)
{
    SCOPED_FD const int file = open("/", O_PATH | O_CLOEXEC);

    return file >= 0 && (count == 1 || has_free_files(count - 1));
}

/* Timers of a millisecond must not be rounded to the scheduler's tick. */
static struct event_base *open_loop(void)
{
    struct event_config *config = must(event_config_new());

    event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER);

    struct event_base *loop = event_base_new_with_config(config);

    event_config_free(config);
    return loop;
}

/* A policy from a file may be reloaded, with anything in it. */
static enum kernel_use uses_of(const struct session_plan *plan, const struct policy *policy)
{
    const struct options *options = plan->options;

    return (plan->pids && !options->audits ? 0 : KERNEL_MEASURE) |
           (options->metrics_address ? KERNEL_LISTENERS : 0) |
           (options->policy_path || policy->guarded.count ? KERNEL_GUARD : 0) |
           (options->policy_path || policy->needs_stacks || options->audits ? KERNEL_STACKS : 0);
}

int session_open(const struct session_plan *plan, const struct policy *policy,
                 struct session *session)
{
    const struct options *options = plan->options;
    const struct engine_setup setup = {
        .pids = plan->pids,
        .cgroup = options->cgroup,
        .trusts_sent_last = !options->policy_path,
        .uses = uses_of(plan, policy),
        .measuring = options->audits            ? MEASURE_ALL
                     : options->metrics_address ? MEASURE_RULES
                                                : MEASURE_NOTHING,
        .reports_at_end = plan->reports_at_end,
        .on_report = on_report,
        .on_loss = on_loss,
        .context = session,
    };

    *session = (struct session){.plan = *plan};
    if (raise_file_limit())
        return -EMFILE;
    session->loop = has_free_files(FILES_OF_LOOP) ? open_loop() : NULL;
    if (!session->loop)
        return fail_errno("cannot start the event loop");

    int error = watch_processes(session) ?: watch_signals(session);

    error = error ?: engine_open(session->loop, &setup, &session->engine);
    if (!error && options->events_path)
        error = outlet_to_file(options->events_path, 0, &session->file);
    return error
               ?: outlet_to_descriptor(plan->console, options->json ? OUTLET_JSON : 0,
                                       &session->console);
}

int session_start(struct session *session, struct policy **policy)
{
    struct coverage coverage;
    const int error = engine_set_policy(session->engine, policy, &coverage);

    if (!error)
        session_say_ready(session, &coverage);
    return error;
}

uint64_t session_losses(const struct session *session)
{
    return engine_counter(session->engine, COUNTER_EVENTS_LOST) + outlet_losses(session->console) +
           outlet_losses(session->file);
}

static void write_to_log(void *log, const char *line)
{
    outlet_send_line(log, line);
}

void session_serve(struct session *session)
{
    const struct timeval lifetime = timeval_of(session->plan.options->for_ns);
    SCOPED(outlet_close) struct outlet *log = NULL;

    /* From here on a stderr that nobody reads must not hold up the loop. */
    if (!outlet_to_descriptor(STDERR_FILENO, 0, &log))
        say_divert(write_to_log, log);
    if (session->plan.options->for_ns)
        event_base_loopexit(session->loop, &lifetime);
    event_base_dispatch(session->loop);
    engine_stop(session->engine);

    const uint64_t losses =
        session->plan.on_stop ? session->plan.on_stop(session->plan.context) : 0;

    session_say_done(session, losses + engine_counter(session->engine, COUNTER_EVENTS_LOST) +
                                  outlet_close(&session->file) + outlet_close(&session->console));
    say_divert(NULL, NULL);
}

void session_close(struct session *session)
{
    engine_close(&session->engine);
    outlet_close(&session->file);
    outlet_close(&session->console);
    list_each(watch, &session->watches) {
        const int fd = event_get_fd(*watch);

        event_free(*watch);
        close(fd);
    }
    free(session->watches.items);
    if (session->loop)
        event_base_free(session->loop);
}
