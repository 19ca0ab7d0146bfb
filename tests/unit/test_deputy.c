#include "base/cleanup.h"
#include "base/clock.h"
#include "base/deputy.h"
#include "unit.h"

#include <errno.h>
#include <semaphore.h>

static sem_t woken, cleaned;

static void compute(void *context)
{
    const uint64_t end = clock_ns(CLOCK_MONOTONIC) + 200 * NS_PER_MS;

    while (clock_ns(CLOCK_MONOTONIC) < end)
        continue;
}

static void sleep_until_woken(void *context)
{
    sem_wait(&woken);
}

static void clean_up(void *context)
{
    sem_post(&cleaned);
}

TEST(a_deputy_is_given_up_when_it_sleeps_and_not_when_it_works)
{
    SCOPED(deputy_free) struct deputy *deputy = NULL;

    sem_init(&woken, 0, 0);
    sem_init(&cleaned, 0, 0);
    CU_ASSERT(deputy_run(&deputy, (struct deputy_job){compute, clean_up, NULL}) == 0);
    CU_ASSERT_FATAL(deputy_run(&deputy, (struct deputy_job){sleep_until_woken, clean_up, NULL}) ==
                    -ETIMEDOUT);
    CU_ASSERT(!deputy && sem_trywait(&cleaned));
    sem_post(&woken);
    CU_ASSERT(sem_wait(&cleaned) == 0);
}
