/* Sets keepalive on the tracked sockets of one network namespace that are waiting for it. */
#include "keepalive.h"
#include "options.h"

#define SO_KEEPALIVE 9
#define PROBES 3

SEC("iter/tcp")
int set_keepalive(const struct bpf_iter__tcp *item)
{
    struct sock_common *common = item->sk_common;
    struct tcp_sock *tcp = common ? bpf_skc_to_tcp_sock(common) : NULL;
    __u64 cookie;
    struct record *record = tcp ? socket_record(tcp, &cookie) : NULL;

    if (!record || bpf_ktime_get_ns() < keepalive_due(record))
        return 0;

    const __u32 seconds = keepalive_wanted(record);
    const bool is_applications =
        get_option(tcp, SOL_SOCKET, SO_KEEPALIVE) &&
        (!record->has_set_keepalive ||
         get_option(tcp, IPPROTO_TCP, TCP_KEEPIDLE) != record->keepalive_seen_s);

    record->keepalive_seen_s = seconds;
    record->has_set_keepalive = !is_applications;
    if (is_applications)
        return 0;
    set_option(tcp, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
    set_option(tcp, IPPROTO_TCP, TCP_KEEPINTVL, seconds < PROBES ? 1 : seconds / PROBES);
    set_option(tcp, IPPROTO_TCP, TCP_KEEPCNT, PROBES);
    set_option(tcp, SOL_SOCKET, SO_KEEPALIVE, 1);
    return 0;
}
