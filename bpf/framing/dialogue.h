/*
 * What is known of the messages on one connection. Plain C, like clocks.h.
 *
 * The two directions run at the same time without a shared lock. Each field has one writer unless
 * it says otherwise: the sending side owns `out` and the requests, the receiving side owns `in` and
 * the replies. Every doubt is settled by counting too few requests, never too many.
 */
#pragma once

#include "cancel.h"
#include "ordering.h"
#include "terms.h"

#include <stdbool.h>

#define CLOCKS_INLINE static inline __attribute__((always_inline))

#define MAX_CALLS 4
#define MAX_STREAMS 8
#define TOKEN_SIZE 16

/* What `response` and `total` go by. */
enum grip {
    GRIP_OPAQUE,  /* turns: whatever was sent last is a request */
    GRIP_SEALED,  /* turns, leaving out what its size shows to be no request */
    GRIP_FRAMED,  /* messages */
    GRIP_UNTIMED, /* nothing: the framing is lost, or there are no requests any more */
};

/* One direction's place in its stream. The protocol gives meaning to `state` and what follows. */
struct reader {
    __u64 skip;                  /* bytes to pass over before the next step */
    __u64 token[TOKEN_SIZE / 8]; /* the start of a field, which may come in pieces */
    __u64 number;
    __u32 next; /* sequence number of the first byte that it has not seen */
    __u32 left;
    __u8 protocol; /* enum protocol; opaque when it is not reading */
    __u8 have;     /* bytes of the field so far */
    __u8 state;    /* 0 between messages */
    __u8 type, phase, flags;
    __u16 code;
};

#define WAIT_FOR_EVER 0xffffffffU

enum call_mark {
    MARK_WAITS_TURN = 1,       /* timed from the reply before it */
    MARK_BLOCKS = 2,           /* it names its own time to wait */
    MARK_SUBSCRIBES = 4,       /* a push may be its reply */
    MARK_ENDS_TRANSACTION = 8, /* a transaction that is open after it is a new one */
    MARK_CROWDED = 16,         /* it had to share its place for lack of room */
};

/* A run of unanswered requests that are timed alike. */
struct call {
    __u64 began_at, sent_at; /* of the first */
    __u64 limit_ns;          /* its `response`; 0 until the terms give it one */
    __u32 last;              /* the number of the last */
    __u32 end;               /* sequence number past the first */
    __u32 command;           /* see commands.h */
    __u32 extra_ms;          /* how long it asked to wait */
    __u8 kind;               /* the protocol's note of what reply to expect */
    __u8 marks;              /* enum call_mark */
};

struct stream {
    __u64 began_at;
    __u64 sent_at; /* 0 while the client keeps its side open */
    __u32 id;      /* 0: free. Either side frees it */
    bool is_answered, is_reported;
};

struct multiplex {
    __u32 last_stream;
    __u32 first_refused;     /* after a GOAWAY, or 0 */
    __u32 untimed, finished; /* streams that have no slot, and how many of them the server ended */
};

struct tls_session {
    __u64 asked_at;            /* of the latest request, or 0 if it was withdrawn */
    __u32 hello_end, list_end; /* sequence numbers */
    __u16 ticket_size;
    /* The latest record's length, if it may be a ticket and no request has followed. */
    __u16 possible_ticket;
    __u8 phase;
    __u8 offered, chosen; /* ALPN */
    __u8 hash_size;       /* of the cipher suite */
    __u8 overhead;        /* what a record adds to its plaintext */
    __u8 sent, received;  /* records in this phase; they stop counting early */
    bool has_heard, has_changed_cipher, has_sent_preface, has_asked, is_version_13;
    bool owes_settings; /* the client's preface came alone */
    bool is_resumed;
    bool has_sent_control;               /* a record of the size of HTTP/2's control frames */
    bool has_sent_alert, may_have_quit;  /* as its latest record, and its latest request */
    bool is_web;                         /* the client offered http/1.1 */
    bool has_settings, has_settings_ack; /* from an HTTP/2 server */
    bool may_have_replied, has_replied;  /* to the first request */
};

/* A request that must not be sent twice. */
struct write {
    __u64 hash, word;       /* the fingerprint so far, and the bytes that it has yet to take in */
    __u64 head_hash;        /* the same for the headers, if they ended a packet, or 0 */
    __u32 start, next, end; /* sequence numbers */
    bool expects_continue;
    bool is_active; /* the newest request is one, or has yet to show that it is not */
    bool is_whole;
};

enum client_turn {
    TURN_NONE,
    TURN_ANSWER, /* the server waits for a password or for rows */
    TURN_FILE,
};

/* How the receiving side tells the sending side to let go. */
enum handover {
    HANDOVER_NONE,
    HANDOVER_TUNNEL, /* to a protocol that may be recognised in its turn */
    HANDOVER_STREAM,
    HANDOVER_OPAQUE,
};

struct dialogue {
    struct reader out, in;
    __u32 in_lock;         /* whoever holds it owns the receiving side's fields */
    __u32 asked, answered; /* requests are numbered from 1 */
    __u32 failed;          /* the latest that drew an error */
    __u32 rewinding;       /* the latest that goes back to a savepoint */
    __u32 inherited_ms;    /* how long those that were lost track of may hold up the next */
    __u64 began_at;        /* the first byte of the request that is being read */
    __u64 asked_at, answered_at, replying_since;
    __u64 renewed_at; /* the latest sign of work that was not a reply */
    __u64 transaction_since;
    __u8 grip;          /* enum grip */
    __u8 protocol;      /* enum protocol: the one that was recognised */
    __u8 inner;         /* the one that switched to TLS */
    __u8 attempts;      /* at recognition */
    __u8 handover;      /* enum handover */
    __u8 clients_turn;  /* enum client_turn. The server's side sets it, and either clears it */
    __u8 newest;        /* index in `calls` */
    bool has_spoken;    /* payload was seen, either way */
    bool is_midstream;  /* the start was not seen, or the thread was lost */
    bool is_lost;       /* it is still `protocol`, and is to be picked up again */
    bool is_trying;     /* the sending side's reader has yet to be sure of its protocol */
    bool is_guess;      /* recognised by a weak sign, and not yet borne out by a reply */
    bool is_confirmed;  /* the peer has sent something that fits the protocol */
    bool is_unproven;   /* the reading of replies was resumed where a message may not have begun */
    bool is_sending;    /* the newest request has more to come */
    bool is_stuck;      /* the request cannot leave this host, so no reader has seen it */
    bool was_observing; /* under the last terms that were replaced, pending ones aside */
    bool reply_began, is_endless, is_subscribed, has_greeted_before;
    union {
        struct call calls[MAX_CALLS];
        struct stream streams[MAX_STREAMS];
        struct tls_session tls;
    };
    union {
        struct write write;
        struct session_key key;
        __u32 queued_command; /* the slowest in a Redis transaction */
        struct multiplex multiplex;
    };
};

CLOCKS_INLINE bool reader_is_between(const struct reader *reader)
{
    return !reader->state && !reader->have && !reader->skip;
}

CLOCKS_INLINE bool dialogue_goes_by_turns(const struct dialogue *dialogue)
{
    return LOAD(dialogue->grip) <= GRIP_SEALED;
}

/* A size that was read from the middle of a message may be passing over the real replies. */
CLOCKS_INLINE bool dialogue_may_be_astray(const struct dialogue *dialogue)
{
    return LOAD(dialogue->is_unproven) && !reader_is_between(&dialogue->in);
}

CLOCKS_INLINE bool dialogue_has_calls(const struct dialogue *dialogue)
{
    return LOAD(dialogue->grip) == GRIP_FRAMED && dialogue->protocol != PROTOCOL_HTTP2;
}

CLOCKS_INLINE __u32 calls_pending(const struct dialogue *dialogue)
{
    const __u32 asked = LOAD(dialogue->asked);
    const __s32 pending = asked - LOAD(dialogue->answered);

    return pending > 0 ? pending : 0;
}

CLOCKS_INLINE bool calls_await_reply(const struct dialogue *dialogue)
{
    return calls_pending(dialogue) > LOAD(dialogue->is_sending) && !LOAD(dialogue->reply_began) &&
           !LOAD(dialogue->clients_turn);
}

/* Whether the connection is between exchanges. */
CLOCKS_INLINE bool dialogue_is_at_rest(const struct dialogue *dialogue)
{
    __u32 open = calls_pending(dialogue);

    if (dialogue->protocol == PROTOCOL_HTTP2) {
        open = dialogue->multiplex.untimed > dialogue->multiplex.finished;
        for (int slot = 0; slot < MAX_STREAMS; slot++)
            open |= dialogue->streams[slot].id;
    }
    return !open && !dialogue->is_subscribed && reader_is_between(&dialogue->in) &&
           reader_is_between(&dialogue->out);
}
