/* The hot path: every packet of every socket in the covered cgroups comes through here. */
#include "guards.h"
#include "replay.h"
#include "statements.h"

#include <linux/if_ether.h>
#include <linux/tcp.h>

#define DROP 0
#define PASS 1

#define IPV4_PROTOCOL_OFFSET 9
#define IPV6_NEXT_HEADER_OFFSET 6
#define IPV6_HEADER_SIZE 40

/* Returns where the payload starts, or 0 for what is not plain TCP (IPsec, extension headers). */
static __always_inline __u32 parse(const struct __sk_buff *packet, struct segment *segment)
{
    const __u8 *start = (void *)(long)packet->data;
    const void *end = (void *)(long)packet->data_end;
    __u32 offset = IPV6_HEADER_SIZE;

    if ((void *)(start + IPV4_PROTOCOL_OFFSET + 1) > end)
        return 0;
    if (start[0] >> 4 == 4) {
        offset = (start[0] & 0xf) * 4;
        if (start[IPV4_PROTOCOL_OFFSET] != IPPROTO_TCP)
            return 0;
    } else if (start[IPV6_NEXT_HEADER_OFFSET] != IPPROTO_TCP) {
        return 0;
    }

    const struct tcphdr *header = (void *)(start + offset);

    if ((void *)(header + 1) > end)
        return 0;
    offset += header->doff * 4;
    *segment = (struct segment){
        .seq = bpf_ntohl(header->seq),
        .ack = bpf_ntohl(header->ack_seq),
        .length = packet->len - offset,
        .window = header->window,
        .syn = header->syn,
        .fin = header->fin,
        .rst = header->rst,
    };
    return offset;
}

static __always_inline struct record *packet_record(const struct __sk_buff *packet,
                                                    const struct tcp_sock **tcp)
{
    struct bpf_sock *socket = packet->sk;
    __u64 cookie;

    *tcp = socket ? bpf_skc_to_tcp_sock(socket) : NULL;
    return *tcp ? socket_record(*tcp, &cookie) : NULL;
}

/* Whether new bytes must wait, for a cancel to be settled or for the socket's abort. */
static __always_inline bool is_held(const struct record *record, struct step *step)
{
    const __u64 doomed_at = LOAD(record->clocks.doomed_at);

    return cancel_holds(record, step) || (doomed_at && step_now(step) < doomed_at + DOOM_LEASE_NS);
}

/* What user space is to know of the reading. */
static __always_inline void note_reading(struct record *record, const struct passage *passage)
{
    const struct dialogue *dialogue = &record->clocks.dialogue;

    if (passage->has_lost_framing)
        count(COUNTER_FRAMING_LOST);
    record->head.protocol = dialogue->protocol;
    record->head.is_opaque = dialogue_goes_by_turns(dialogue);
    record->head.lacks_login = !dialogue->key.count;
}

/* Returns whether a packet with new bytes may leave. */
static __always_inline bool admit(struct __sk_buff *packet, struct record *record,
                                  struct passage *passage)
{
    struct clocks *clocks = &record->clocks;

    if (is_held(record, &passage->step))
        return false;
    /* Another kind of server has that address now. */
    if (clocks->dialogue.has_greeted_before && !clocks->dialogue.has_spoken)
        trace_erase(record, TRACE_GREETING);
    passage_read_sent(packet, clocks, passage);
    note_reading(record, passage);
    if (passage->has_ended_write ||
        (!clocks->request_is_open &&
         (clocks->dialogue.grip == GRIP_SEALED || clocks->terms.replay == REPLAY_DENY)))
        replay_note_sender(record);
    if (replay_withholds(record, passage))
        return false;

    const int refusal =
        outcomes_matter(record) ? outcomes_on_send(PARTS_OF(record), passage) : ADMITTED;

    if (refusal)
        timer_doom(record, refusal);
    return !refusal;
}

static __always_inline int finish_packet(struct record *record, const struct step *step)
{
    int verdict = timer_finish_step(record, step) ? PASS : DROP;

    /* clang 19 returns a stored bool as it is, and the verifier cannot tell that it is 0 or 1. */
    barrier_var(verdict);
    return verdict & PASS;
}

SEC("cgroup_skb/egress")
int on_egress(struct __sk_buff *packet)
{
    const struct tcp_sock *tcp;
    struct record *record = packet_record(packet, &tcp);

    if (!record)
        return PASS;

    struct passage passage = {};

    passage.payload = parse(packet, &passage.segment);
    if (!passage.payload || passage.segment.rst)
        return PASS;
    /* TCP keeps a refused segment in its queue, and it is new when it comes again. */
    if (clocks_are_fenced(&record->clocks))
        return DROP;
    passage.edges = socket_edges(tcp);
    if (passage_sends_new_bytes(&passage)) {
        const bool is_admitted = admit(packet, record, &passage);

        STORE(record->clocks.is_withheld, !is_admitted);
        if (!is_admitted) {
            timer_finish_step(record, &passage.step);
            return DROP;
        }
    }
    clocks_on_send(&record->clocks, &passage.segment, &passage.edges, &passage.step);
    return finish_packet(record, &passage.step);
}

/* TCP has yet to check it, and ignores one that is outside the window. */
static __always_inline void take_reset(struct record *record, const struct tcp_sock *tcp,
                                       const struct segment *segment)
{
    const bool is_connecting =
        tcp->inet_conn.icsk_inet.sk.__sk_common.skc_state == BPF_TCP_SYN_SENT;

    if (is_connecting ? segment->ack - tcp->snd_una - 1 < tcp->write_seq - tcp->snd_una
                      : segment->seq - tcp->rcv_nxt <= tcp->rcv_wnd)
        outcomes_on_end(PARTS_OF(record), is_connecting ? ENDING_NO_CONNECTION : ENDING_RESET, 0);
}

SEC("cgroup_skb/ingress")
int on_ingress(struct __sk_buff *packet)
{
    const struct tcp_sock *tcp;
    struct record *record = packet_record(packet, &tcp);

    if (!record)
        return PASS;

    struct passage passage = {};

    passage.payload = parse(packet, &passage.segment);
    if (!passage.payload) {
        /* It could be anything, the reply included. */
        clocks_stop_all(&record->clocks);
    } else if (passage.segment.rst) {
        if (outcomes_matter(record))
            take_reset(record, tcp, &passage.segment);
        return PASS;
    } else {
        passage.edges = socket_edges(tcp);
        /* Even behind the fence: should the abort lapse, the peer did answer and will resend. */
        passage_receive(packet, &record->clocks, &passage);
    }
    if (passage.has_lost_framing)
        count(COUNTER_FRAMING_LOST);
    if (passage.was_greeted)
        trace_leave(record, TRACE_GREETING, 0, 1);
    if (!timer_finish_step(record, &passage.step))
        return DROP;
    if ((passage.segment.length || passage.segment.fin) && outcomes_matter(record))
        outcomes_on_receive(PARTS_OF(record), &passage);
    cancel_report_outcome(record);
    if (passage.step.slow.since) {
        report_event(record, &passage.step.slow, &passage.segment, ACTION_OBSERVED);
        /* A reported wait holds the other clocks back. */
        timer_arm_for_clocks(record);
    }
    return PASS;
}

/* The egress hook runs after routing and the firewall, so it never sees what those drop. */
SEC("tp_btf/kfree_skb")
int on_drop(const __u64 *arguments)
{
    const struct sk_buff *packet = (void *)arguments[0];
    const struct sock *socket = packet->sk;

    if (!socket || packet->skb_iif)
        return 0;

    const __u64 cookie = socket->__sk_common.skc_cookie.counter;
    struct record *record = cookie ? bpf_map_lookup_elem(&records, &cookie) : NULL;

    if (!record || clocks_are_fenced(&record->clocks) || record->clocks.is_withheld ||
        socket->__sk_common.skc_state == BPF_TCP_SYN_SENT ||
        address_of(socket) != record->socket_address)
        return 0;

    const struct edges edges = socket_edges_at(record->socket_address);
    struct step step = {};

    clocks_on_local_drop(&record->clocks, packet->len, &edges, &step);
    timer_finish_step(record, &step);
    return 0;
}
