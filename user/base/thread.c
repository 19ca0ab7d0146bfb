#include "base/thread.h"

#include <signal.h>

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *context), void *context)
{
    pthread_attr_t attributes;
    sigset_t all;

    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);

    const int refusal = pthread_create(thread, &attributes, run, context);

    pthread_attr_destroy(&attributes);
    if (!refusal)
        pthread_setname_np(*thread, name);
    return -refusal;
}
