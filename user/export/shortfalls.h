/* What each of the engine's counters is called. */
#pragma once

#include "engine/engine.h"

struct shortfall {
    const char *name;   /* in `status --json` and in metrics, so users script against it */
    const char *phrase; /* for people */
};

extern const struct shortfall shortfalls[COUNTERS];

/* The engine knows only of the events that the kernel lost, so the caller gives their total. */
static inline uint64_t shortfall_count(const struct engine *engine, enum counter counter,
                                       uint64_t events_lost)
{
    return counter == COUNTER_EVENTS_LOST ? events_lost : engine_counter(engine, counter);
}
