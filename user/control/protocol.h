/*
 * The control socket. A client sends one request on a line, and the daemon answers with one line of
 * JSON, which has "error" if the request failed. After REQUEST_EVENTS, events follow.
 *
 * Rename a request when its answer changes shape: a daemon from before an upgrade then says to
 * restart it, where its answer would have been misread.
 */
#pragma once

#include <sys/un.h>

#define DEFAULT_SOCKET "/run/curfew/control.sock"

#define REQUEST_STATUS "status"
#define REQUEST_RELOAD "reload"
#define REQUEST_PREVIEW "preview"
#define REQUEST_PAUSE "pause"
#define REQUEST_RESUME "resume"
#define REQUEST_SOCKETS "socket-rules"
#define REQUEST_TOP "dependencies"
#define REQUEST_BREAKER "breaker " /* then an action, a space and a rule */
#define REQUEST_EVENTS "events"

int control_address(const char *path, struct sockaddr_un *address);

/* Fails, for a client that is not root. */
int control_refuse_user(const char *path);

/* Returns a connected descriptor. */
int control_connect(const char *path);
