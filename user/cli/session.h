/* What attach, run and daemon share: the engine, its events, signals, and the loop. */
#pragma once

#include "cli/options.h"
#include "engine/engine.h"
#include "export/outlet.h"

#include <sys/signalfd.h>

struct session_plan {
    const struct options *options;
    const pid_list *pids; /* the session ends with the last of these; NULL for the daemon */
    const char *subject;  /* what the ready line calls the processes */
    int console;          /* where events go */
    bool reports_at_end;  /* on every dependency that it has seen */
    void *context;
    /* Returns whether it has dealt with a signal that would otherwise end the session. */
    bool (*on_signal)(void *context, const struct signalfd_siginfo *signal);
    void (*on_event)(void *context, struct outgoing_event *event);
    /* After the last event. Returns how many more were lost on their way out. */
    uint64_t (*on_stop)(void *context);
};

struct session {
    struct session_plan plan;
    struct event_base *loop;
    struct engine *engine;
    struct outlet *console, *file;
    LIST(struct event *) watches; /* each owns its descriptor */
    size_t running;
    uint64_t timeouts[ACTIONS];
};

/* From --policy or the rule flags, with its diagnostics printed. NULL when it is invalid. */
struct policy *session_policy(struct options *options);

/* Nothing is covered yet. The session must be closed even when this fails. */
int session_open(const struct session_plan *plan, const struct policy *policy,
                 struct session *session);

/* Puts the first policy in force, and prints the ready line. */
int session_start(struct session *session, struct policy **policy);

/* Returns when the processes have exited, their time is up, or a signal says so. */
void session_serve(struct session *session);
void session_close(struct session *session);

/* Events that the kernel or an outlet has had to drop. */
uint64_t session_losses(const struct session *session);
