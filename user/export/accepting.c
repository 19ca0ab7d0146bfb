#include "export/accepting.h"

#include "base/timer.h"

#define BACK_OFF_NS (100 * NS_PER_MS)

static void resume(evutil_socket_t fd, short what, void *listener)
{
    evconnlistener_enable(listener);
}

static void pause_for(struct evconnlistener *listener, uint64_t ns)
{
    const struct timeval delay = timeval_of(ns);

    evconnlistener_disable(listener);
    event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, resume, listener, &delay);
}

void accepting_back_off(struct evconnlistener *listener, void *context)
{
    pause_for(listener, BACK_OFF_NS);
}

void accepting_yield(struct evconnlistener *listener)
{
    pause_for(listener, 0);
}
