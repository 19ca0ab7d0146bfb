/* What the daemon's life, in daemon.c, shares with its answers, in daemon_requests.c. */
#pragma once

#include "cli/session.h"
#include "control/server.h"
#include "export/metrics.h"
#include "export/otlp.h"

struct daemon {
    const struct options *options;
    struct session session;
    struct server *server;
    struct otlp *otlp;
    struct metrics *metrics;
    struct event *watchdog;
    char *events_file;  /* absolute, for clients */
    char *reload_error; /* NULL unless the last reload failed */
};

/* A request_handler. */
int daemon_answer(void *context, const char *request, struct json_stream *answer);

/* Says how it went. `answer` is NULL when no client has asked. */
int daemon_reload(struct daemon *daemon, struct json_stream *answer);
struct daemon_state daemon_describe(void *context);
