/* Work that events ask for, paced to a small share of a core however often they ask. */
#pragma once

#include <event2/event.h>
#include <stdint.h>

struct chore {
    struct event *timer;
    void (*work)(void *context);
    void *context;
    uint64_t delay_ns; /* requests that come within this of the first share one run */
    uint64_t rests_until_ns;
};

void chore_init(struct chore *chore, struct event_base *loop, uint64_t delay_ns,
                void (*work)(void *context), void *context);
void chore_request(struct chore *chore);

/* As chore_request(), but the delay starts afresh. */
void chore_postpone(struct chore *chore);
void chore_free(struct chore *chore);
