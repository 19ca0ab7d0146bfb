/* Selecting processes, and listing the connections that they already have. */
#pragma once

#include "base/list.h"
#include "engine/kernel.h"

#include <stdbool.h>
#include <sys/types.h>

typedef LIST(pid_t) pid_list;
typedef LIST(struct process_row) process_list;

struct connection {
    struct socket_row socket;
    struct thread_row reader; /* zeroed when no selected thread is blocked on it */
    bool is_shared;           /* a process that is not selected holds it too */
};

typedef LIST(struct connection) connection_list;

/* The least that tells a connection, since a host may have hundreds of thousands. */
struct holding {
    __u64 socket_address;
    __u32 inode;
    __s32 fd;
    __u32 holder : 31; /* an index into the survey's holders */
    __u32 is_shared : 1;
};

/*
 * Each outgoing TCP connection of the selected processes once, by pid and descriptor. One that
 * several hold goes to the one that is blocked on it, or else to the oldest.
 */
struct survey {
    LIST(struct holding) holdings;
    LIST(struct owner) holders;
    LIST(struct thread_row) readers; /* by socket */
    size_t folded;                   /* how many holdings are known to be of different sockets */
    int sockets;                     /* the open iterator, or 0, which libbpf never gives out */
    void (*on_row)(void *context);   /* for the caller to set, if it has work that cannot wait */
    void *context;
};

/* Adds `named` and their descendants to the selection, and lists all of it. */
int survey_processes(const struct curfew_bpf *kernel, const pid_list *named,
                     process_list *processes);

typedef void record_visitor(void *context, const struct record_head *socket);

/* The sockets that are being tracked: all of them, or the one with a cookie. */
int survey_records(const struct curfew_bpf *kernel, record_visitor *visit, void *context);
bool survey_find_record(const struct curfew_bpf *kernel, __u64 cookie, struct record_head *socket);

/* The second step is the long one. It needs no descriptor, and fails only for want of memory. */
int survey_begin(const struct curfew_bpf *kernel, struct survey *survey);
int survey_finish(const struct curfew_bpf *kernel, struct survey *survey);
void survey_free(struct survey *survey);

/* Reads a connection as it is now. False when it has ended since the survey. */
bool survey_describe(const struct curfew_bpf *kernel, const struct survey *survey,
                     const struct holding *holding, struct connection *connection);

/* Takes a survey, and describes all of it. */
int survey_connections(const struct curfew_bpf *kernel, connection_list *connections);

/* A descriptor that was inherited or leaked does not make a neighbour's connection ours. */
bool connection_is_ours(const struct connection *connection);

/* What it waits for, or DEADLINE_IDLE for nothing, and for how long it has been so. */
enum deadline_kind connection_wait(const struct connection *connection, __u64 *waited_ns);
