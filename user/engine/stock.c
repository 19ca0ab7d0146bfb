/* Visiting all connections, when what decides their rules has changed. */
#include "base/clock.h"
#include "base/text.h"
#include "engine/stalls.h"
#include "engine/state.h"

#include <string.h>

#define ANSWERS_KEPT 64
#define STEPS_PER_TURN 256

/* A socket that the kernel tracks, or that the survey found, or both. */
struct candidate {
    struct owner owner; /* whose names decide; pid 0 when nobody's can */
    const struct record_head *record;
    const struct connection *connection;
};

/* Sockets that put the same question get the same rule, unless a stack has a say. */
struct question {
    __u32 pid, host_hash;
    struct endpoint dialled;
};

/* One visit to all connections, under one policy. */
struct pass {
    struct engine *engine;
    const struct policy *policy;
    uint64_t occasion;
    enum reason reason;
    struct stock *stock;
    void (*visit)(struct pass *pass, const struct candidate *candidate);
    size_t steps, covered;
    report_handler *on_report; /* of a preview */
    void *context;
    struct answer {
        struct question question;
        struct terms terms;
    } answers[ANSWERS_KEPT]; /* so that a pool is matched once */
};

static int by_pid(const void *left, const void *right)
{
    return COMPARE(((const struct process_row *)left)->owner.pid,
                   ((const struct process_row *)right)->owner.pid);
}

static int by_cookie(const void *left, const void *right)
{
    return COMPARE(((const struct tracked_socket *)left)->cookie,
                   ((const struct tracked_socket *)right)->cookie);
}

static int by_opener(const void *left, const void *right)
{
    return COMPARE(((const struct tracked_socket *)left)->opener,
                   ((const struct tracked_socket *)right)->opener);
}

static const struct endpoint *dialled_by(const struct candidate *candidate)
{
    return candidate->record ? &candidate->record->dialled
                             : &candidate->connection->socket.id.remote;
}

/* Hooks first, then the survey: no connection can fall between the two. */
int stock_take(struct engine *engine, enum reason reason, struct stock *stock)
{
    const pid_list none = {0}, *named = engine->setup.pids;
    int error = survey_processes(engine->kernel, named && !engine->has_covered ? named : &none,
                                 &stock->processes);

    for (size_t i = 0; named && !error && i < stock->processes.count; i++) {
        error = cgroups_cover(&engine->cgroups, stock->processes.items[i].cgroup_id);
        error = error == -ESTALE ? 0 : error;
    }
    list_sort(&stock->processes, by_pid);
    /* A new mode adopts nothing, and a pause should be quick. */
    return error || reason == NEW_MODE ? error : survey_begin(engine->kernel, &stock->survey);
}

void stock_free(struct stock *stock)
{
    free(stock->processes.items);
    free(stock->tracked.items);
    survey_free(&stock->survey);
}

/* The process that opened the socket while it lives, or else the one that holds it. */
static struct candidate consider(const struct stock *stock, const struct record_head *record,
                                 const struct connection *connection)
{
    struct candidate candidate = {.record = record, .connection = connection};
    const struct process_row key = {.owner.pid = record ? record->owner.pid : 0};
    const struct process_row *opener = record ? list_search(&stock->processes, &key, by_pid) : NULL;

    if (opener && opener->owner.start_ns == record->owner.start_ns)
        candidate.owner = record->owner;
    else if (connection && connection_is_ours(connection))
        candidate.owner = connection->socket.owner;
    return candidate;
}

/* New connections must not wait for the end of a long pass. */
static void take_step(void *context)
{
    struct pass *pass = context;

    if (++pass->steps % STEPS_PER_TURN == 0)
        engine_answer_notices(pass->engine);
}

static void add_tracked(void *context, const struct record_head *socket)
{
    struct pass *pass = context;

    list_append(&pass->stock->tracked,
                (struct tracked_socket){socket->cookie, socket->owner.pid, false});
    take_step(pass);
}

/* Only a want of memory can stop this, and to go on would leave two policies in force. */
static void list_all(struct pass *pass)
{
    const struct curfew_bpf *kernel = pass->engine->kernel;
    struct survey *survey = &pass->stock->survey;

    survey->on_row = take_step;
    survey->context = pass;
    if (survey_records(kernel, add_tracked, pass) ||
        (survey->sockets && survey_finish(kernel, survey))) {
        say("%s", failure_text());
        _exit(1);
    }
    engine_answer_notices(pass->engine);
    list_sort(&pass->stock->tracked, by_cookie);
}

/* Its record may be newer than the list of those that are tracked. `connection` may be NULL. */
static void visit_socket(struct pass *pass, __u64 cookie, const struct connection *connection)
{
    struct record_head record;
    const bool has_record = cookie && survey_find_record(pass->engine->kernel, cookie, &record);
    const struct candidate candidate =
        consider(pass->stock, has_record ? &record : NULL, connection);

    if (has_record || connection)
        pass->visit(pass, &candidate);
    take_step(pass);
}

/* Holds one socket in full at a time. Goes by process, so that each is read from /proc once. */
static void visit_all(struct pass *pass)
{
    struct stock *stock = pass->stock;
    struct connection connection;

    list_all(pass);
    /* A socket must have the stack that was captured for it before its rule is chosen again. */
    captures_take(pass->engine);
    pass->occasion = clock_ns(CLOCK_MONOTONIC);
    list_each(holding, &stock->survey.holdings) {
        if (!survey_describe(pass->engine->kernel, &stock->survey, holding, &connection))
            continue;

        const struct tracked_socket key = {.cookie = connection.socket.id.cookie};
        struct tracked_socket *tracked = list_search(&stock->tracked, &key, by_cookie);

        if (tracked)
            tracked->was_visited = true;
        visit_socket(pass, key.cookie, &connection);
    }
    for (size_t i = stock->tracked.count; i--;) {
        if (stock->tracked.items[i].was_visited)
            list_remove(&stock->tracked, i);
    }
    list_sort(&stock->tracked, by_opener);
    list_each(tracked, &stock->tracked)
        visit_socket(pass, tracked->cookie, NULL);
}

static struct terms choose_afresh(struct pass *pass, const struct candidate *candidate)
{
    static const struct thread_row nobody;
    struct engine *engine = pass->engine;
    struct record_head socket = candidate->record ? *candidate->record : (struct record_head){0};
    const struct question question = {candidate->owner.pid, socket.rule.host_hash,
                                      *dialled_by(candidate)};
    struct answer *kept = &pass->answers[hash_bytes(0, &question, sizeof(question)) % ANSWERS_KEPT];

    if (!question.pid)
        return untracked_terms;
    if (!socket.rule.stack && !memcmp(&kept->question, &question, sizeof(question)))
        return kept->terms;

    const name_list *names =
        facts_names(&engine->facts, pass->policy, &candidate->owner, NULL, pass->occasion);

    if (!names)
        return engine->facts.hindrance ? pending_terms(&socket.rule) : untracked_terms;
    socket.owner = candidate->owner;
    socket.dialled = question.dialled;

    /* A blocked thread's stack may stand in for one that was not captured. */
    const bool reads_threads = pass->reason == NEW_POLICY;
    const struct stack_source source = {.socket = &socket,
                                        .reader = reads_threads && candidate->connection
                                                      ? &candidate->connection->reader
                                                      : &nobody};
    const struct stack_match match =
        settle_choose(engine, pass->policy, &source, names,
                      reads_threads && pass->policy == engine->ledger.policy);

    if (!match.was_needed && !socket.rule.stack && engine->setup.measuring != MEASURE_ALL)
        *kept = (struct answer){question, match.terms};
    return match.terms;
}

/* Returns false when the connection is to be left as it is. */
static bool reconsider(struct pass *pass, const struct candidate *candidate, struct terms *terms)
{
    struct engine *engine = pass->engine;
    const enum reason reason = pass->reason;
    const struct record_head *record = candidate->record;
    const bool keeps_rule = reason != NEW_POLICY && record && settle_renew(engine, record, terms);

    /* One that is pending asks by itself, and may need a survey to find its holder. */
    if (reason == NEW_MODE && record && !record->rule.generation)
        return false;
    if (reason == NEW_POLICY || (record && !keeps_rule)) {
        *terms = choose_afresh(pass, candidate);
        return true;
    }
    if (reason == NEW_ADDRESSES) {
        *terms = choose_afresh(pass, candidate);
        return terms->mode != MODE_PENDING && terms->rule.host_hash &&
               (!record || terms->rule.index < record->rule.index);
    }
    /* A process that has moved to another cgroup may have connected before that was covered. */
    if (reason == STRAYS && !record && engine->setup.pids) {
        *terms = choose_afresh(pass, candidate);
        return true;
    }
    return reason == NEW_MODE && record;
}

static struct adopt_call call_for(const struct engine *engine, const struct connection *connection,
                                  const struct terms *terms)
{
    return (struct adopt_call){connection->socket, connection->reader, *terms,
                               .trusts_sent_last = engine->setup.trusts_sent_last};
}

static bool run_on(const struct engine *engine, const struct bpf_program *program,
                   struct adopt_call call)
{
    engine->kernel->bss->adopt_argument = call;
    return kernel_call(program, NULL, 0) == 1;
}

static bool adopt(struct engine *engine, struct adopt_call call)
{
    if (call.row.is_mptcp) {
        if (!engine->has_covered)
            kernel_count(engine->kernel, COUNTER_MPTCP);
        return false;
    }

    /* A socket stays in the cgroup where it was made, wherever its process has gone since. */
    const int error = engine->setup.pids ? cgroups_cover(&engine->cgroups, call.row.cgroup_id) : 0;

    if (error && error != -ESTALE)
        settle_give_up(engine);
    if (error)
        return false;

    const int diag = routes_reach(&engine->routes, &call.row);

    /* One that curfew has never seen connect gets its cookie through the route. */
    if (is_held_up(diag) && call.row.id.cookie) {
        settle_warn(engine);
        call.terms = pending_terms(&call.terms.rule);
    } else if (!settle_has_route(engine, diag)) {
        return false;
    }
    return run_on(engine, engine->kernel->progs.adopt_socket, call);
}

static void settle_one(struct pass *pass, const struct candidate *candidate)
{
    struct engine *engine = pass->engine;
    struct terms terms;

    if (!reconsider(pass, candidate, &terms))
        return;
    if (terms.mode != MODE_UNTRACKED && candidate->connection) {
        if (adopt(engine, call_for(engine, candidate->connection, &terms))) {
            pass->covered++;
            return;
        }
        terms = untracked_terms;
    }
    if (candidate->record)
        settle_apply(engine, candidate->record->cookie, &terms);
}

size_t stock_settle(struct engine *engine, struct stock *stock, enum reason reason)
{
    struct pass pass = {.engine = engine,
                        .policy = engine->ledger.policy,
                        .reason = reason,
                        .stock = stock,
                        .visit = settle_one};

    visit_all(&pass);
    engine->has_covered = true;
    return pass.covered;
}

static void preview_one(struct pass *pass, const struct candidate *candidate)
{
    struct engine *engine = pass->engine;

    if (!candidate->connection || candidate->connection->socket.is_mptcp)
        return;

    const struct terms terms = choose_afresh(pass, candidate);

    if (terms.mode != MODE_ENFORCE || !run_on(engine, engine->kernel->progs.preview_socket,
                                              call_for(engine, candidate->connection, &terms)))
        return;

    const struct labels *labels = facts_labels(&engine->facts, &candidate->owner);
    const struct rule *rule = &pass->policy->rules.items[terms.rule.index];

    pass->on_report(pass->context,
                    &(struct report){&engine->kernel->bss->previewed_event, rule, labels->unit,
                                     labels->container, labels_service(labels, rule), NULL});
}

void stock_preview(struct engine *engine, struct stock *stock, const struct policy *policy,
                   report_handler *on_report, void *context)
{
    struct pass pass = {.engine = engine,
                        .policy = policy,
                        .reason = NEW_POLICY,
                        .stock = stock,
                        .visit = preview_one,
                        .on_report = on_report,
                        .context = context};

    visit_all(&pass);
}
