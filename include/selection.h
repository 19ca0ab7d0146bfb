/* How user space learns of processes and sockets, and tells the kernel what to do with them. */
#pragma once

#include "cancel.h"
#include "event_record.h"
#include "stack_top.h"

#define MAX_PROCESSES 65536
#define MAX_SOCKETS 131072
#define MAX_STALLED 64 /* processes whose memory is not to be read */

/* All that a rule can select by. A change to any of it makes the kernel ask again. */
struct terms_key {
    __u64 start_ns; /* this field to `title_hash` are zero when no rule looks at the process */
    __u64 cgroup_id;
    char comm[16];
    __u32 kernel_pid;
    __u32 exec_count;
    __u32 uid;
    __u32 title_hash; /* of the command line's start, which some servers rewrite */
    __u32 generation;
    struct endpoint dialled;
};
_Static_assert(sizeof(struct terms_key) == 72, "shared with BPF");

/* The start of a tracked socket's record: the part that user space reads. */
struct record_head {
    __u64 cookie;
    struct owner owner;
    struct endpoint dialled;
    struct rule_reference rule;
    __u8 protocol;    /* enum protocol */
    __u8 is_opaque;   /* its messages cannot be read; false until something is sent */
    __u8 lacks_login; /* a database connection whose start was not seen */
};
_Static_assert(sizeof(struct record_head) == 96, "shared with BPF");

enum notice_type {
    NOTICE_NEEDS_TERMS,     /* a tracked socket has no rule yet, or no route for its abort */
    NOTICE_NEEDS_KEEPALIVE, /* some socket in this namespace does */
    NOTICE_NEEDS_CANCEL,
    NOTICE_NEEDS_FORECAST, /* a selected process has started a program */
    NOTICE_MOVED,          /* a selected process is in another cgroup now */
};

struct notice {
    struct record_head record;
    struct whereabouts where;
    union {
        struct terms_key key; /* generation 0 when the answer is not to be cached */
        struct cancel_order cancel;
    };
    __u32 type; /* enum notice_type */
    __u32 padding;
};
_Static_assert(sizeof(struct notice) == 208, "shared with BPF");

/* For the apply_terms program. */
struct terms_call {
    __u64 cookie;
    struct terms terms;
};

/* Output of the select_processes iterator: one for each selected process. */
struct process_row {
    __u64 cgroup_id;
    struct owner owner;
    __u32 is_new;
    __u32 padding;
};
_Static_assert(sizeof(struct process_row) == 64, "shared with BPF");

/* Output of the find_blocked_threads iterator. */
struct thread_row {
    __u64 socket_address;
    __u32 tid;        /* in curfew's pid namespace */
    __u32 kernel_tid; /* in the initial one */
    __u32 pid;
    __u32 exec_count;
    __u64 sleeps; /* how often it has gone to sleep */
    struct stack_top top;
};
_Static_assert(sizeof(struct thread_row) == 64, "shared with BPF");

/* Output of the list_sockets iterator: one for each descriptor of an outgoing TCP connection. */
struct descriptor_row {
    __u64 socket_address;
    __u32 inode; /* 0 when the holder is not selected, and then the rest is not filled in */
    __s32 fd;
    struct owner owner;
};
_Static_assert(sizeof(struct descriptor_row) == 64, "shared with BPF");

/* The describe_socket program is given a descriptor's fields, and reads the rest from the socket.
 */
struct socket_row {
    __u64 socket_address;
    __u32 inode;
    __s32 fd;
    __u64 cgroup_id;
    __u64 waited_ns[DEADLINE_KINDS]; /* 0 where the socket shows no such wait */
    __u64 quiet_ns;                  /* since the last payload either way */
    struct socket_id id;
    struct whereabouts where;
    struct traffic traffic;
    struct owner owner;
    __u32 is_mptcp;
    __u32 padding;
};
_Static_assert(sizeof(struct socket_row) == 256, "shared with BPF");

/* Argument of the adopt_socket and preview_socket programs. */
struct adopt_call {
    struct socket_row row;
    struct thread_row reader; /* zeroed when no thread is blocked on the socket */
    struct terms terms;
    __u32 trusts_sent_last; /* a connection that sent last is waiting, with no other sign of it */
    __u32 padding;
};
