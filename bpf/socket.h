/*
 * Reading a socket. Timers and syscall programs hold only its address, so these read by probing,
 * which is safe even when the socket has been freed.
 */
#pragma once

#include "endpoints.h"
#include "history.h"
#include "maps.h"

/* Beyond this, TCP's retry interval may have reached its ceiling. */
#define MAX_DOUBLINGS 7

/* The address is taken first, or clang would try to relocate curfew's own fields within it. */
#define FIELD_AT(type, address, ...)                                                               \
    ({                                                                                             \
        const struct type *object = (void *)(address);                                             \
        BPF_CORE_READ(object, __VA_ARGS__);                                                        \
    })
#define SOCK_FIELD(address, ...) FIELD_AT(sock, address, __VA_ARGS__)
#define TCP_FIELD(address, field) FIELD_AT(tcp_sock, address, field)

static __always_inline __u64 socket_cookie_at(__u64 address)
{
    return SOCK_FIELD(address, __sk_common.skc_cookie.counter);
}

/* False once the application has closed it, whatever has become of the memory since. */
static __always_inline bool socket_is_held(__u64 address, __u64 cookie)
{
    return SOCK_FIELD(address, sk_socket) && socket_cookie_at(address) == cookie;
}

static __always_inline struct record *socket_record(const struct tcp_sock *tcp, __u64 *cookie)
{
    /* Cookies are made on demand, so most sockets that curfew does not track have none. */
    *cookie = tcp->inet_conn.icsk_inet.sk.__sk_common.skc_cookie.counter;
    return *cookie ? bpf_map_lookup_elem(&records, cookie) : NULL;
}

/* TCP does not send into the last sliver of a window, so that counts as closed. */
#define SOCKET_EDGES(read, socket)                                                                 \
    (struct edges)                                                                                 \
    {                                                                                              \
        .snd_una = read(socket, snd_una), .snd_nxt = read(socket, snd_nxt),                        \
        .write_seq = read(socket, write_seq), .rcv_nxt = read(socket, rcv_nxt),                    \
        .window_closed = read(socket, snd_wnd) < read(socket, mss_cache) &&                        \
                         read(socket, snd_wnd) < read(socket, write_seq) - read(socket, snd_una),  \
    }
#define DIRECT_FIELD(tcp, field) ((tcp)->field)

static __always_inline struct edges socket_edges(const struct tcp_sock *tcp)
{
    return SOCKET_EDGES(DIRECT_FIELD, tcp);
}

static __always_inline struct edges socket_edges_at(__u64 address)
{
    return SOCKET_EDGES(TCP_FIELD, address);
}

static __always_inline enum tcp_phase socket_phase(__u64 address, bool *sent_fin)
{
    const __u8 state = SOCK_FIELD(address, __sk_common.skc_state);

    *sent_fin = state == BPF_TCP_FIN_WAIT1 || state == BPF_TCP_FIN_WAIT2;
    if (*sent_fin || state == BPF_TCP_ESTABLISHED)
        return PHASE_OPEN;
    if (state == BPF_TCP_CLOSE_WAIT || state == BPF_TCP_LAST_ACK || state == BPF_TCP_CLOSING)
        return PHASE_PEER_CLOSED;
    /* With Fast Open, a socket is in SYN_SENT from connect() but sends nothing until a write. */
    if (state == BPF_TCP_SYN_SENT && TCP_FIELD(address, segs_out))
        return PHASE_CONNECTING;
    return PHASE_CLOSED;
}

static __always_inline void socket_witness(__u64 address, struct witness *witness)
{
    witness->phase = socket_phase(address, &witness->sent_fin);
    witness->snd_una = TCP_FIELD(address, snd_una);
    witness->write_seq = TCP_FIELD(address, write_seq);
    witness->rcv_nxt = TCP_FIELD(address, rcv_nxt);
    witness->copied_seq = TCP_FIELD(address, copied_seq);
    witness->is_full = seq_after(witness->rcv_nxt + TCP_FIELD(address, inet_conn.icsk_ack.rcv_mss),
                                 TCP_FIELD(address, rcv_wup) + TCP_FIELD(address, rcv_wnd));
}

static __always_inline void socket_identify(__u64 address, struct socket_id *id)
{
    const struct sock_common *common = (void *)address;

    *id = (struct socket_id){
        .cookie = socket_cookie_at(address),
        .local.port = BPF_CORE_READ(common, skc_num),
        .remote.port = bpf_ntohs(BPF_CORE_READ(common, skc_dport)),
        .device = BPF_CORE_READ(common, skc_bound_dev_if),
    };
    if (bpf_core_field_exists(common->skc_v6_daddr) &&
        BPF_CORE_READ(common, skc_family) == AF_INET6) {
        bpf_core_read(id->local.address, sizeof(id->local.address), &common->skc_v6_rcv_saddr);
        bpf_core_read(id->remote.address, sizeof(id->remote.address), &common->skc_v6_daddr);
    } else {
        endpoint_set_ipv4(&id->local, BPF_CORE_READ(common, skc_rcv_saddr));
        endpoint_set_ipv4(&id->remote, BPF_CORE_READ(common, skc_daddr));
    }
}

static __always_inline void socket_locate(__u64 address, struct whereabouts *where)
{
    const struct net *net = SOCK_FIELD(address, __sk_common.skc_net.net);

    where->netns_cookie = BPF_CORE_READ(net, net_cookie);
    where->netns_inode = BPF_CORE_READ(net, ns.inum);
}

static __always_inline void socket_traffic(__u64 address, struct traffic *traffic)
{
    traffic->bytes_sent = TCP_FIELD(address, bytes_sent) - TCP_FIELD(address, bytes_retrans);
    traffic->bytes_received = TCP_FIELD(address, bytes_received);
    traffic->retransmits = TCP_FIELD(address, total_retrans);
    traffic->delivered =
        traffic->bytes_sent && TCP_FIELD(address, snd_una) == TCP_FIELD(address, write_seq);
}

static __always_inline __u64 age_of_tick(__u32 now, __u32 then)
{
    return (__u64)(now - then) * tick_ns;
}

/* TCP's microsecond stamps use the monotonic clock. 0 is one that was never set. */
static __always_inline __u64 age_of_stamp(__u64 now, __u64 then_us)
{
    return then_us && now > (then_us + 1) * NS_PER_US ? now - (then_us + 1) * NS_PER_US : 0;
}

static __always_inline void socket_history(__u64 address, struct history *history)
{
    const __u32 sent = TCP_FIELD(address, lsndtime);
    const __u32 received = TCP_FIELD(address, inet_conn.icsk_ack.lrcvtime);
    const __u32 acked = TCP_FIELD(address, rcv_tstamp);
    const __u8 backoff = TCP_FIELD(address, inet_conn.icsk_backoff);
    /* Read last, so that no stamp lies in the future. */
    const __u32 ticks = bpf_jiffies64();
    const __u64 now = bpf_ktime_get_ns();

    history->tick = tick_ns;
    history->backoff_age = TCP_FIELD(address, inet_conn.icsk_rto) * tick_ns *
                           ((1U << (backoff < MAX_DOUBLINGS ? backoff : MAX_DOUBLINGS)) - 1);
    history->sent_age = age_of_tick(ticks, sent);
    history->received_age = age_of_tick(ticks, received);
    history->ack_age = age_of_tick(ticks, acked);
    history->flight_age = age_of_stamp(now, TCP_FIELD(address, first_tx_mstamp));
    history->delivery_age = age_of_stamp(now, TCP_FIELD(address, delivered_mstamp));
    history->edges = socket_edges_at(address);
    history->phase = socket_phase(address, &history->sent_fin);
    history->has_sent = TCP_FIELD(address, data_segs_out);
    history->has_received = TCP_FIELD(address, data_segs_in);
    history->last_segment_was_empty = TCP_FIELD(address, snd_wl1) == history->edges.rcv_nxt;
}
