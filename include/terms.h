/* What a rule means for one socket, in the form that the kernel programs use. */
#pragma once

#include <linux/stddef.h>
#include <linux/types.h>

#define NS_PER_US 1000ULL
#define NS_PER_MS 1000000ULL
#define NS_PER_S 1000000000ULL

/* 2^64 over the golden ratio. Multiplying by it spreads bits upwards. */
#define HASH_MIXER 0x9e3779b97f4a7c15

/* A limit that is never reached, yet small enough to add to: 36 years. */
#define UNLIMITED (1ULL << 60)

/* When two fall due at the same instant, the first in this order is reported. */
enum deadline_kind {
    DEADLINE_CONNECT,
    DEADLINE_RESPONSE,
    DEADLINE_TOTAL,
    DEADLINE_READ,
    DEADLINE_ACK,
    DEADLINE_WRITE,
    DEADLINE_TRANSACTION,
    DEADLINE_IDLE,
    DEADLINE_MAX_AGE,
    DEADLINE_KINDS,
    /* These have no clock of their own. */
    KIND_CANCEL = DEADLINE_KINDS,
    KIND_REPLAY,
    /* These are a guard's refusals. */
    KIND_BREAKER,
    KIND_FALLBACK,
    KIND_MAX_CONNECTIONS,
    KIND_MAX_IN_FLIGHT,
    KIND_CONNECT_RATE,
    KIND_REQUEST_RATE,
};

/* The kinds before this one time a call. The rest retire a connection between calls. */
#define CALL_DEADLINES DEADLINE_IDLE

enum mode {
    MODE_PENDING, /* user space has yet to pick the rule: every clock runs, none expires */
    MODE_ENFORCE,
    MODE_OBSERVE,
    MODE_IGNORE,    /* tracked with no limits, so that it keeps that rule */
    MODE_UNTRACKED, /* no rule matches */
};

enum protocol {
    PROTOCOL_OPAQUE,
    PROTOCOL_HTTP,
    PROTOCOL_HTTP2,
    PROTOCOL_TLS,
    PROTOCOL_REDIS,
    PROTOCOL_MYSQL,
    PROTOCOL_POSTGRES,
    PROTOCOLS,
};

enum replay {
    REPLAY_AUTO,
    REPLAY_ALLOW,
    REPLAY_DENY,
};

/* Which rule a socket is under. The kernel programs only carry this. */
struct rule_reference {
    __u32 generation; /* when the rule was chosen; 0 while pending */
    __u32 index;
    __u32 host_hash; /* of the host name that the address had then, or 0 */
    __u32 stack;     /* user space's number for the call stack that opened it, or 0 */
};

/* With a peer's address, this names a guard. Hashes, so that it outlasts a reload. */
struct guard_reference {
    __u64 rule; /* of its name; 0: the rule has no guards */
    __u32 service;
    __u32 is_adaptive;
};

#define EVERY_STACK 255

/* clang-format off */
struct terms {
    /* `struct clock_terms`, named `for_clocks`, is the part that each socket keeps a copy of. */
    __struct_group(clock_terms, for_clocks, ,
        __u64 limit_ns[DEADLINE_KINDS]; /* 0: not set */
        __u64 slow_ns;
        __u64 cancel_ns;
        __u64 longest_command_ns; /* of `response` and `commands`; 0 without the latter */
        __u32 command_set;        /* see commands.h; 0: none */
        __u8 barred_protocols;    /* a bit for each that is not to be recognised */
        __u8 peer_answers;        /* the rule names the port, so any payload is a request */
        __u8 replay;              /* enum replay */
        __u8 mode;                /* enum mode; last, because it is changed apart from the rest */
    );
    struct guard_reference guard;
    struct rule_reference rule;
    __u16 keepalive_s;
    __u8 stacks_wanted; /* in cached terms: how many more connects are to send their stack */
};
/* clang-format on */
_Static_assert(sizeof(struct terms) == 144, "shared with BPF");

static inline int terms_name_protocol(const struct clock_terms *terms, enum protocol protocol)
{
    return terms->barred_protocols && !(terms->barred_protocols & 1U << protocol);
}
