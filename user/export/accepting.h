/* Keeps a listener of libevent's, which accepts for as long as it can, from holding the loop. */
#pragma once

#include <event2/listener.h>

/* An error callback. Out of descriptors, the socket stays readable, and the loop would spin. */
void accepting_back_off(struct evconnlistener *listener, void *context);

/* Call it on turning a client out: that descriptor is closed only once the loop has gone on. */
void accepting_yield(struct evconnlistener *listener);
