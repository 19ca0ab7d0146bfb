#include "base/cleanup.h"
#include "engine/idle_cores.h"
#include "unit.h"

#include <sys/mman.h>

#define WAIT_NS (500 * NS_PER_US)

/* Deadlines come every 2 ms for a second. Returns how many of them the cores were held for. */
static size_t count_holds(long others)
{
    SCOPED(idle_cores_close)
    struct idle_cores cores = {.latency_request = memfd_create("requests", 0), .others = others};
    int32_t requests[2];
    size_t holds = 0;

    for (__u64 now = NS_PER_S; now < 2 * NS_PER_S; now += 2 * NS_PER_MS) {
        idle_cores_hold(&cores, now, WAIT_NS);
        idle_cores_let_go(&cores);
        idle_cores_let_go(&cores);
    }
    lseek(cores.latency_request, 0, SEEK_SET);
    for (ssize_t size; (size = read(cores.latency_request, requests, sizeof(requests))); holds++)
        CU_ASSERT_FATAL(size == sizeof(requests) && requests[0] == 0 && requests[1] == -1);
    return holds;
}

TEST(each_hold_is_let_go_once_and_all_cores_share_one_budget)
{
    /* A twentieth of the second, and what was saved up, less the last hold, which does not fit. */
    CU_ASSERT_EQUAL(count_holds(1), 119);
    CU_ASSERT_EQUAL(count_holds(10), 11);
}

TEST(no_core_is_held_on_a_host_with_one_or_with_very_many)
{
    CU_ASSERT_EQUAL(count_holds(0), 0);
    CU_ASSERT_EQUAL(count_holds(63), 0);
}
