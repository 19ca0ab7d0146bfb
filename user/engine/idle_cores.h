/* Keeping idle cores from sleeping just before a deadline. A caller wakes much sooner on one. */
#pragma once

#include "engine/spin_budget.h"

struct idle_cores {
    int latency_request; /* negative where the device is hidden, as in most containers */
    long others;         /* cores besides the abort thread's */
    struct spin_budget budget;
    bool are_held;
};

struct idle_cores idle_cores_open(void);
void idle_cores_close(struct idle_cores *cores);

/*
 * Has them poll until they are let go, in about `wait_ns`. Together they have one thread's budget
 * for spinning, so the more cores there are, the more rarely this does anything.
 */
void idle_cores_hold(struct idle_cores *cores, __u64 now, __u64 wait_ns);
void idle_cores_let_go(struct idle_cores *cores);
