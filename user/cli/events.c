#include "base/failure.h"
#include "base/text.h"
#include "cli/options.h"
#include "control/client.h"
#include "export/event_line.h"

#include <signal.h>
#include <string.h>

#define LONGEST_LINE (1 << 20) /* far more than an event with all its frames */

struct search {
    const struct options *options;
    const char *earliest; /* as an event's time; "" for any */
    char *service;        /* as a JSON string, or NULL for any */
    size_t unreadable;
};

/* Most lines of a long file fail here, and are never parsed. */
static bool is_ruled_out(const struct search *search, const char *line)
{
    const char *time = text_after(line, "{\"time\":\"");

    if (!time)
        return false;
    return strncmp(time, search->earliest, strlen(search->earliest)) < 0 ||
           (search->service && strstr(line, "\"service\":\"") && !strstr(line, "\\u") &&
            !strstr(line, search->service));
}

/* Whether a line of valid JSON is as curfew writes it, and so may be passed on as it stands. */
static bool is_plain(const char *line)
{
    const char *end = line;

    while (*end >= ' ' && *end <= '~')
        end++;
    return text_after(line, "{\"time\":\"") && !strcmp(end, "\n");
}

static void consider(struct search *search, const char *line)
{
    if (is_ruled_out(search, line) || !line[strspn(line, " \t\r\n")])
        return;

    json_auto_t *event = json_loads(text_after(line, "\ufeff") ?: line, 0, NULL);
    const char *service = search->options->rule.service;

    if (!*text_of(event, "event")) {
        search->unreadable++;
        return;
    }
    /* What was lost may have been this service's. */
    if (service && strcmp(text_of(event, "service"), service) != 0 &&
        strcmp(text_of(event, "event"), "lost") != 0)
        return;
    if (strcmp(text_of(event, "time"), search->earliest) < 0)
        return;
    if (search->options->json && is_plain(line))
        fputs(line, stdout);
    else
        event_print(event, search->options->json);
}

/*
 * Drops the end of a line that is too long. Passes over the NULs that a crash leaves before one, as
 * does truncating a file that the daemon's stdout goes to.
 */
static bool read_line(FILE *stream, char *line)
{
    int byte;

    while (!(byte = getc_unlocked(stream)))
        continue;
    ungetc(byte, stream);
    line[LONGEST_LINE - 1] = 1; /* only a line that fills the buffer changes this */
    if (!fgets(line, LONGEST_LINE, stream))
        return false;
    if (!line[LONGEST_LINE - 1] && line[LONGEST_LINE - 2] != '\n')
        while ((byte = getc_unlocked(stream)) != '\n' && byte != EOF)
            continue;
    return true;
}

static int read_lines(struct search *search, FILE *stream, const char *name)
{
    SCOPED_MEMORY char *line = must(malloc(LONGEST_LINE));

    search->unreadable = 0;
    while (!ferror(stdout) && read_line(stream, line))
        consider(search, line);
    if (ferror(stream))
        return fail_errno("cannot read %s", name);
    if (search->unreadable)
        say("warning: skipped %zu line%s of %s that held no event", search->unreadable,
            plural(search->unreadable, "s"), name);
    return 0;
}

static int search_file(struct search *search, const char *path)
{
    if (!strcmp(path, "-"))
        return read_lines(search, stdin, "stdin");

    SCOPED_FILE FILE *file = fopen(path, "re");

    return file ? read_lines(search, file, path) : fail_errno("cannot read %s", path);
}

static int search_daemons_files(struct search *search, const char *path)
{
    if (!*path)
        return fail(-ENOENT, "the daemon keeps no event file; start it with --events FILE");

    SCOPED_MEMORY char *rotated = text_format("%s.1", path);
    const int earlier = search_file(search, rotated);

    if (earlier && earlier != -ENOENT)
        return earlier;

    /* Just after a rotation there is no new file yet. */
    const int error = search_file(search, path);

    return error == -ENOENT ? 0 : error;
}

static void leave(int signal)
{
    _exit(EXIT_SUCCESS);
}

static int ask_daemon(struct search *search)
{
    SCOPED_FILE FILE *stream = NULL;
    json_auto_t *answer = NULL;
    const int error =
        control_follow(search->options->socket_path, REQUEST_EVENTS, &answer, &stream);

    if (error)
        return error;
    if (search->options->since_ns)
        return search_daemons_files(search, text_of(answer, "events_file"));
    setvbuf(stdout, NULL, _IOLBF, 0);
    signal(SIGINT, leave);
    signal(SIGTERM, leave);
    say("ready: following the daemon's events");
    return read_lines(search, stream, "the daemon's events")
               ?: ferror(stdout) ? 0
                                 : fail(-ECONNRESET, "the daemon has stopped");
}

static int events(struct options *options)
{
    json_auto_t *earliest = options->since_ns ? event_time(options->since_ns) : NULL;
    json_auto_t *service = json_text(options->rule.service);
    SCOPED_MEMORY char *quoted = service ? json_dumps(service, JSON_ENCODE_ANY) : NULL;
    struct search search = {options, json_string_value(earliest) ?: "", quoted, 0};
    const int error =
        options->search_path ? search_file(&search, options->search_path) : ask_daemon(&search);

    return error ? command_failed() : EXIT_SUCCESS;
}

const struct command events_command = {
    .name = "events",
    .summary = "Follow the daemon's events, or search an event file",
    .groups = FLAGS_SOCKET | FLAGS_SEARCH,
    .run = events,
};
