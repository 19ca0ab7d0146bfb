#include "control/server.h"

#include "base/failure.h"
#include "base/list.h"
#include "base/timer.h"
#include "export/accepting.h"
#include "export/outlet.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_CLIENTS 128
#define MAX_FOLLOWERS 64 /* leaves room for status, pause and reload */
#define LONGEST_REQUEST 256
#define WORK_PER_REST 8

static const struct timeval patience = {.tv_sec = 10};

struct client {
    struct server *server;
    struct bufferevent *stream;
    char *request; /* while it waits for its turn */
    bool is_following;
    uint64_t unannounced_losses;
};

struct server {
    struct evconnlistener *listener;
    struct event *next_turn;
    char *path;
    ino_t inode;
    request_handler *handle;
    void *context;
    LIST(struct client *) clients; /* the oldest first */
    size_t followers;
    uint64_t losses;
};

static void drop(struct client *client)
{
    struct server *server = client->server;
    size_t kept = 0;

    list_each(other, &server->clients) {
        if (*other != client)
            server->clients.items[kept++] = *other;
    }
    server->clients.count = kept;
    server->followers -= client->is_following;
    bufferevent_free(client->stream);
    free(client->request);
    free(client);
}

/* Takes the reference. */
static void send_json(const struct client *client, json_t *value)
{
    SCOPED_MEMORY char *line = json_line(must(value));

    bufferevent_write(client->stream, line, strlen(line));
    json_decref(value);
}

static void on_trouble(struct bufferevent *stream, short what, void *context)
{
    drop(context);
}

static void on_drained(struct bufferevent *stream, void *context)
{
    struct client *client = context;

    if (!client->is_following) {
        drop(client);
    } else if (client->unannounced_losses) {
        send_json(client, event_lost_to_json(client->unannounced_losses));
        client->unannounced_losses = 0;
    }
}

static void ignore_input(struct bufferevent *stream, void *context)
{
    evbuffer_drain(bufferevent_get_input(stream), LONGEST_REQUEST);
}

/* A follower is still read from, to notice when it leaves. */
static void end_request(struct client *client, int error)
{
    bufferevent_setcb(client->stream, ignore_input, on_drained, on_trouble, client);
    bufferevent_set_timeouts(client->stream, NULL, client->is_following ? NULL : &patience);
    if (client->is_following)
        bufferevent_enable(client->stream, EV_READ);
    if (error)
        send_json(client, json_pack("{so sb}", "error", json_text(failure_text()), "try_again",
                                    error == -EAGAIN));
}

static ssize_t append_to_buffer(void *buffer, const char *bytes, size_t size)
{
    return evbuffer_add(buffer, bytes, size) ? 0 : (ssize_t)size;
}

/* Sends nothing if the handler fails. */
static int answer(const struct client *client, const char *request)
{
    const struct server *server = client->server;
    struct evbuffer *text = must(evbuffer_new());
    struct json_stream stream = {
        .file = must(fopencookie(text, "w", (cookie_io_functions_t){.write = append_to_buffer}))};
    const int error = server->handle(server->context, request, &stream);

    json_stream_end(&stream);
    fclose(stream.file);
    if (!error)
        bufferevent_write_buffer(client->stream, text);
    evbuffer_free(text);
    return error;
}

static void serve(struct client *client)
{
    struct server *server = client->server;
    SCOPED_MEMORY char *request = TAKE(client->request);
    const bool follows = !strcmp(request, REQUEST_EVENTS);
    const int error = follows && server->followers == MAX_FOLLOWERS
                          ? fail(-EBUSY, "%d clients are following events already", MAX_FOLLOWERS)
                          : answer(client, request);

    client->is_following = follows && !error;
    server->followers += client->is_following;
    end_request(client, error);
}

/*
 * One request, then a rest in which its answer leaves. Several in a row could keep new connections
 * from their rules for seconds.
 */
static void on_turn(evutil_socket_t fd, short what, void *context)
{
    struct server *server = context;
    const uint64_t start = clock_ns(CLOCK_MONOTONIC);

    list_each(client, &server->clients) {
        if ((*client)->request) {
            serve(*client);
            event_base_update_cache_time(event_get_base(server->next_turn));
            timer_set(server->next_turn, (clock_ns(CLOCK_MONOTONIC) - start) / WORK_PER_REST);
            return;
        }
    }
}

static void on_request(struct bufferevent *stream, void *context)
{
    struct client *client = context;
    struct evbuffer *input = bufferevent_get_input(stream);
    size_t length;
    SCOPED_MEMORY char *request = evbuffer_readln(input, &length, EVBUFFER_EOL_CRLF);

    if (!request && evbuffer_get_length(input) < LONGEST_REQUEST)
        return;
    bufferevent_disable(stream, EV_READ);
    bufferevent_setcb(stream, NULL, NULL, on_trouble, client);
    if (!request || strlen(request) != length) {
        end_request(client, fail(-EINVAL, "a request is one line of text, under %d bytes",
                                 LONGEST_REQUEST));
        return;
    }
    client->request = TAKE(request);
    if (!evtimer_pending(client->server->next_turn, NULL))
        timer_set(client->server->next_turn, 0);
}

/* The oldest client that does not follow events makes way for a new one. */
static void make_room(struct server *server)
{
    struct client **oldest = server->clients.items;

    if (server->clients.count < MAX_CLIENTS)
        return;
    while ((*oldest)->is_following)
        oldest++;
    drop(*oldest);
    accepting_yield(server->listener);
}

static void on_client(struct evconnlistener *listener, evutil_socket_t fd, struct sockaddr *address,
                      int address_size, void *context)
{
    struct server *server = context;
    struct client *client = must(calloc(1, sizeof(*client)));
    struct ucred peer;
    socklen_t size = sizeof(peer);

    make_room(server);
    client->server = server;
    client->stream =
        must(bufferevent_socket_new(evconnlistener_get_base(listener), fd, BEV_OPT_CLOSE_ON_FREE));
    list_append(&server->clients, client);
    /* The socket's mode says the same, but anyone with root can loosen that by mistake. */
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) || peer.uid != 0) {
        end_request(client, control_refuse_user(server->path));
        return;
    }
    bufferevent_setcb(client->stream, on_request, NULL, on_trouble, client);
    bufferevent_setwatermark(client->stream, EV_READ, 0, LONGEST_REQUEST);
    /* The usual 16 KiB a turn is less than a storm brings. */
    bufferevent_set_max_single_write(client->stream, BACKLOG_BYTES);
    bufferevent_set_timeouts(client->stream, &patience, NULL);
    bufferevent_enable(client->stream, EV_READ);
}

static int clear_path(const char *path)
{
    SCOPED_MEMORY char *copy = must(strdup(path));
    struct stat status;

    if (lstat(path, &status)) {
        mkdir(dirname(copy), 0755); /* if this fails, so does bind, which says why */
        return 0;
    }
    if (!S_ISSOCK(status.st_mode))
        return fail(-EEXIST, "%s exists and is not a socket; give another --socket", path);

    SCOPED_FD const int other = control_connect(path);

    if (other != -ECONNREFUSED)
        return fail(-EADDRINUSE,
                    "another daemon is already running on %s; stop it, or give another --socket",
                    path);
    return unlink(path) ? fail_errno("cannot remove the stale socket %s", path) : 0;
}

int server_open(struct event_base *loop, const char *path, request_handler *handle, void *context,
                struct server **server)
{
    struct sockaddr_un address;
    struct stat status;
    const int error = control_address(path, &address) ?: clear_path(path);

    if (error)
        return error;

    /* On Linux the file gets the descriptor's mode, so it is never open to others. */
    SCOPED_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0 || fchmod(fd, 0600) || bind(fd, (struct sockaddr *)&address, sizeof(address)) ||
        listen(fd, MAX_CLIENTS) || lstat(path, &status))
        return fail_errno("cannot listen on %s", path);

    struct server *opened = must(malloc(sizeof(*opened)));

    *opened = (struct server){
        .listener = must(evconnlistener_new(loop, on_client, opened,
                                            LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0,
                                            take_fd(&fd))),
        .next_turn = must(evtimer_new(loop, on_turn, opened)),
        .path = must(strdup(path)),
        .inode = status.st_ino,
        .handle = handle,
        .context = context,
    };
    evconnlistener_set_error_cb(opened->listener, accepting_back_off);
    *server = opened;
    return 0;
}

void server_close(struct server **server)
{
    SCOPED_MEMORY struct server *closing = TAKE(*server);
    struct stat status;

    if (!closing)
        return;
    if (!lstat(closing->path, &status) && status.st_ino == closing->inode)
        unlink(closing->path);
    while (closing->clients.count) {
        struct client *client = closing->clients.items[0];
        struct evbuffer *unsent = bufferevent_get_output(client->stream);

        evbuffer_unfreeze(unsent, true);
        evbuffer_write(unsent, bufferevent_getfd(client->stream));
        drop(client);
    }
    evconnlistener_free(closing->listener);
    event_free(closing->next_turn);
    free(closing->clients.items);
    free(closing->path);
}

void server_publish(struct server *server, struct outgoing_event *event)
{
    const char *line = server->followers ? outgoing_line(event, true) : NULL;

    for (size_t i = 0; line && i < server->clients.count; i++) {
        struct client *client = server->clients.items[i];

        if (!client->is_following)
            continue;
        /* Once behind, it gets nothing until it has caught up and been told what it missed. */
        if (client->unannounced_losses ||
            evbuffer_get_length(bufferevent_get_output(client->stream)) >= BACKLOG_BYTES) {
            client->unannounced_losses++;
            server->losses++;
        } else {
            bufferevent_write(client->stream, line, strlen(line));
        }
    }
}

uint64_t server_losses(const struct server *server)
{
    return server->losses;
}
