/*
 * Reads and writes on a socket that curfew has timed out fail with ETIMEDOUT. These hooks run for
 * every send and receive on the host, so they leave early. Not every kernel permits them.
 */
#include "socket.h"

#define MSG_ERRQUEUE 0x2000

/* An abort sets the error and wakes the application before it closes the socket. */
static __always_inline bool may_be_aborted(const struct sock *sock)
{
    return sock->sk_err == ECONNABORTED || LOAD(sock->__sk_common.skc_state) == BPF_TCP_CLOSE;
}

static __always_inline bool has_timed_out(const struct socket *socket)
{
    const struct sock *sock = socket->sk;

    /* One that was disconnected may be connected again, even by a send. */
    if (!sock || !may_be_aborted(sock) || socket->state == SS_UNCONNECTED)
        return false;

    const __u64 cookie = sock->__sk_common.skc_cookie.counter;
    struct record *record = cookie ? bpf_map_lookup_elem(&records, &cookie) : NULL;

    if (!record)
        return false;

    const enum timeout_stage stage = LOAD(record->timeout);
    const int error = sock->sk_err;

    if (stage != TIMEOUT_DECIDED || !clocks_are_fenced(&record->clocks))
        return stage == TIMEOUT_CARRIED_OUT;
    /* The abort is not confirmed yet, and a reset from the peer may have come before it. */
    if (error)
        STORE(record->timeout, error == ECONNABORTED ? TIMEOUT_CARRIED_OUT : TIMEOUT_NONE);
    return !error || error == ECONNABORTED;
}

/* What arrived in time can still be read, and so can the notices of the error queue. */
SEC("fmod_ret/security_socket_recvmsg")
int on_receive(const __u64 *arguments)
{
    const struct socket *socket = (void *)arguments[0];
    const int flags = arguments[3];

    if (!has_timed_out(socket) || flags & MSG_ERRQUEUE)
        return 0;

    const __u64 address = address_of(socket->sk);

    return TCP_FIELD(address, rcv_nxt) == TCP_FIELD(address, copied_seq) ? -ETIMEDOUT : 0;
}

SEC("fmod_ret/security_socket_sendmsg")
int on_send(const __u64 *arguments)
{
    return has_timed_out((void *)arguments[0]) ? -ETIMEDOUT : 0;
}
