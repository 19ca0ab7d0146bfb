/* What the daemon does about each request on its control socket. */
#include "base/failure.h"
#include "base/text.h"
#include "cli/daemon.h"
#include "control/socket_rules.h"
#include "engine/guards.h"
#include "export/diagnostic_line.h"
#include "export/event_line.h"
#include "export/top_sample.h"

#include <string.h>
#include <systemd/sd-daemon.h>

#define MOST_PREVIEWED 10000 /* some 4 MB of answer */

struct preview {
    struct json_stream *answer;
    json_int_t listed, unlisted;
};

static json_t *verdict_on(const struct policy *policy)
{
    return must(json_pack("{sb sI so}", "ok", !policy->diagnostics.errors, "rules",
                          (json_int_t)policy->rules.count, "diagnostics",
                          diagnostics_to_json(&policy->diagnostics)));
}

static char *describe_first_error(const json_t *diagnostics)
{
    size_t first = 0;

    while (strcmp(text_of(json_array_get(diagnostics, first), "severity"), "error") != 0)
        first++;
    return diagnostic_describe(json_array_get(diagnostics, first));
}

static int refuse_without_policy(void)
{
    return fail(-EINVAL, "this daemon has no policy to reload; restart it with --policy FILE");
}

int daemon_reload(struct daemon *daemon, struct json_stream *answer)
{
    if (!daemon->options->policy_path) {
        const int refusal = refuse_without_policy();

        say("reload failed: %s", failure_text());
        return refusal;
    }
    sd_notify(0, "RELOADING=1");

    SCOPED(policy_free) struct policy *policy = policy_load(daemon->options->policy_path, QUICK);
    json_auto_t *verdict = verdict_on(policy);
    const json_t *diagnostics = json_object_get(verdict, "diagnostics");
    const size_t rules = policy->rules.count;
    struct coverage coverage;
    int error = 0;

    diagnostics_print(diagnostics);
    free(TAKE(daemon->reload_error));
    if (policy->diagnostics.errors)
        daemon->reload_error = describe_first_error(diagnostics);
    else if ((error = engine_set_policy(daemon->session.engine, &policy, &coverage)))
        daemon->reload_error = must(strdup(failure_text()));
    else
        say("reloaded: %zu rule%s, %zu open connection%s", rules, plural(rules, "s"),
            coverage.connections, plural(coverage.connections, "s"));
    if (daemon->reload_error)
        say("reload failed, so the old policy stays in force: %s", daemon->reload_error);
    sd_notify(0, "READY=1");
    if (answer)
        json_stream_members(answer, TAKE(verdict));
    return error;
}

static void preview_one(void *context, const struct report *report)
{
    struct preview *preview = context;

    if (preview->listed == MOST_PREVIEWED) {
        preview->unlisted++;
        return;
    }
    preview->listed++;
    json_stream_item(preview->answer, event_to_json(report));
}

static int preview_reload(struct daemon *daemon, struct json_stream *answer)
{
    if (!daemon->options->policy_path)
        return refuse_without_policy();

    SCOPED(policy_free) struct policy *policy = policy_load(daemon->options->policy_path, QUICK);
    struct preview preview = {.answer = answer};

    json_stream_list(answer, "events");

    const int error = policy->diagnostics.errors
                          ? 0
                          : engine_preview(daemon->session.engine, policy, preview_one, &preview);

    json_stream_members(answer, json_pack("{sI}", "unlisted", preview.unlisted));
    json_stream_members(answer, verdict_on(policy));
    return error;
}

struct daemon_state daemon_describe(void *context)
{
    const struct daemon *daemon = context;

    return (struct daemon_state){
        .policy_path = daemon->options->policy_path,
        .cgroup = daemon->options->cgroup,
        .events_file = daemon->events_file,
        .reload_error = daemon->reload_error,
        .events_lost = session_losses(&daemon->session) + server_losses(daemon->server) +
                       otlp_losses(daemon->otlp),
    };
}

static int report_status(struct daemon *daemon, struct json_stream *answer)
{
    const struct daemon_state state = daemon_describe(daemon);

    return status_write(daemon->session.engine, &state, answer);
}

static int set_paused(struct daemon *daemon, bool is_paused, struct json_stream *answer)
{
    const int error = engine_set_paused(daemon->session.engine, is_paused);

    if (error)
        return error;
    say("%s", is_paused ? "paused" : "resumed");
    json_stream_members(answer, json_pack("{sb}", "paused", is_paused));
    return 0;
}

static int override_breakers(struct daemon *daemon, const char *words, struct json_stream *answer)
{
    SCOPED_MEMORY char *action = must(strndup(words, strcspn(words, " ")));
    const char *rule = words + strlen(action) + (words[strlen(action)] == ' ');
    enum breaker_override override;
    const int error = override_parse(action, &override)
                          ?: guards_override(daemon->session.engine, rule, override);

    if (error)
        return error;
    say("breaker %s %s", action, rule);
    json_stream_members(
        answer, json_pack("{so ss}", "rule", json_text(rule), "override", override_name(override)));
    return 0;
}

static int list_rules_by_socket(struct daemon *daemon, struct json_stream *answer)
{
    SCOPED_MEMORY socket_rule_list rules = {0};
    const int error = socket_rules_take(daemon->session.engine, &rules);

    if (!error)
        socket_rules_write(&rules, answer);
    return error;
}

int daemon_answer(void *context, const char *request, struct json_stream *answer)
{
    struct daemon *daemon = context;

    if (!strcmp(request, REQUEST_STATUS))
        return report_status(daemon, answer);
    if (!strcmp(request, REQUEST_RELOAD))
        return daemon_reload(daemon, answer);
    if (!strcmp(request, REQUEST_PREVIEW))
        return preview_reload(daemon, answer);
    if (!strcmp(request, REQUEST_PAUSE) || !strcmp(request, REQUEST_RESUME))
        return set_paused(daemon, !strcmp(request, REQUEST_PAUSE), answer);
    if (text_after(request, REQUEST_BREAKER))
        return override_breakers(daemon, text_after(request, REQUEST_BREAKER), answer);
    if (!strcmp(request, REQUEST_SOCKETS))
        return list_rules_by_socket(daemon, answer);
    if (!strcmp(request, REQUEST_TOP)) {
        top_sample_write(daemon->session.engine, answer);
        return 0;
    }
    if (strcmp(request, REQUEST_EVENTS) != 0)
        return fail(-EINVAL, "this daemon does not know that request; restart it after an upgrade");
    json_stream_members(answer, json_pack("{so?}", "events_file", json_text(daemon->events_file)));
    return 0;
}
