/* What passes between the timer, the abort thread and sock_diag. */
#pragma once

#include "event_record.h"
#include "terms.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>

#define ABORT_BATCH 64 /* a word has a bit for each */

/* The abort thread is woken this long before a deadline, to be running when it passes. */
#define ABORT_LEAD_NS (500 * NS_PER_US)

/* The timer's word to the abort thread. A stale or repeated one does no harm. */
struct expiry {
    __u64 due_ns;
    __u64 cookie;
};

/* A complete SOCK_DESTROY message. An array of them is one netlink batch. */
struct abort_request {
    struct nlmsghdr header;
    struct inet_diag_req_v2 body;
} __attribute__((aligned(8)));
_Static_assert(sizeof(struct abort_request) == 72, "netlink needs no padding between messages");
_Static_assert(__builtin_offsetof(struct abort_request, body.id.idiag_cookie) % 8 == 0,
               "the cookie is cleared in one atomic step");

/* What the commit_aborts program takes, and gives for each slot that it has filled. */
struct abort_batch {
    __u64 cookies[ABORT_BATCH];
    __s32 routes[ABORT_BATCH]; /* the descriptor to send that slot's request through */
    __u32 count, filled;
};

/* One open sock_diag socket, keyed by network namespace cookie. */
struct route {
    __s64 sockets; /* tracked sockets that may need it */
    __u64 keepalive_asked_at;
    __s32 fd;
    __u32 padding;
};
_Static_assert(sizeof(struct route) == 24, "shared with BPF");

static inline __u64 *abort_request_cookie(struct abort_request *request)
{
    return (__u64 *)request->body.id.idiag_cookie;
}

static inline void abort_request_fill(struct abort_request *request, const struct socket_id *id,
                                      __u32 sequence)
{
    enum {
        FAMILY_INET = 2,
        FAMILY_INET6 = 10,
        PROTO_TCP = 6
    };
    const int is_ipv4 = endpoint_is_ipv4(&id->remote);

    *request = (struct abort_request){
        .header = {.nlmsg_len = sizeof(*request),
                   .nlmsg_type = SOCK_DESTROY,
                   .nlmsg_flags = NLM_F_REQUEST,
                   .nlmsg_seq = sequence},
        .body = {.sdiag_family = is_ipv4 ? FAMILY_INET : FAMILY_INET6,
                 .sdiag_protocol = PROTO_TCP,
                 .id = {.idiag_sport = bpf_htons(id->local.port),
                        .idiag_dport = bpf_htons(id->remote.port),
                        .idiag_if = id->device}},
    };
    if (is_ipv4) {
        request->body.id.idiag_src[0] = id->local.address[3];
        request->body.id.idiag_dst[0] = id->remote.address[3];
    } else {
        __builtin_memcpy(request->body.id.idiag_src, id->local.address, sizeof(id->local.address));
        __builtin_memcpy(request->body.id.idiag_dst, id->remote.address,
                         sizeof(id->remote.address));
    }
    *abort_request_cookie(request) = id->cookie;
}
