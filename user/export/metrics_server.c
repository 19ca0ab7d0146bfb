#include "export/metrics_server.h"

#include "base/failure.h"
#include "base/list.h"
#include "base/text.h"
#include "base/timer.h"
#include "export/accepting.h"

#include <errno.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <string.h>

#define MAX_CLIENTS 16
#define CLIENT_LIFE_NS (30 * NS_PER_S)
#define LONGEST_HEADERS 8192
#define LONGEST_WRITE (120 << 10) /* with a line more, it still fits a block of 128 KiB */
/* A page is served again for this many times what it took to write, so a flood costs little. */
#define REUSE_PER_WORK 5

/* libevent 2.1 limits neither the number of connections nor the life of one that trickles. */
struct client {
    struct bufferevent *stream; /* our own reference; NULL when the place is free */
    struct event *expiry;
    uint64_t came_ns;
    struct packed_reader unsent;
};

struct metrics_server {
    struct evhttp *http;
    struct evconnlistener *listener; /* which `http` owns */
    struct client clients[MAX_CLIENTS];
    page_writer *write_page;
    void *context;
    struct packed_text *page;
    uint64_t page_ends_ns;
};

int metrics_address_parse(const char *text, struct metrics_address *address)
{
    SCOPED_MEMORY char *whole = text_format("%s%s", *text == ':' ? "127.0.0.1" : "", text);
    const char *colon = strrchr(whole, ':');
    long port;

    *address = (struct metrics_address){.text = text, .size = sizeof(address->socket)};
    if (!colon || (*whole == '[' ? colon[-1] != ']' : colon != strchr(whole, ':')) ||
        !text_to_number(colon + 1, 1, UINT16_MAX, &port) ||
        evutil_parse_sockaddr_port(whole, (struct sockaddr *)&address->socket, &address->size))
        return fail(-EINVAL,
                    "--metrics needs an IP address and a port, such as :9464 (loopback), "
                    "0.0.0.0:9464 or [::]:9464, not '%s'",
                    text);
    return 0;
}

static bool is_connected(const struct client *client)
{
    bufferevent_event_cb on_event = NULL;

    /* evhttp clears the callbacks when it is done with a stream. */
    if (client->stream)
        bufferevent_getcb(client->stream, NULL, NULL, &on_event, NULL);
    return on_event;
}

/* The output is never empty before the page ends, so evhttp takes it all for the one reply. */
static void top_up(struct evbuffer *output, const struct evbuffer_cb_info *change, void *context)
{
    struct client *client = context;

    if (change->n_deleted && !evbuffer_get_length(output))
        packed_reader_fill(&client->unsent, output, LONGEST_WRITE);
}

static void dismiss(struct client *client)
{
    packed_reader_close(&client->unsent);
    if (client->stream)
        evbuffer_remove_cb(bufferevent_get_output(client->stream), top_up, client);
    if (is_connected(client))
        bufferevent_trigger_event(client->stream, BEV_EVENT_READING | BEV_EVENT_TIMEOUT, 0);
    if (client->stream)
        bufferevent_decref(TAKE(client->stream));
    evtimer_del(client->expiry);
}

static void on_expiry(evutil_socket_t fd, short what, void *client)
{
    dismiss(client);
}

/* The oldest gives way, so that idle connections cannot lock a scraper out. */
static struct client *find_place(struct metrics_server *server)
{
    struct client *oldest = server->clients;

    for (struct client *client = oldest; client < server->clients + MAX_CLIENTS; client++) {
        if (!is_connected(client))
            return client;
        if (client->came_ns < oldest->came_ns)
            oldest = client;
    }
    return oldest;
}

static struct bufferevent *admit(struct event_base *loop, void *context)
{
    struct metrics_server *server = context;
    struct client *client = find_place(server);

    if (client->stream)
        accepting_yield(server->listener);
    dismiss(client);
    /* The stream closes the socket, or it would go on watching a number that has been reused. */
    client->stream = must(bufferevent_socket_new(loop, -1, BEV_OPT_CLOSE_ON_FREE));
    client->came_ns = clock_ns(CLOCK_MONOTONIC);
    bufferevent_incref(client->stream);
    /* evhttp goes on reading while it answers. */
    bufferevent_setwatermark(client->stream, EV_READ, 0, 2UL * LONGEST_HEADERS);
    bufferevent_set_max_single_write(client->stream, LONGEST_WRITE);
    must(evbuffer_add_cb(bufferevent_get_output(client->stream), top_up, client));
    timer_set(client->expiry, CLIENT_LIFE_NS);
    return client->stream;
}

static void renew_page(struct metrics_server *server)
{
    const uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);

    packed_text_release(&server->page);
    server->page = packed_text_new();
    server->write_page(server->context, &(struct page){.text = server->page});
    server->page_ends_ns =
        clock_ns(CLOCK_MONOTONIC) + REUSE_PER_WORK * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start);
}

/* top_up() sends it, after the headers. */
static void promise_page(struct metrics_server *server, struct evhttp_request *request,
                         const struct bufferevent *stream)
{
    SCOPED_MEMORY char *size = text_format("%zu", packed_text_size(server->page));

    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Length", size);
    for (struct client *client = server->clients; client < server->clients + MAX_CLIENTS;
         client++) {
        if (client->stream == stream && !client->unsent.text)
            client->unsent = packed_reader_open(server->page);
    }
}

static void on_scrape(struct evhttp_request *request, void *context)
{
    struct metrics_server *server = context;
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    struct bufferevent *stream =
        evhttp_connection_get_bufferevent(evhttp_request_get_connection(request));

    evhttp_add_header(headers, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    evhttp_add_header(headers, "Connection", "close");
    if (evhttp_request_get_command(request) == EVHTTP_REQ_GET) {
        if (clock_ns(CLOCK_MONOTONIC) >= server->page_ends_ns)
            renew_page(server);
        promise_page(server, request, stream);
    }
    evhttp_send_reply(request, HTTP_OK, "OK", NULL);
    /* evhttp would take a caller that has only finished sending, as netcat does, to have left. */
    bufferevent_disable(stream, EV_READ);
}

static void on_other_path(struct evhttp_request *request, void *context)
{
    evhttp_send_error(request, HTTP_NOTFOUND, "Not Found; try /metrics");
}

int metrics_server_open(struct event_base *loop, const struct metrics_address *address,
                        page_writer *write_page, void *context, struct metrics_server **server)
{
    struct evconnlistener *listener = evconnlistener_new_bind(
        loop, NULL, NULL, LEV_OPT_REUSEABLE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_CLOSE_ON_FREE, -1,
        (const struct sockaddr *)&address->socket, address->size);

    if (!listener)
        return fail(-errno, "cannot serve metrics on %s: %s%s", address->text, strerror(errno),
                    is_shortage(-errno) ? "" : "; give --metrics another address");

    struct metrics_server *opened = must(calloc(1, sizeof(*opened)));

    *opened = (struct metrics_server){.http = must(evhttp_new(loop)),
                                      .listener = listener,
                                      .write_page = write_page,
                                      .context = context};
    for (size_t i = 0; i < MAX_CLIENTS; i++)
        opened->clients[i].expiry = must(evtimer_new(loop, on_expiry, &opened->clients[i]));
    evhttp_set_allowed_methods(opened->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_max_headers_size(opened->http, LONGEST_HEADERS);
    evhttp_set_max_body_size(opened->http, 0);
    evhttp_set_bevcb(opened->http, admit, opened);
    evhttp_set_cb(opened->http, "/metrics", on_scrape, opened);
    evhttp_set_gencb(opened->http, on_other_path, NULL);
    evconnlistener_set_error_cb(listener, accepting_back_off);
    must(evhttp_bind_listener(opened->http, listener));
    *server = opened;
    return 0;
}

void metrics_server_close(struct metrics_server **server)
{
    SCOPED_MEMORY struct metrics_server *closing = TAKE(*server);

    if (!closing)
        return;
    evhttp_free(closing->http);
    for (size_t i = 0; i < MAX_CLIENTS; i++) {
        dismiss(&closing->clients[i]);
        event_free(closing->clients[i].expiry);
    }
    packed_text_release(&closing->page);
}
