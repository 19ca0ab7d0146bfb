#include "engine/idle_cores.h"

#include "base/cleanup.h"

#include <fcntl.h>
#include <stdint.h>
#include <sys/sysinfo.h>

#define ANY_LATENCY (-1)

/* The kernel drops the request when its descriptor closes, however curfew ends. */
static bool request_latency(const struct idle_cores *cores, int32_t microseconds)
{
    return write(cores->latency_request, &microseconds, sizeof(microseconds)) > 0;
}

struct idle_cores idle_cores_open(void)
{
    return (struct idle_cores){
        .latency_request = open("/dev/cpu_dma_latency", O_WRONLY | O_CLOEXEC),
        .others = get_nprocs() - 1,
    };
}

void idle_cores_close(struct idle_cores *cores)
{
    release_fd(&cores->latency_request);
}

void idle_cores_hold(struct idle_cores *cores, __u64 now, __u64 wait_ns)
{
    cores->are_held = cores->others &&
                      spin_budget_take(&cores->budget, now, wait_ns * cores->others) &&
                      request_latency(cores, 0);
}

void idle_cores_let_go(struct idle_cores *cores)
{
    if (cores->are_held)
        cores->are_held = !request_latency(cores, ANY_LATENCY);
}
