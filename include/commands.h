/*
 * Deadlines for single commands. The kernel gives each request a number that depends on no rule,
 * since a connection's first request may leave before its rule is known, and looks up the pair of
 * that number and the rule's set.
 *
 * A Redis command's number is a hash of its name. An HTTP request's comes from an automaton over
 * the patterns of all rules. Those numbers, the automaton's states and the sets carry the edition
 * of the policy in their upper half, so that none is taken for one of another policy.
 */
#pragma once

#include "terms.h"

#define MAX_PATH_STATES 32768
#define MAX_COMMAND_DEADLINES 65536

#define COMMAND_NONE 0    /* the protocol has no commands */
#define COMMAND_UNKNOWN 1 /* it could be any, so it gets the longest deadline */
#define COMMAND_IS_NAME (1U << 31)

#define EDITION_SHIFT 16
#define EDITIONS (COMMAND_IS_NAME >> EDITION_SHIFT)
#define WITHIN_EDITION ((1U << EDITION_SHIFT) - 1)

/* Bytes above ASCII share the last one. No pattern has it. */
#define PATH_ALPHABET 128

struct path_state {
    __u16 next[PATH_ALPHABET]; /* 0: no pattern can fit any more */
    __u16 command;             /* of a request that ends here; 0 when no pattern fits */
    __u16 is_final;            /* no further byte changes that */
};

struct command_key {
    __u32 set, command;
};

/* Sets the bit that makes letters lower case. The zeros that pad a name become spaces. */
#define FOLD_CASE 0x2020202020202020ULL

/* `name` is the first 16 bytes, padded with zeros. */
static inline __u32 command_of_name(const __u64 name[2])
{
    const __u64 first = (name[0] | FOLD_CASE) * HASH_MIXER;

    return ((first ^ first >> 32) + (name[1] | FOLD_CASE)) * HASH_MIXER >> 32 | COMMAND_IS_NAME;
}
