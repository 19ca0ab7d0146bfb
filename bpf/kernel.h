/*
 * The kernel fields that curfew reads. libbpf relocates each by name when it loads the programs,
 * so their order here means nothing.
 */
#pragma once

#include "registers.h"

#include <linux/bpf.h>
#include <linux/errno.h>
#include <linux/types.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define AF_INET 2
#define AF_INET6 10
#define SOCK_STREAM 1
#define SOL_SOCKET 1
#define MSG_DONTWAIT 0x40
#define IPPROTO_TCP 6
#define IPPROTO_MPTCP 262
#define CLOCK_MONOTONIC 1
#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define TASK_INTERRUPTIBLE 1
#define PF_EXITING 4
#define CSS_ONLINE 2

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
    int counter;
} atomic_t;

typedef struct {
    __s64 counter;
} atomic64_t;

struct ns_common {
    unsigned int inum;
};

struct kernfs_node {
    __u64 id;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
    unsigned int flags;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
    struct cgroup *dom_cgrp;
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

struct inode {
    unsigned short i_mode;
    unsigned long i_ino;
};

struct qstr {
    const unsigned char *name;
};

struct dentry {
    struct qstr d_name;
};

struct path {
    struct dentry *dentry;
};

struct file {
    struct path f_path;
    struct inode *f_inode;
    unsigned int f_flags;
    void *private_data;
};

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct mm_struct {
    struct file *exe_file;
    unsigned long arg_start, env_end;
};

typedef struct {
    unsigned int val;
} kuid_t;

struct cred {
    kuid_t euid;
};

struct signal_struct {
    atomic_t live;
};

struct pid_namespace;

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct thread_struct {
    unsigned long fsbase;
};

struct task_struct {
    unsigned int __state, flags;
    unsigned int frozen : 1;
    int pid, tgid;
    void *stack;
    __u64 start_time, self_exec_id;
    char comm[16];
    const struct cred *real_cred;
    struct task_struct *group_leader, *real_parent;
    struct pid *thread_pid;
    struct mm_struct *mm;
    struct files_struct *files;
    struct signal_struct *signal;
    struct css_set *cgroups;
    unsigned long nvcsw;
    struct thread_struct thread;
};

struct net {
    struct ns_common ns;
    __u64 net_cookie;
};

typedef struct {
    struct net *net;
} possible_net_t;

struct in6_addr {
    __be32 words[4];
};

struct sock_common {
    __be32 skc_daddr, skc_rcv_saddr;
    __be16 skc_dport;
    __u16 skc_num;
    unsigned short skc_family;
    unsigned char skc_state;
    unsigned char skc_ipv6only : 1;
    int skc_bound_dev_if;
    possible_net_t skc_net;
    struct in6_addr skc_v6_daddr, skc_v6_rcv_saddr;
    atomic64_t skc_cookie;
};

struct sock_cgroup_data {
    struct cgroup *cgroup;
};

struct socket {
    enum {
        SS_UNCONNECTED = 1
    } state;
    short type;
    struct file *file;
    struct sock *sk;
};

struct sock {
    struct sock_common __sk_common;
    struct socket *sk_socket;
    struct sock_cgroup_data sk_cgrp_data;
    long sk_rcvtimeo;
    int sk_err;
    __u32 sk_max_ack_backlog;
    __u16 sk_protocol;
    __u8 sk_kern_sock : 1;
};

struct ipv6_pinfo {
    int mcast_oif;
};

struct inet_sock {
    struct sock sk;
    struct ipv6_pinfo *pinet6;
    int mc_index;
};

struct inet_connection_sock {
    struct inet_sock icsk_inet;
    __u32 icsk_rto;
    __u8 icsk_backoff;
    struct {
        __u32 lrcvtime;
        __u16 rcv_mss;
    } icsk_ack;
};

struct tcp_sock {
    struct inet_connection_sock inet_conn;
    __u32 snd_una, snd_nxt, write_seq, snd_wnd, snd_wl1, rcv_nxt, copied_seq, mss_cache;
    __u32 rcv_wup, rcv_wnd;
    __u32 segs_out, data_segs_out, data_segs_in, total_retrans;
    __u32 lsndtime, rcv_tstamp;
    __u64 first_tx_mstamp, delivered_mstamp;
    __u64 bytes_sent, bytes_retrans, bytes_received;
    bool is_mptcp;
};

struct sk_buff {
    struct sock *sk;
    unsigned int len;
    int skb_iif;
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

struct bpf_iter__task_file {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
    __u32 fd;
    struct file *file;
};

struct bpf_iter__tcp {
    struct sock_common *sk_common;
};

#pragma clang attribute pop

/* The verifier forbids arithmetic on some pointers; a copy of one is a plain number. */
static __always_inline __u64 address_of(const void *pointer)
{
    __u64 address = 0;

    bpf_probe_read_kernel(&address, sizeof(address), &pointer);
    return address;
}
