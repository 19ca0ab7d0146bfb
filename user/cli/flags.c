#include "cli/flags.h"

#include "base/failure.h"
#include "control/protocol.h"
#include "policy/credentials.h"
#include "policy/duration.h"
#include "policy/guard_keys.h"

#include <limits.h>
#include <string.h>

enum flag_key {
    KEY_PID = 256,
    KEY_TO,
    KEY_STACK,
    KEY_SHOW_STACK,
    KEY_OBSERVE,
    KEY_EVENTS,
    KEY_FOR,
    KEY_WAITING,
    KEY_DRY_RUN,
    KEY_JSON,
    KEY_SERVICE,
    KEY_MODE,
    KEY_PROTOCOL,
    KEY_REPLAY,
    KEY_CREDENTIALS,
    KEY_POLICY,
    KEY_SOCKET,
    KEY_CGROUP,
    KEY_SINCE,
    KEY_FILE,
    KEY_AUDIT,
    KEY_METRICS,
    KEY_OTLP,
    KEY_PROMETHEUS,
    KEY_TOKEN_FILE,
    KEY_CA_FILE,
    KEY_SUGGEST,
    KEY_TIGHT,
    KEY_HTML,
    KEY_FAIL_ON,
    KEY_GUARD,                            /* plus an enum guard_key */
    KEY_SETTING = KEY_GUARD + GUARD_KEYS, /* plus the setting's number */
};

const struct flag flags[] = {
    {FLAGS_PID, "pid", KEY_PID, "PID...", "These processes, their threads and their children"},
    {FLAGS_TO, "to", KEY_TO, "DEST",
     "Only connections to DEST, such as :3306, 10.0.0.0/8 or db.internal:5432; may be repeated"},
    {FLAGS_RULE, "stack", KEY_STACK, "PATTERN",
     "Only connections that this Java or Go code opened, such as 'org.mariadb.*'; may be repeated"},
    {FLAGS_RULE, "connect", KEY_SETTING + DEADLINE_CONNECT, "DURATION",
     "Limit from the first SYN to an established connection"},
    {FLAGS_RULE, "response", KEY_SETTING + DEADLINE_RESPONSE, "DURATION",
     "Limit from a request's last byte to its reply's first"},
    {FLAGS_RULE, "total", KEY_SETTING + DEADLINE_TOTAL, "DURATION",
     "Limit from a request's first byte to its reply's last"},
    {FLAGS_RULE, "read", KEY_SETTING + DEADLINE_READ, "DURATION",
     "Limit for a thread that blocks on one socket"},
    {FLAGS_RULE, "ack", KEY_SETTING + DEADLINE_ACK, "DURATION",
     "Limit for sent data to go unacknowledged"},
    {FLAGS_RULE, "write", KEY_SETTING + DEADLINE_WRITE, "DURATION",
     "Limit for the peer to take more data"},
    {FLAGS_RULE, "transaction", KEY_SETTING + DEADLINE_TRANSACTION, "DURATION",
     "Limit for a SQL transaction"},
    {FLAGS_RULE, "idle", KEY_SETTING + DEADLINE_IDLE, "DURATION",
     "Retire connections that go unused for this long"},
    {FLAGS_RULE, "max-age", KEY_SETTING + DEADLINE_MAX_AGE, "DURATION",
     "Retire connections this old, at a quiet moment"},
    {FLAGS_RULE, "slow", KEY_SETTING + SETTING_SLOW, "DURATION",
     "Report replies that take this long to begin"},
    {FLAGS_RULE, "keepalive", KEY_SETTING + SETTING_KEEPALIVE, "DURATION",
     "Turn on TCP keepalive after this much silence"},
    {FLAGS_RULE, "cancel", KEY_SETTING + SETTING_CANCEL, "DURATION",
     "Stop a SQL statement on the server after this long"},
    {FLAGS_RULE, "credentials", KEY_CREDENTIALS, "FILE", "The MySQL account for --cancel"},
    {FLAGS_RULE, "protocol", KEY_PROTOCOL, "NAME",
     "auto, http, http2, tls, redis, mysql, postgres or opaque"},
    {FLAGS_RULE, "replay", KEY_REPLAY, "HOW",
     "What to do about resends of an aborted request: auto, allow or deny"},
    {FLAGS_RULE, "breaker", KEY_GUARD + GUARD_BREAKER, NULL,
     "Fail fast for 5s once half of a peer's calls fail"},
    {FLAGS_RULE, "fallback", KEY_GUARD + GUARD_FALLBACK, "ADDR:PORT",
     "Connect there while the breaker is open"},
    {FLAGS_RULE, "max-connections", KEY_GUARD + GUARD_MAX_CONNECTIONS, "N",
     "Refuse more connections than this to one peer"},
    {FLAGS_RULE, "max-in-flight", KEY_GUARD + GUARD_MAX_IN_FLIGHT, "N",
     "Refuse more calls at once than this to one peer"},
    {FLAGS_RULE, "connect-rate", KEY_GUARD + GUARD_CONNECT_RATE, "RATE",
     "Refuse connections to one peer beyond a rate such as 100/s"},
    {FLAGS_RULE, "request-rate", KEY_GUARD + GUARD_REQUEST_RATE, "RATE",
     "Refuse requests to one peer beyond that rate"},
    {FLAGS_RULE, "service", KEY_SERVICE, "NAME", "The caller's name in events"},
    {FLAGS_RULE, "show-stack", KEY_SHOW_STACK, NULL, "Put the Java or Go call stack in events"},
    {FLAGS_RULE, "observe", KEY_OBSERVE, NULL, "Report timeouts, but abort nothing"},
    {FLAGS_RULE, "mode", KEY_MODE, "MODE", "enforce, or observe, which is the same as --observe"},
    {FLAGS_POLICY, "policy", KEY_POLICY, "FILE|DIR", "Take the rules from a policy"},
    {FLAGS_CGROUP, "cgroup", KEY_CGROUP, "DIR",
     "Cover this cgroup and those below it, not the host"},
    {FLAGS_DAEMON, "audit", KEY_AUDIT, NULL,
     "Measure every connection, not only those under a rule"},
    {FLAGS_DAEMON, "metrics", KEY_METRICS, "ADDR:PORT", "Serve /metrics; :PORT is on loopback"},
    {FLAGS_DAEMON, "otlp", KEY_OTLP, "URL", "Send events to an OTLP/HTTP collector"},
    {FLAGS_AUDIT, "prometheus", KEY_PROMETHEUS, "URL", "Report on the hosts that it scrapes"},
    {FLAGS_AUDIT, "since", KEY_SINCE, "DURATION", "How far back to look in Prometheus (1h)"},
    {FLAGS_AUDIT | FLAGS_DAEMON, "token-file", KEY_TOKEN_FILE, "FILE",
     "Send this bearer token to the URL"},
    {FLAGS_AUDIT | FLAGS_DAEMON, "ca-file", KEY_CA_FILE, "FILE",
     "Trust these certificates for the URL"},
    {FLAGS_AUDIT, "suggest", KEY_SUGGEST, "FILE", "Write a policy of hang guards, in observe mode"},
    {FLAGS_AUDIT, "tight", KEY_TIGHT, NULL, "Suggest latency budgets instead"},
    {FLAGS_AUDIT, "html", KEY_HTML, "FILE", "Also write the report as one web page"},
    {FLAGS_AUDIT, "fail-on", KEY_FAIL_ON, "KIND", "Exit with 1 on such a finding; may be repeated"},
    {FLAGS_SEARCH, "since", KEY_SINCE, "DURATION", "Search the event file this far back, and exit"},
    {FLAGS_SEARCH, "service", KEY_SERVICE, "NAME", "Only this service's events"},
    {FLAGS_SEARCH, "file", KEY_FILE, "FILE", "Search this file, and exit; - is stdin"},
    {FLAGS_SOCKET, "socket", KEY_SOCKET, "PATH",
     "The daemon's control socket (" DEFAULT_SOCKET ")"},
    {FLAGS_FOR, "for", KEY_FOR, "DURATION", "Stop after this long"},
    {FLAGS_CUT, "waiting", KEY_WAITING, "DURATION", "Only connections that have waited this long"},
    {FLAGS_DRY_RUN, "dry-run", KEY_DRY_RUN, NULL, "Say what would be cut, and change nothing"},
    {FLAGS_EVENTS, "events", KEY_EVENTS, "FILE", "Also append events to FILE, as JSON lines"},
    {0, "json", KEY_JSON, NULL, "Write JSON, for programs"},
};

const size_t flag_count = COUNT_OF(flags);

int flag_add_pids(const char *text, pid_list *pids)
{
    static const char separators[] = ", \t\r\n";
    const char *next = text + strspn(text, separators);

    if (!*next)
        return fail(-EINVAL, "no pid was given; did pgrep find nothing?");
    while (*next) {
        const size_t length = strcspn(next, separators);
        const long pid = strtol(next, NULL, 10);

        if (strspn(next, "0123456789") != length || pid < 1 || pid > INT_MAX)
            return fail(-EINVAL, "'%.*s' is not a pid: give the number that ps or pgrep shows",
                        (int)length, next);
        list_append(pids, pid);
        next += length + strspn(next + length, separators);
    }
    return 0;
}

static int add_destination(const char *text, destination_list *destinations)
{
    struct destination destination;
    const int error = destination_parse(text, &destination);

    if (error)
        return error;
    list_append(destinations, destination);
    return destination_resolve(&destinations->items[destinations->count - 1]);
}

static int add_stack(const char *text, name_list *patterns)
{
    SCOPED_MEMORY char *doubt = NULL;
    struct name pattern;
    const int error = selector_parse(SELECT_STACK, text, NULL, &pattern, &doubt);

    if (doubt)
        say("warning: %s", doubt);
    if (!error)
        list_append(patterns, pattern);
    return error;
}

static int set_service(const char *name, struct rule *rule)
{
    if (!*name || strlen(name) > LONGEST_NAME)
        return fail(-EINVAL, "a name takes 1 to %d bytes", LONGEST_NAME);
    free(rule->service);
    rule->service = must(strdup(name));
    return 0;
}

static int set_mode(const char *name, struct rule *rule)
{
    if (!strcmp(name, mode_name(MODE_OBSERVE)))
        rule->mode = MODE_OBSERVE;
    else if (strcmp(name, mode_name(MODE_ENFORCE)) != 0)
        return fail(-EINVAL, "'%s' is not a mode here: write enforce or observe", name);
    return 0;
}

static int set_protocol(const char *name, struct rule *rule)
{
    enum protocol protocol;
    const int error = protocol_parse(name, &protocol);

    if (!error)
        rule_set_protocol(rule, protocol);
    return error;
}

static int set_credentials(const char *path, struct rule *rule)
{
    free(rule->credentials);
    rule->credentials = must(strdup(path));
    return credentials_check(path);
}

/* Where a flag's value goes, if it is kept as typed. */
static const char **text_of_flag(int key, struct options *options)
{
    const char **const places[KEY_SETTING] = {
        [KEY_EVENTS] = &options->events_path,    [KEY_CGROUP] = &options->cgroup,
        [KEY_FILE] = &options->search_path,      [KEY_METRICS] = &options->metrics_address,
        [KEY_OTLP] = &options->otlp_url,         [KEY_PROMETHEUS] = &options->prometheus_url,
        [KEY_TOKEN_FILE] = &options->token_path, [KEY_CA_FILE] = &options->ca_path,
        [KEY_SUGGEST] = &options->suggest_path,  [KEY_HTML] = &options->html_path,
    };

    return key < KEY_SETTING ? places[key] : NULL;
}

int flag_set(int key, const char *value, struct options *options)
{
    const char **text = text_of_flag(key, options);

    if (text) {
        *text = value;
        return 0;
    }
    switch (key) {
    case KEY_PID:
        return flag_add_pids(value, &options->pids);
    case KEY_TO:
        return add_destination(value, &options->rule.to);
    case KEY_STACK:
        return add_stack(value, &options->rule.patterns);
    case KEY_SHOW_STACK:
        options->rule.shows_stack = true;
        return 0;
    case KEY_OBSERVE:
        options->rule.mode = MODE_OBSERVE;
        return 0;
    case KEY_FOR:
        return duration_parse(value, &options->for_ns);
    case KEY_WAITING:
        return duration_parse(value, &options->waiting_ns);
    case KEY_DRY_RUN:
        options->dry_run = true;
        return 0;
    case KEY_JSON:
        options->json = true;
        return 0;
    case KEY_SERVICE:
        return set_service(value, &options->rule);
    case KEY_MODE:
        return set_mode(value, &options->rule);
    case KEY_PROTOCOL:
        return set_protocol(value, &options->rule);
    case KEY_REPLAY:
        return replay_parse(value, &options->rule.replay);
    case KEY_CREDENTIALS:
        return set_credentials(value, &options->rule);
    case KEY_POLICY:
        if (options->policy_path)
            return fail(-EINVAL, "give it once; a directory can hold several files");
        options->policy_path = value;
        return 0;
    case KEY_SOCKET:
        options->socket_path = value;
        options->has_socket_flag = true;
        return 0;
    case KEY_SINCE:
        return duration_parse(value, &options->since_ns);
    case KEY_AUDIT:
        options->audits = true;
        return 0;
    case KEY_TIGHT:
        options->is_tight = true;
        return 0;
    case KEY_FAIL_ON:
        list_append(&options->fail_on, value);
        return 0;
    case KEY_GUARD ... KEY_SETTING - 1:
        return guard_key_parse(key - KEY_GUARD, value ?: "on", &options->rule.guards);
    default:
        return setting_parse(key - KEY_SETTING, value,
                             &options->rule.setting_ns[key - KEY_SETTING]);
    }
}
