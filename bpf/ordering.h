/*
 * Words that the hooks share without a lock. Nothing after a LOAD happens before it, and nothing
 * before a STORE happens after it. x86-64 gives that for free; arm64 has to be told.
 */
#pragma once

#include <linux/types.h>

/* BPF has no barrier, but the kernel orders everything round an atomic that returns a value. */
static inline __attribute__((always_inline)) void keep_order(void)
{
#if defined(__bpf__) && !defined(__x86_64__)
    volatile __u32 unshared = 0;

    __sync_lock_test_and_set(&unshared, 0);
#endif
}

#define LOAD(word)                                                                                 \
    ({                                                                                             \
        const __typeof__(word) loaded_word = *(const volatile __typeof__(word) *)&(word);          \
        keep_order();                                                                              \
        loaded_word;                                                                               \
    })
#define STORE(word, value)                                                                         \
    ({                                                                                             \
        const __typeof__(word) stored_word = (value);                                              \
        keep_order();                                                                              \
        *(volatile __typeof__(word) *)&(word) = stored_word;                                       \
    })

/* When its result goes unused, the compiler picks an addition that orders nothing on arm64. */
static inline __attribute__((always_inline)) __u32 add_in_order(__u32 *word, __u32 amount)
{
    const __u32 before = __sync_fetch_and_add(word, amount);

    __asm__ volatile("" : : "r"(before));
    return before;
}
