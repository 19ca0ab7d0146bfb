#include "cli/options.h"
#include "control/client.h"
#include "export/status_text.h"

static int status(struct options *options)
{
    json_auto_t *answer = NULL;

    if (control_ask(options->socket_path, REQUEST_STATUS, PATIENCE_SECONDS, &answer))
        return command_failed();
    if (options->json)
        json_print(TAKE(answer));
    else
        status_print(answer);
    return EXIT_SUCCESS;
}

const struct command status_command = {
    .name = "status",
    .summary = "Show the daemon's rules, what each covers, and its counts",
    .groups = FLAGS_SOCKET,
    .run = status,
};
