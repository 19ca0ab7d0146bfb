/* Finding a first connection's guard without waiting for user space. */
#pragma once

#include "process.h"

/* A place for user space to fill in. Only a process that lives has one, so none is left behind. */
static __always_inline bool forecast_reserve(__u32 tgid)
{
    static const struct forecast blank;
    const long error = bpf_map_update_elem(&forecasts, &tgid, &blank, BPF_NOEXIST);

    return !error || error == -EEXIST;
}

static __always_inline bool forecast_is_for(const struct forecast *forecast,
                                            const struct terms_key *key)
{
    const __u32 *held = (const void *)&forecast->key, *asked = (const void *)key;
    __u32 difference = 0;

    for (__u32 word = 0; word < __builtin_offsetof(struct terms_key, dialled) / 4; word++)
        difference |= held[word] ^ asked[word];
    return !difference;
}

struct forecast_search {
    const struct forecast *forecast;
    const struct endpoint *dialled;
    struct guard_reference *found;
};

static long forecast_try(__u32 index, const struct forecast_search *search)
{
    const struct forecast_entry *entry =
        &search->forecast->entries[index_below(index, FORECAST_ENTRIES)];
    const struct endpoint *dialled = search->dialled;
    __u32 difference = dialled->port < entry->first_port || dialled->port > entry->last_port;

    for (int word = 0; word < 4; word++)
        difference |= (dialled->address[word] ^ entry->address[word]) & entry->mask[word];
    if (difference)
        return 0;
    *search->found = entry->guard;
    return 1;
}

/* Leaves `found` alone when it cannot tell. */
__weak __noinline int forecast_guard(const struct terms_key *key, struct guard_reference *found)
{
    if (!key || !found)
        return 0;

    const struct forecast *forecast = bpf_map_lookup_elem(&forecasts, &(__u32){key->kernel_pid});

    if (!forecast || !forecast_is_for(forecast, key))
        forecast = bpf_map_lookup_elem(&forecasts, &(__u32){FORECAST_FOR_ALL});

    struct forecast_search search = {forecast, &key->dialled, found};

    if (forecast)
        bpf_loop(forecast->count, forecast_try, &search, 0);
    return 0;
}
