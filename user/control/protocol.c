#include "control/protocol.h"

#include "base/cleanup.h"
#include "base/failure.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

int control_address(const char *path, struct sockaddr_un *address)
{
    if (!*path || strlen(path) >= sizeof(address->sun_path))
        return fail(-ENAMETOOLONG, "a socket's path takes 1 to %zu bytes: '%s'",
                    sizeof(address->sun_path) - 1, path);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path, path, strlen(path));
    return 0;
}

int control_refuse_user(const char *path)
{
    return fail(-EACCES, "only root may use %s; run curfew with sudo", path);
}

int control_connect(const char *path)
{
    struct sockaddr_un address;
    const int error = control_address(path, &address);

    if (error)
        return error;

    /* Without blocking, since a frozen daemon's backlog fills up. */
    SCOPED_FD int daemon = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (daemon >= 0 && !connect(daemon, (struct sockaddr *)&address, sizeof(address)))
        return take_fd(&daemon);
    if (errno == EACCES)
        return control_refuse_user(path);
    if (errno == ENOENT || errno == ECONNREFUSED)
        return fail(-errno, "no daemon is listening on %s; start one, or give its --socket", path);
    return fail_errno("cannot reach the daemon on %s", path);
}
