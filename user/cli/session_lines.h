/* The lines on stderr that begin and end a session. */
#pragma once

#include "cli/session.h"

void session_say_ready(const struct session *session, const struct coverage *coverage);
void session_say_done(const struct session *session, uint64_t events_lost);
