/* Keeps a policy in force on a set of processes, for as long as its event loop runs. */
#pragma once

#include "engine/dependency.h"
#include "engine/survey.h"
#include "policy/policy.h"

#include <event2/event.h>

struct engine;

/* An event, with what only user space knows about it. */
struct report {
    const struct event_record *event;
    const struct rule *rule;
    const char *unit, *container; /* NULL when unknown */
    const char *service;
    const name_list *frames; /* NULL unless the rule shows them */
};

typedef void report_handler(void *context, const struct report *report);

enum measuring {
    MEASURE_NOTHING,
    MEASURE_RULES, /* the calls on connections that are under a rule */
    MEASURE_ALL,   /* those on every connection, and the timeouts of their callers */
};

struct engine_setup {
    const pid_list *pids;     /* these and their descendants; NULL for all of `cgroup` */
    const char *cgroup;       /* a directory; NULL for the whole host */
    bool trusts_sent_last;    /* an older connection that sent last is waiting for a reply */
    enum kernel_use uses;     /* what it may come to need besides deadlines */
    enum measuring measuring; /* until engine_dependencies() starts it */
    bool reports_at_end;      /* so dependencies are kept however long they are idle */
    report_handler *on_report;
    void (*on_loss)(void *context, uint64_t events);
    void *context;
};

struct coverage {
    size_t processes;
    size_t connections; /* that were open, and are under a rule */
};

/* Loads the programs. Nothing is covered before the first policy. */
int engine_open(struct event_base *loop, const struct engine_setup *setup, struct engine **engine);

/* Puts a valid policy in force, open connections included, and takes it over if that succeeds. */
int engine_set_policy(struct engine *engine, struct policy **policy, struct coverage *coverage);

/* While it is paused, enforcing rules observe. */
int engine_set_paused(struct engine *engine, bool is_paused);

/*
 * Reports each connection that the policy would end right now, and changes nothing. Returns -EAGAIN
 * while some of its names have yet to be looked up.
 */
int engine_preview(struct engine *engine, struct policy *policy, report_handler *on_report,
                   void *context);

/* Stops aborting, detaches from the cgroups and reports the last events. */
void engine_stop(struct engine *engine);
void engine_close(struct engine **engine);

/* What has been measured so far, by service and remote. Valid until the loop goes on. */
const dependency_list *engine_dependencies(struct engine *engine);

const struct policy *engine_policy(const struct engine *engine);
uint64_t engine_counter(const struct engine *engine, enum counter counter);
bool engine_is_paused(const struct engine *engine);
bool engine_is_realtime(const struct engine *engine);
