/* One sock_diag socket for each network namespace that holds tracked sockets. */
#pragma once

#include "base/list.h"
#include "engine/kernel.h"

#include <ifaddrs.h>
#include <pthread.h>
#include <stdbool.h>

struct open_route {
    __u64 netns_cookie;
    int diag;
    bool is_marked;
    bool is_foreign; /* to another namespace than curfew's, which it would keep alive */
};

struct routes {
    const struct bpf_map *map;
    LIST(struct open_route) open;
    pthread_mutex_t in_use; /* held while a descriptor is in use: two threads share them */
};

void routes_init(struct routes *routes, const struct curfew_bpf *kernel);
void routes_free(struct routes *routes);

/*
 * Returns the descriptor for a socket's namespace, reached through a process that holds it. Without
 * the socket's `fd` there (-1), that works only if the process is in the same namespace.
 */
int routes_open(struct routes *routes, const struct whereabouts *where, pid_t holder, int fd);

/* As routes_open(), for a socket that the survey found. Makes sure that it has a cookie. */
int routes_reach(struct routes *routes, struct socket_row *socket);

/* The addresses of a socket's namespace, reached in the same way. */
int routes_addresses(const struct whereabouts *where, pid_t holder, int fd,
                     struct ifaddrs **addresses);

/* Whether a failure of those only means that the socket or its process has gone. */
static inline bool is_gone(int error)
{
    return error == -ENOENT || error == -ESRCH;
}

/* Runs a socket iterator once in each namespace that has been marked since the last visit. */
void routes_mark(struct routes *routes, __u64 netns_cookie);
void routes_visit_marked(struct routes *routes, const struct bpf_program *iterator);

/* Closes the foreign routes that no socket needs. Returns whether any foreign ones remain. */
bool routes_sweep(struct routes *routes);
