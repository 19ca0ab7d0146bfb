/* The daemon's answer to `status`. */
#pragma once

#include "engine/engine.h"
#include "export/json_stream.h"

/* What the daemon knows and its engine does not. Any of the text may be NULL. */
struct daemon_state {
    const char *policy_path, *cgroup, *events_file, *reload_error;
    uint64_t events_lost;
};

int status_write(struct engine *engine, const struct daemon_state *daemon,
                 struct json_stream *stream);
