/*
 * Events on their way to an OTLP/HTTP collector. A thread of its own sends them, so a collector
 * that is slow or gone holds up nothing else: events are dropped and counted.
 */
#pragma once

#include "export/event_line.h"
#include "export/otlp_retry.h"

#define OTLP_QUEUE_BYTES (8 << 20)
#define OTLP_BATCH_EVENTS 512

struct otlp_setup {
    const char *url;
    const char *token_path, *ca_path; /* may be NULL */
    const struct otlp_timing *timing;
};

struct otlp;

/* Sends nothing. A failure is a wrong call. */
int otlp_open(const struct otlp_setup *setup, struct otlp **otlp);

/* These take NULL for no collector. Closing sends what it soon can, and returns all the losses. */
uint64_t otlp_close(struct otlp **otlp);
void otlp_send(struct otlp *otlp, struct outgoing_event *event);
uint64_t otlp_losses(const struct otlp *otlp);
