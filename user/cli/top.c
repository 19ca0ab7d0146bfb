#include "base/clock.h"
#include "base/failure.h"
#include "cli/options.h"
#include "control/client.h"
#include "export/top_columns.h"
#include "export/top_screen.h"
#include "export/top_window.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

#define PERIOD_SECONDS 1
#define LIVE_PATIENCE_SECONDS 2 /* keys wait meanwhile */

struct top {
    const char *socket_path;
    json_t *window;
    json_t *view; /* NULL while the daemon does not answer */
};

static void top_free(struct top *top)
{
    json_decref(top->window);
    json_decref(top->view);
}

static int take_sample(struct top *top, int patience_seconds)
{
    json_auto_t *sample = NULL;

    json_decref(TAKE(top->view));

    const int error = control_ask(top->socket_path, REQUEST_TOP, patience_seconds, &sample);

    if (error)
        json_array_clear(top->window);
    else
        top->view = top_window_add(top->window, sample);
    return error;
}

static int print_snapshot(struct top *top, bool as_json)
{
    sleep(PERIOD_SECONDS);
    if (take_sample(top, PATIENCE_SECONDS))
        return command_failed();
    if (as_json)
        json_print(TAKE(top->view));
    else
        top_print(top->view);
    return EXIT_SUCCESS;
}

/* Waits for a key, a signal or the time. Returns false when it is time to leave. */
static bool wait_for_change(struct screen *screen, int signals, uint64_t until_ns)
{
    struct pollfd sources[] = {{STDIN_FILENO, POLLIN, 0}, {signals, POLLIN, 0}};
    const uint64_t now = clock_ns(CLOCK_MONOTONIC);
    struct signalfd_siginfo signal;

    poll(sources, COUNT_OF(sources), until_ns > now ? (until_ns - now) / NS_PER_MS + 1 : 0);
    while (read(signals, &signal, sizeof(signal)) == sizeof(signal)) {
        if (signal.ssi_signo != SIGWINCH)
            return false;
        screen_follow_size();
    }
    return !(sources[0].revents & ~POLLIN) && screen_read_keys(screen);
}

/* They are read in turn, so that none cuts a request short or leaves the terminal changed. */
static int watch_signals(void)
{
    static const int watched[] = {SIGWINCH, SIGINT, SIGTERM, SIGQUIT, SIGHUP};
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(watched); i++)
        sigaddset(&set, watched[i]);

    const int signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);

    if (signals >= 0)
        sigprocmask(SIG_BLOCK, &set, NULL);
    return signals;
}

static void watch(struct top *top, struct screen *screen)
{
    SCOPED_FD const int signals = watch_signals();
    uint64_t due_ns = clock_ns(CLOCK_MONOTONIC) + PERIOD_SECONDS * NS_PER_S;

    do {
        if (clock_ns(CLOCK_MONOTONIC) >= due_ns) {
            if (take_sample(top, LIVE_PATIENCE_SECONDS))
                fail(0, "Waiting for the daemon: %s", failure_text());
            due_ns = clock_ns(CLOCK_MONOTONIC) + PERIOD_SECONDS * NS_PER_S;
        }
        screen_draw(screen, top->view, top->view ? NULL : failure_text());
    } while (wait_for_change(screen, signals, due_ns));
}

static int run_top(struct options *options)
{
    SCOPED(top_free) struct top top = {options->socket_path, must(json_array()), NULL};

    if (take_sample(&top, PATIENCE_SECONDS))
        return command_failed();

    SCOPED(screen_close) struct screen *screen = options->json ? NULL : screen_open();

    if (!screen)
        return print_snapshot(&top, options->json);
    watch(&top, screen);
    return EXIT_SUCCESS;
}

const struct command top_command = {
    .name = "top",
    .summary = "Watch the daemon's dependencies live, worst first",
    .groups = FLAGS_SOCKET,
    .run = run_top,
};
