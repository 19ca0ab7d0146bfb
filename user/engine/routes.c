#include "engine/routes.h"

#include "base/failure.h"
#include "base/text.h"
#include "engine/iterator.h"
#include "engine/sock_diag.h"
#include "engine/stalls.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/stat.h>

#define OWN_NAMESPACE "/proc/thread-self/ns/net"

void routes_init(struct routes *routes, const struct curfew_bpf *kernel)
{
    pthread_mutexattr_t attributes;

    *routes = (struct routes){.map = kernel->maps.routes};
    /* The real-time abort thread must not wait behind a holder that gets no CPU. */
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(&routes->in_use, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

void routes_free(struct routes *routes)
{
    list_each(route, &routes->open)
        close(route->diag);
    free(routes->open.items);
    pthread_mutex_destroy(&routes->in_use);
}

static bool is_namespace(int directory, const char *path, const struct whereabouts *where)
{
    struct stat status;

    return !fstatat(directory, path, &status, AT_EMPTY_PATH) && status.st_ino == where->netns_inode;
}

struct borrowing {
    pid_t holder;
    int fd;
    int namespace; /* of the socket, or an error */
};

/* This waits for an exec to end. Closing the copy may linger, or flush a file on a hung mount. */
static void borrow(void *data)
{
    struct borrowing *borrowing = data;
    SCOPED_FD const int process = pidfd_open(borrowing->holder, 0);
    SCOPED_FD const int copy = process < 0 ? -1 : pidfd_getfd(process, borrowing->fd, 0);

    borrowing->namespace = copy < 0 ? -1 : ioctl(copy, SIOCGSKNS);
    /* Since the survey the descriptor may have been closed or reused, or the process reaped. */
    if (borrowing->namespace < 0)
        borrowing->namespace =
            errno == EBADF || errno == ENOTTY || errno == EINVAL ? -ENOENT : -errno;
}

static void give_back(void *borrowing)
{
    release_fd(&((struct borrowing *)borrowing)->namespace);
}

static int open_namespace(const struct whereabouts *where, pid_t holder, int fd)
{
    SCOPED_MEMORY char *path = text_format("/proc/%d/ns/net", holder);
    SCOPED_FD int holders = open(path, O_RDONLY | O_CLOEXEC);
    const int error = holders < 0 ? -errno : 0;

    /* A process that is reaped during the look-up gives EACCES. */
    if (error && !is_gone(error) && (!kill(holder, 0) || errno != ESRCH))
        return error;
    if (holders >= 0 && is_namespace(holders, "", where))
        return take_fd(&holders);
    if (fd < 0)
        return -ENOENT;

    struct borrowing borrowing = {holder, fd, -1};
    const int stall =
        stalls_inquire(holder, (struct inquiry){borrow, give_back, &borrowing, sizeof(borrowing)});
    SCOPED_FD int sockets = stall ?: borrowing.namespace;

    if (sockets < 0)
        return sockets;
    return is_namespace(sockets, "", where) ? take_fd(&sockets) : -ENOENT;
}

/* Puts this thread in a namespace. Returns the one that it left, for go_home(). */
static int enter(int namespace)
{
    SCOPED_FD int home = open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC);

    return home < 0 || setns(namespace, CLONE_NEWNET) ? -errno : take_fd(&home);
}

static void go_home(const int *home)
{
    if (*home >= 0 && setns(*home, CLONE_NEWNET)) {
        perror("curfew: cannot return to its own network namespace");
        _exit(1);
    }
    release_fd(home);
}

static int open_foreign_diag(const struct whereabouts *where, pid_t holder, int fd)
{
    SCOPED_FD const int namespace = open_namespace(where, holder, fd);
    SCOPED(go_home) const int home = namespace < 0 ? namespace : enter(namespace);

    return home < 0 ? home : sock_diag_open();
}

int routes_addresses(const struct whereabouts *where, pid_t holder, int fd,
                     struct ifaddrs **addresses)
{
    if (is_namespace(AT_FDCWD, OWN_NAMESPACE, where))
        return getifaddrs(addresses) ? -errno : 0;

    SCOPED_FD const int namespace = open_namespace(where, holder, fd);
    SCOPED(go_home) const int home = namespace < 0 ? namespace : enter(namespace);

    return home < 0 ? home : getifaddrs(addresses) ? -errno : 0;
}

int routes_open(struct routes *routes, const struct whereabouts *where, pid_t holder, int fd)
{
    list_each(route, &routes->open) {
        if (route->netns_cookie == where->netns_cookie)
            return route->diag;
    }

    const bool is_foreign = !is_namespace(AT_FDCWD, OWN_NAMESPACE, where);
    SCOPED_FD int diag = is_foreign ? open_foreign_diag(where, holder, fd) : sock_diag_open();
    const struct route entry = {.fd = diag};
    const int error = diag < 0
                          ? diag
                          : bpf_map__update_elem(routes->map, &where->netns_cookie, sizeof(__u64),
                                                 &entry, sizeof(entry), BPF_ANY);

    if (error)
        return fail(error, "cannot enter the network namespace of process %d: %s", holder,
                    strerror(-error));
    list_append(&routes->open, (struct open_route){where->netns_cookie, diag, false, is_foreign});
    return take_fd(&diag);
}

int routes_reach(struct routes *routes, struct socket_row *socket)
{
    const int diag = routes_open(routes, &socket->where, socket->owner.pid, socket->fd);

    if (diag < 0 || socket->id.cookie)
        return diag;
    pthread_mutex_lock(&routes->in_use);

    const int error = sock_diag_fetch_cookie(diag, socket->inode, &socket->id);

    pthread_mutex_unlock(&routes->in_use);
    return error ? fail(error, "cannot look up a socket of process %u: %s", socket->owner.pid,
                        strerror(-error))
                 : diag;
}

void routes_mark(struct routes *routes, __u64 netns_cookie)
{
    list_each(route, &routes->open)
        route->is_marked |= route->netns_cookie == netns_cookie;
}

/* Sockets that a failed visit leaves waiting ask again. */
void routes_visit_marked(struct routes *routes, const struct bpf_program *iterator)
{
    list_each(route, &routes->open) {
        if (!route->is_marked)
            continue;
        route->is_marked = false;

        SCOPED_FD const int namespace = route->is_foreign ? ioctl(route->diag, SIOCGSKNS) : -1;
        SCOPED(go_home) const int home = namespace < 0 ? -1 : enter(namespace);

        if (home >= 0 || !route->is_foreign)
            iterator_run(iterator);
    }
}

/* A socket that joins just as its route closes asks for a new one when it needs it. */
bool routes_sweep(struct routes *routes)
{
    bool any_foreign = false;

    for (size_t i = routes->open.count; i--;) {
        const struct open_route route = routes->open.items[i];
        struct route entry;

        if (!route.is_foreign)
            continue;
        if (!bpf_map__lookup_elem(routes->map, &route.netns_cookie, sizeof(__u64), &entry,
                                  sizeof(entry), 0) &&
            entry.sockets > 0) {
            any_foreign = true;
            continue;
        }
        pthread_mutex_lock(&routes->in_use);
        bpf_map__delete_elem(routes->map, &route.netns_cookie, sizeof(__u64), 0);
        pthread_mutex_unlock(&routes->in_use);
        close(route.diag);
        list_remove(&routes->open, i);
    }
    return any_foreign;
}
