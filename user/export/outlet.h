/*
 * Lines on their way to one descriptor or file. A thread of its own writes them, so a slow reader
 * or a full disk holds up nothing else: lines are dropped and counted, and a `lost` event says so.
 */
#pragma once

#include "export/event_line.h"

#include <stdbool.h>
#include <stdint.h>

/* How far a reader may fall behind. */
#define BACKLOG_BYTES (4 << 20)

enum outlet_flag {
    OUTLET_JSON = 1 << 0,    /* events as JSON lines, not for people */
    OUTLET_PATIENT = 1 << 1, /* drops nothing, and waits for the reader when it closes */
};

struct outlet;

int outlet_to_descriptor(int fd, unsigned flags, struct outlet **outlet);

/* Appends JSON lines, and follows the path when the file is rotated. */
int outlet_to_file(const char *path, unsigned flags, struct outlet **outlet);

/* Writes what remains, unless the reader is stuck. Returns all the lines that it lost. */
uint64_t outlet_close(struct outlet **outlet);

/* These take NULL for no outlet. */
void outlet_send_event(struct outlet *outlet, struct outgoing_event *event);
void outlet_send_line(struct outlet *outlet, const char *line);
uint64_t outlet_losses(struct outlet *outlet);
