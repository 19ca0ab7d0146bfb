#pragma once

#include <pthread.h>

/*
 * Starts a thread that takes no signal, so SIGPIPE and SIGXFSZ are only errors to it. The name has
 * up to 15 bytes. Returns a negative errno without a sentence.
 */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *context), void *context);
