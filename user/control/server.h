/* The daemon's end of the control socket. No client can make it wait. */
#pragma once

#include "control/protocol.h"
#include "export/event_line.h"
#include "export/json_stream.h"

#include <event2/event.h>
#include <stdint.h>

struct server;

/* Writes the answer's members, or returns a negative errno, whose sentence replaces them. */
typedef int request_handler(void *context, const char *request, struct json_stream *answer);

int server_open(struct event_base *loop, const char *path, request_handler *handle, void *context,
                struct server **server);
void server_close(struct server **server);

/* Sends an event to the clients that asked for events. */
void server_publish(struct server *server, struct outgoing_event *event);

/* Events that such clients have been too slow for. */
uint64_t server_losses(const struct server *server);
