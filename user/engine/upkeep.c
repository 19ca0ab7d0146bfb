/* Once a second: letting go of removed cgroups, and winning back coverage that was lost. */
#include "base/clock.h"
#include "base/failure.h"
#include "engine/state.h"

void upkeep_settle(struct engine *engine, enum reason reason)
{
    struct upkeep *upkeep = &engine->upkeep;

    if (!engine_settle_again(engine, reason)) {
        upkeep->owed &= ~(1U << reason);
        upkeep->has_warned &= upkeep->owed != 0;
        return;
    }
    if (!upkeep->has_warned)
        say("warning: %s; until that passes, some connections may lack their deadlines",
            failure_text());
    upkeep->has_warned = true;
    upkeep_owe(upkeep, reason);
}

/* A unit that restarts gets a new cgroup at the old path, which has none of the old one's hooks. */
static void follow_scope(struct engine *engine)
{
    struct upkeep *upkeep = &engine->upkeep;
    __u64 *scope = &engine->kernel->data_settings->scope_cgroup_id;
    const char *path = engine->setup.cgroup;

    if (cgroups_still_cover(&engine->cgroups, *scope))
        return;
    if (!upkeep->has_lost_scope)
        say("warning: the cgroup %s has been removed; waiting for it to come back", path);
    upkeep->has_lost_scope = cgroups_cover_path(&engine->cgroups, path, scope);
    if (upkeep->has_lost_scope)
        return;
    say("covering %s again", path);
    upkeep_owe(upkeep, NEW_POLICY);
}

static void each_second(void *context)
{
    struct engine *engine = context;

    chore_request(&engine->upkeep.chore);
    cgroups_sweep(&engine->cgroups);
    if (engine->setup.cgroup)
        follow_scope(engine);
    for (enum reason reason = 0; engine->upkeep.owed >> reason; reason++) {
        if (engine->upkeep.owed & 1U << reason)
            upkeep_settle(engine, reason);
    }
}

void upkeep_start(struct engine *engine)
{
    chore_init(&engine->upkeep.chore, engine->loop, NS_PER_S, each_second, engine);
    chore_request(&engine->upkeep.chore);
}
