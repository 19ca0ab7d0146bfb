#include "base/failure.h"
#include "base/text.h"
#include "cli/options.h"
#include "control/client.h"
#include "export/diagnostic_line.h"
#include "export/event_line.h"

#define LOOKUP_PAUSE_US 100000
#define LOOKUP_ATTEMPTS 300

/* A dry run needs the new names' addresses, and the daemon does not wait for DNS. */
static int ask(const struct options *options, json_t **answer)
{
    const char *request = options->dry_run ? REQUEST_PREVIEW : REQUEST_RELOAD;
    int error = control_ask(options->socket_path, request, PATIENCE_SECONDS, answer);

    for (int attempt = 1; error == -EAGAIN && attempt < LOOKUP_ATTEMPTS; attempt++) {
        usleep(LOOKUP_PAUSE_US);
        error = control_ask(options->socket_path, request, PATIENCE_SECONDS, answer);
    }
    return error;
}

static void print_preview(const json_t *answer, bool as_json)
{
    const json_t *events = json_object_get(answer, "events");
    const size_t count = json_array_size(events) + number_of(answer, "unlisted");

    for (size_t i = 0; i < json_array_size(events); i++)
        event_print(json_array_get(events, i), as_json);
    fflush(stdout);
    if (count > json_array_size(events))
        say("only the first %zu are listed", json_array_size(events));
    say("a reload would cut %zu connection%s right now", count, plural(count, "s"));
}

static int reload(struct options *options)
{
    json_auto_t *answer = NULL;

    if (ask(options, &answer))
        return command_failed();

    const bool is_valid = json_is_true(json_object_get(answer, "ok"));

    if (options->json && !options->dry_run)
        json_print(json_incref(answer));
    else
        diagnostics_print(json_object_get(answer, "diagnostics"));
    if (!is_valid)
        say("the policy is invalid, so the old one stays in force");
    else if (options->dry_run)
        print_preview(answer, options->json);
    else if (!options->json)
        printf("reloaded: %lld rule%s in force\n", number_of(answer, "rules"),
               plural(number_of(answer, "rules"), "s"));
    return is_valid ? EXIT_SUCCESS : EXIT_USAGE;
}

const struct command reload_command = {
    .name = "reload",
    .summary = "Make the daemon read its policy again",
    .groups = FLAGS_SOCKET | FLAGS_DRY_RUN,
    .run = reload,
};
