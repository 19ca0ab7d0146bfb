/* The engine's insides, for its own files only. */
#pragma once

#include "engine/aborter.h"
#include "engine/canceller.h"
#include "engine/cgroups.h"
#include "engine/chore.h"
#include "engine/command_tables.h"
#include "engine/engine.h"
#include "engine/facts.h"
#include "engine/guards.h"
#include "engine/ledger.h"
#include "engine/listeners.h"
#include "engine/meter.h"
#include "engine/resolver.h"
#include "engine/stack_match.h"

struct ring {
    struct ring_buffer *buffer;
    struct event *watch;
};

struct guards {
    struct event *timer; /* NULL until a policy has some */
    LIST(struct known_service {
        __u32 hash;
        char *name;
    })
    services;
};

struct upkeep {
    struct chore chore;
    unsigned owed; /* a bit for each enum reason whose pass has yet to succeed */
    bool has_warned, has_lost_scope;
};

struct captures {
    int fd; /* the ring is made when it is first needed */
    unsigned size;
    struct ring ring;
    struct chore listen;
    unsigned turn;
};

struct engine {
    struct engine_setup setup;
    struct curfew_bpf *kernel;
    struct cgroups cgroups;
    struct routes routes;
    struct facts facts;
    struct aborter *aborter;
    struct canceller canceller;
    struct resolver *resolver;
    struct command_tables commands;
    struct meter meter;
    struct listeners listeners;
    struct guards guards;
    struct upkeep upkeep;
    struct stacks stacks;
    struct event_base *loop;
    struct ledger ledger;
    struct ledger former; /* kept a moment, for events that were on their way at a reload */
    struct ring notices, events;
    struct captures captures;
    struct chore rescan, keepalive, tidy, forget_former;
    uint64_t reported_losses;
    unsigned turn; /* what a ring may still hand over before the loop serves something else */
    bool is_paused, has_covered, has_said_unreachable, has_tried_error_hooks;
};

/* These are in rings.c. */
int rings_open(struct engine *engine);
void rings_take_all_events(struct engine *engine);

/* For long work on the loop's thread to call now and then. */
void engine_answer_notices(struct engine *engine);

int ring_listen(struct engine *engine, int map, ring_buffer_sample_fn take,
                event_callback_fn on_ready, struct ring *ring);
void ring_free(struct ring *ring);

/* These are in captures.c. */
void captures_init(struct engine *engine);
void captures_free(struct captures *captures);
int captures_set(struct engine *engine, bool rules_need_them);

/* Answers the questions that came with a stack, before anything is decided without one. */
void captures_take(struct engine *engine);

/* How many more connects like this one are to send their stack. */
uint8_t captures_wanted(const struct engine *engine, const struct stack_match *match);

/* Stops the copying for a process whose stacks are of no use, whatever it dials. */
void captures_review(const struct engine *engine, struct terms_key key, const name_list *names,
                     const struct stack_match *match);

/* Gives the kernel the terms of each guarded rule, for this generation. These are in guards.c. */
void guards_install(struct engine *engine);
void guards_stop(struct engine *engine);
void guards_free(struct guards *guards);

/* The kernel knows a service by a hash of its name. The second returns NULL for one unknown. */
__u32 guards_name_service(struct guards *guards, const char *name);
const char *guards_service_name(const struct guards *guards, __u32 hash);

/* These are in forecasts.c. A forecast lasts for one generation. */
void forecast_process(struct engine *engine, const struct owner *owner,
                      const struct terms_key *key);
void forecast_all(struct engine *engine);

/* These are in settle.c. */

extern const struct terms untracked_terms;

/* For a socket whose rule cannot be chosen yet. Its clocks run, and its timer keeps asking. */
struct terms pending_terms(const struct rule_reference *so_far);

/* `is_counted` says whether a stack that cannot be read is to show in the status. */
struct stack_match settle_choose(struct engine *engine, const struct policy *policy,
                                 const struct stack_source *source, const name_list *names,
                                 bool is_counted);

/* The terms of a socket's rule, whatever its process has become. False if it has none. */
bool settle_renew(struct engine *engine, const struct record_head *socket, struct terms *terms);

/* Returns whether the socket was still tracked. */
bool settle_apply(const struct engine *engine, __u64 cookie, const struct terms *terms);

/* Says once why a socket is out of reach. The others also count it; `diag` is routes_open()'s. */
void settle_warn(struct engine *engine);
void settle_give_up(struct engine *engine);
bool settle_has_route(struct engine *engine, int diag);

struct guard_reference settle_guard(struct engine *engine, const struct rule *rule,
                                    const struct owner *owner);

/* Answers the kernel's question about one socket. `capture` may be NULL. */
void settle_notice(struct engine *engine, const struct notice *notice,
                   const struct stack_capture *capture);

/* The rule that the policy in force has for a socket, or NULL. */
const struct rule *settle_find_rule(struct engine *engine, const struct record_head *socket);

/* Why connections are being looked at again. Only a new policy chooses every rule afresh. */
enum reason {
    NEW_POLICY,
    NEW_ADDRESSES, /* a rule with a host name may take connections over */
    NEW_MODE,      /* a pause or its end, or a reload that failed */
    STRAYS,        /* some have no rule yet */
};

/* What a pass over all connections works from. These are in stock.c. */
struct stock {
    process_list processes; /* by pid */
    LIST(struct tracked_socket {
        __u64 cookie;
        __u32 opener; /* a pid */
        bool was_visited;
    })
    tracked; /* by cookie */
    struct survey survey;
};

/*
 * All that can fail, and nothing that takes long: the sockets are listed by the pass, which answers
 * new connections as it goes. Also covers the cgroups of the selected processes.
 */
int stock_take(struct engine *engine, enum reason reason, struct stock *stock);
void stock_free(struct stock *stock);

/* Brings connections into line with the policy. Returns how many it put under a rule. */
size_t stock_settle(struct engine *engine, struct stock *stock, enum reason reason);
void stock_preview(struct engine *engine, struct stock *stock, const struct policy *policy,
                   report_handler *on_report, void *context);

/* Takes stock and settles it. This is in engine.c. */
int engine_settle_again(struct engine *engine, enum reason reason);

/* These are in upkeep.c. A pass that fails is warned of once, and tried again every second. */
void upkeep_start(struct engine *engine);
void upkeep_settle(struct engine *engine, enum reason reason);

static inline void upkeep_owe(struct upkeep *upkeep, enum reason reason)
{
    upkeep->owed |= 1U << reason;
}
