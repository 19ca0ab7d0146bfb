/*
 * The means to read a protocol from bytes that come in any pieces. A protocol is a step function
 * for each direction: a step takes a field or less, and returns whether to go on.
 */
#pragma once

#include "clocks.h"
#include "commands.h"

#define VIEW_SIZE 1024

/* Why a reader stopped before the end of its bytes. */
enum outcome {
    OUTCOME_NONE,
    OUTCOME_MALFORMED,
    OUTCOME_BEHIND,  /* a gap, or too much work */
    OUTCOME_FOREIGN, /* it is not this protocol after all, or cannot be followed from here on */
    OUTCOME_TUNNEL,  /* another protocol follows */
    OUTCOME_STREAM,  /* no more requests follow */
    OUTCOME_DONE,    /* this direction need not be read any further */
};

/* A copy of part of one packet, and what reading the packet has found so far. */
struct view {
    __u8 bytes[VIEW_SIZE + 24]; /* the excess is only ever read, by looking ahead */
    __u64 now;
    struct wait slow; /* a stream whose reply is to be reported; `since` is 0 for none */
    struct replies replies;
    __u32 at, end;    /* the part of `bytes` that is still to be read */
    __u32 seq;        /* of bytes[0] */
    __u32 packet_end; /* sequence number */
    __u32 offset;     /* in the packet, of sequence number 0 */
    __u32 rcv_nxt;
    __u32 is_claimed;
    /* A loop's counts. In registers, the verifier would walk it once for each of their values. */
    volatile __u32 messages, parts_left;
    __u8 outcome;  /* enum outcome */
    __u8 meaning;  /* enum meaning */
    bool opens;    /* the packet is the first that was sent since one came */
    bool is_early; /* the peer sent the packet before it had the latest request */
    bool has_asked, has_moved, has_ended_head;
};

#ifdef __bpf__
/* Global, so that the verifier walks it once and not for each way of reaching it. */
#define FRAMING_GLOBAL __weak __noinline
#define FRAMING_EXTERN extern
#define PACKET struct __sk_buff
#define repeat(times, callback, context) bpf_loop(times, callback, context, 0)
#else
#define FRAMING_GLOBAL static inline
#define FRAMING_EXTERN static inline
#define PACKET __u8
#define repeat(times, callback, context)                                                           \
    for (__u32 round = 0; round < (times) && !callback(round, context); round++)
#endif

struct reading {
    struct clocks *clocks;
    struct view *view;
};

/* Defines name(), which steps through the view. No protocol takes four steps over one byte. */
#define DEFINE_READER(name, side, step)                                                            \
    static long name##_once(__u32 round, const struct reading *reading)                            \
    {                                                                                              \
        struct clocks *clocks = reading->clocks;                                                   \
        struct view *view = reading->view;                                                         \
                                                                                                   \
        return !reader_pass_over(&clocks->dialogue.side, view) || !step(clocks, view);             \
    }                                                                                              \
                                                                                                   \
    FRAMING_GLOBAL int name(struct clocks *clocks, struct view *view)                              \
    {                                                                                              \
        struct reading reading = {clocks, view};                                                   \
                                                                                                   \
        if (clocks && view)                                                                        \
            repeat(4 * VIEW_SIZE, name##_once, &reading);                                          \
        return 0;                                                                                  \
    }

/* For BPF the compiler would take an unaligned word byte by byte. x86-64 and arm64 need not. */
#ifdef __bpf__
typedef __u64 loose_word __attribute__((may_alias));
#else
typedef __u64 loose_word __attribute__((may_alias, aligned(1)));
#endif

CLOCKS_INLINE __u64 word_at(const void *bytes)
{
    return *(const loose_word *)bytes;
}

CLOCKS_INLINE void word_put(void *bytes, __u64 word)
{
    *(loose_word *)bytes = word;
}

/* The first eight bytes of a string literal, padded with zeros. It folds to a constant. */
#define WORD_OF(text) word_at(text "\0\0\0\0\0\0\0\0")
#define EACH_BYTE(byte) (0x0101010101010101ULL * (__u8)(byte))

CLOCKS_INLINE __u32 least_of(__u32 count, __u32 other)
{
    return count < other ? count : other;
}

CLOCKS_INLINE __u64 first_bytes(__u64 word, __u32 count)
{
    return count < 8 ? word & ((1ULL << count * 8) - 1) : word;
}

/* Has a bit in the first byte of `word` that equals `byte`, and none before it. */
CLOCKS_INLINE __u64 word_marks(__u64 word, __u8 byte)
{
    const __u64 difference = word ^ EACH_BYTE(byte);

    return (difference - EACH_BYTE(1)) & ~difference & EACH_BYTE(0x80);
}

CLOCKS_INLINE __u32 first_marked(__u64 marks)
{
    return marks ? ((marks & -marks) >> 7) * 0x0001020304050607ULL >> 56 : 8;
}

CLOCKS_INLINE bool is_digit(__u8 byte)
{
    return (__u8)(byte - '0') < 10;
}

CLOCKS_INLINE bool is_letter(__u8 byte)
{
    return (__u8)((byte | 0x20) - 'a') < 26;
}

CLOCKS_INLINE __u32 view_left(const struct view *view)
{
    return view->end - view->at;
}

/* The next eight bytes, first in the low end. Those past view_left() are rubbish. */
CLOCKS_INLINE __u64 view_peek(const struct view *view)
{
    return word_at(&view->bytes[view->at % VIEW_SIZE]);
}

CLOCKS_INLINE __u32 view_position(const struct view *view)
{
    return view->seq + view->at;
}

CLOCKS_INLINE bool view_stop(struct view *view, enum outcome outcome)
{
    view->outcome = outcome;
    return false;
}

/* Returns whether it has passed over all that it was to. */
CLOCKS_INLINE bool reader_pass_over(struct reader *reader, struct view *view)
{
    const __u64 skip = reader->skip;

    if (!skip)
        return true;

    const __u32 passed = skip < view_left(view) ? skip : view_left(view);

    view->at += passed;
    reader->skip = skip - passed;
    return skip == passed;
}

CLOCKS_INLINE bool reader_go(struct reader *reader, __u8 state, __u64 skip)
{
    reader->state = state;
    reader->skip = skip;
    return true;
}

/* Takes up to eight bytes into the token, which keeps the first TOKEN_SIZE. */
CLOCKS_INLINE void token_add(struct reader *reader, struct view *view, __u32 count)
{
    const __u64 have = reader->have, word = first_bytes(view_peek(view), count);

    if (!have)
        reader->token[1] = 0;
    if (have < 8)
        word_put((__u8 *)reader->token + known_below(have, 8), word);
    else if (have < TOKEN_SIZE)
        reader->token[1] |= word << (have - 8) * 8;
    reader->have = least_of(have + count, 255);
    view->at += count;
}

/* Reads a field of up to TOKEN_SIZE bytes. Returns false when the view ends first. */
CLOCKS_INLINE bool token_gather(struct reader *reader, struct view *view, __u32 size)
{
    token_add(reader, view, least_of(least_of(size - reader->have, 8), view_left(view)));
    if (size > 8 && reader->have < size)
        token_add(reader, view, least_of(size - reader->have, view_left(view)));
    if (reader->have < size)
        return false;
    reader->have = 0;
    return true;
}

#define NO_DELIMITER (-1)

/* Reads on towards either delimiter, and returns the one that it reached and passed. */
CLOCKS_INLINE int token_scan(struct reader *reader, struct view *view, __u8 delimiter, __u8 other)
{
    const __u64 word = view_peek(view);
    const __u32 most = least_of(view_left(view), 8);
    const __u32 index = first_marked(word_marks(word, delimiter) | word_marks(word, other));

    token_add(reader, view, least_of(index, most));
    if (index >= most)
        return NO_DELIMITER;
    view->at++;
    reader->have = 0;
    return (__u8)(word >> index * 8);
}

CLOCKS_INLINE __u8 token_byte(const struct reader *reader, __u32 index)
{
    return reader->token[index / 8 % 2] >> index % 8 * 8;
}

/* The number of `size` bytes, most significant first, at `index` in the token's first word. */
CLOCKS_INLINE __u32 token_big_endian(const struct reader *reader, int index, int size)
{
    return __builtin_bswap64(reader->token[0]) << index * 8 >> (64 - size * 8);
}

/* Whether the token is this lower-case text, in any case. Only TOKEN_SIZE bytes are compared. */
#define TOKEN_IS(reader, text)                                                                     \
    (((reader)->token[0] | FOLD_CASE) == word_at(text "        ") &&                               \
     ((reader)->token[1] | FOLD_CASE) == word_at(&(text "                ")[8]))

/* Reads on towards the end of the line. Returns whether it has passed that. */
CLOCKS_INLINE bool view_pass_line(struct view *view)
{
    const __u32 index = first_marked(word_marks(view_peek(view), '\n'));
    const __u32 most = least_of(view_left(view), 8);

    view->at += least_of(index + 1, most);
    return index < most;
}
