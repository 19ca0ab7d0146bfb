#include "cli/session_lines.h"

#include "base/failure.h"
#include "base/text.h"
#include "export/shortfalls.h"
#include "policy/duration.h"
#include "policy/guard_keys.h"

#include <inttypes.h>

static char *describe_flags(const struct rule *rule, const char *subject)
{
    char *line = text_format("%s", rule->mode == MODE_ENFORCE ? "enforcing" : "observing");
    const char *separator = " ";

    for (int setting = 0; setting < SETTINGS; setting++) {
        if (!rule->setting_ns[setting])
            continue;
        text_append(&line, "%s%s %s", separator, setting_key(setting),
                    duration_format(rule->setting_ns[setting]).text);
        separator = ", ";
    }
    for (enum guard_key key = 0; key < GUARD_KEYS; key++) {
        SCOPED_MEMORY char *value = guard_key_format(key, &rule->guards);

        if (!value)
            continue;
        if (key == GUARD_BREAKER)
            text_append(&line, "%sa breaker", separator);
        else
            text_append(&line, "%s%s %s", separator, guard_key_name(key), value);
        separator = ", ";
    }
    text_append(&line, " on %s", subject);
    list_each(destination, &rule->to)
        text_append(&line, "%s%s", destination == rule->to.items ? " to " : " or ",
                    destination->text);
    list_each(pattern, &rule->patterns)
        text_append(&line, "%s%s", pattern == rule->patterns.items ? " from " : " or ",
                    pattern->text);
    return line;
}

static char *describe_policy(const struct policy *policy, const struct session_plan *plan)
{
    size_t enforcing = 0;

    if (!plan->options->policy_path)
        return text_format("auditing %s", plan->subject);
    list_each(rule, &policy->rules)
        enforcing += rule->mode == MODE_ENFORCE;
    return text_format("%zu rule%s from %s, %zu enforcing, %s %s", policy->rules.count,
                       plural(policy->rules.count, "s"), plan->options->policy_path, enforcing,
                       plan->options->audits ? "and auditing" : "on", plan->subject);
}

void session_say_ready(const struct session *session, const struct coverage *coverage)
{
    const struct session_plan *plan = &session->plan;
    const struct policy *policy = engine_policy(session->engine);
    const struct rule *flags = plan->options->policy_path ? NULL : policy->rules.items;
    SCOPED_MEMORY char *line =
        flags ? describe_flags(flags, plan->subject) : describe_policy(policy, plan);
    SCOPED_MEMORY char *note =
        flags && rule_guesses_requests(flags) ? rule_describe_guessing(flags) : NULL;

    if ((flags || plan->options->policy_path) && !engine_is_realtime(session->engine))
        say("warning: no permission for real-time priority, so aborts may be late under load");
    say("ready: %s (%zu process%s, %zu open connection%s)%s%s", line, coverage->processes,
        plural(coverage->processes, "es"), coverage->connections,
        plural(coverage->connections, "s"), note ? "; " : "", note ?: "");
}

void session_say_done(const struct session *session, uint64_t events_lost)
{
    const uint64_t enforced =
        session->timeouts[ACTION_ABORTED] + session->timeouts[ACTION_CANCELLED];
    SCOPED_MEMORY char *line =
        text_format("%" PRIu64 " timeout%s enforced", enforced, plural(enforced, "s"));

    if (session->timeouts[ACTION_OBSERVED])
        text_append(&line, ", %" PRIu64 " observed", session->timeouts[ACTION_OBSERVED]);
    for (int counter = 0; counter < COUNTERS; counter++) {
        const uint64_t count = shortfall_count(session->engine, counter, events_lost);

        if (count)
            text_append(&line, "; %s: %" PRIu64, shortfalls[counter].phrase, count);
    }
    if (engine_policy(session->engine)->rules.count || !session->plan.options->audits)
        say("done: %s", line);
}
