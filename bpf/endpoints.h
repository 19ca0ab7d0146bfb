/* Making, comparing and hashing addresses. */
#pragma once

#include "kernel.h"

#include "connection.h"
#include "terms.h"

static __always_inline void endpoint_set_ipv4(struct endpoint *endpoint, __be32 address)
{
    endpoint->address[0] = endpoint->address[1] = 0;
    endpoint->address[2] = bpf_htonl(0xffff);
    endpoint->address[3] = address;
}

static __always_inline bool endpoints_are_same(const struct endpoint *a, const struct endpoint *b)
{
    return !((a->address[0] ^ b->address[0]) | (a->address[1] ^ b->address[1]) |
             (a->address[2] ^ b->address[2]) | (a->address[3] ^ b->address[3]) |
             (a->port ^ b->port));
}

static __always_inline __u64 mix_endpoint(__u64 hash, const struct endpoint *endpoint)
{
    hash = (hash ^ ((__u64)endpoint->address[0] << 32 | endpoint->address[1])) * HASH_MIXER;
    hash = (hash ^ hash >> 29 ^ ((__u64)endpoint->address[2] << 32 | endpoint->address[3])) *
           HASH_MIXER;
    return (hash ^ hash >> 29 ^ endpoint->port) * HASH_MIXER;
}
