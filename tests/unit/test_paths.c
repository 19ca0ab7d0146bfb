/* The automaton of `commands`, against matching each key by itself. */
#include "chance.h"
#include "scenario.h"
#include "seeds.h"

#include "base/text.h"
#include "policy/command_book.h"

#include <errno.h>
#include <strings.h>

#define MOST_KEYS 6
#define REQUESTS 30
#define USUAL_MS 100

struct key {
    const char *method; /* empty for any */
    char path[8];       /* likewise */
    __u64 ms;
};

/* `before` is the pattern's character before this part of it. */
static bool glob_fits(char before, const char *pattern, const char *text, const char *end)
{
    if (*pattern != '*')
        return text == end ? !*pattern
                           : *pattern == *text && glob_fits(*pattern, pattern + 1, text + 1, end);

    const bool is_one_segment = before == '/' && pattern[1] == '/';

    return glob_fits('*', pattern + 1, text, end) ||
           (text < end && !(is_one_segment && *text == '/') &&
            glob_fits(before, pattern, text + 1, end));
}

static size_t characters_besides_stars(const struct key *key)
{
    size_t count = strlen(key->method);

    for (const char *next = key->path; *next; next++)
        count += *next != '*';
    return count;
}

static __u64 expected_ms(const struct key *keys, int count, const char *method, const char *target)
{
    const struct key *best = NULL;

    for (const struct key *key = keys; key < keys + count; key++) {
        if ((*key->method && strcasecmp(key->method, method) != 0) ||
            (*key->path && !glob_fits(0, key->path, target, target + strcspn(target, "?"))))
            continue;
        if (!best || (COMPARE(characters_besides_stars(key), characters_besides_stars(best))
                          ?: COMPARE(key->ms, best->ms)) > 0)
            best = key;
    }
    return best ? best->ms : USUAL_MS;
}

static void fill_path(char *path, size_t size, const char *alphabet)
{
    path[0] = '/';
    for (size_t i = 1; i < size; i++)
        path[i] = alphabet[chance_below(strlen(alphabet))];
    path[size] = 0;
}

static bool repeats_a_key(const struct key *keys, const struct key *key)
{
    for (; keys < key; keys++) {
        if (!strcasecmp(keys->method, key->method) && !strcmp(keys->path, key->path))
            return true;
    }
    return false;
}

static char *write_rule(struct key *keys, int count)
{
    char *rule = text_format("response: %dms, commands: {", USUAL_MS);

    for (struct key *key = keys; key < keys + count; key++) {
        do {
            *key = (struct key){ANY_WORD("", "", "GET", "put", "Post"), "", 1 + chance_below(999)};
            if (!*key->method || !one_in(4))
                fill_path(key->path, 1 + chance_below(sizeof(key->path) - 2), "aab/**");
            if (*key->method && *key->path && one_in(5))
                key->path[0] = '*';
        } while (repeats_a_key(keys, key));
        text_append(&rule, "'%s %s': %llums, ", key->method, key->path, key->ms);
    }
    text_append(&rule, "}");
    return rule;
}

static char *automaton_agrees(__u64 seed, const void *context)
{
    struct key keys[MOST_KEYS];

    chance_seed(seed);

    const int count = 1 + chance_below(MOST_KEYS);
    SCOPED_MEMORY char *rule = write_rule(keys, count);

    connect_under(rule);
    for (int i = 0; i < REQUESTS; i++) {
        const char *method = ANY_WORD("GET", "PUT", "POST", "GETS", "PU");
        const char *proxied = one_in(5) ? "http://ab" : "";
        const struct delivery delivery = {.cut = chance_below(CUTS)};
        char target[24];

        fill_path(target, 1 + chance_below(one_in(4) ? sizeof(target) - 1 : 5), "aaabb//A?*\xe9");
        deliver(&wire, delivery, SENT,
                bytes_format("%s %s%s HTTP/1.1\r\n\r\n", method, proxied, target));

        const __u64 actual = wire_left(&wire, DEADLINE_RESPONSE) / MS;
        const __u64 expected = expected_ms(keys, count, method, target);

        deliver(&wire, delivery, RECEIVED, BYTES("HTTP/1.1 204\r\n\r\n"));
        bytes_release_all();
        if (actual != expected)
            return text_format("under %s, %s %s%s gets %llu ms, not %llu", rule, method, proxied,
                               target, actual, expected);
    }
    return NULL;
}

TEST(the_most_exact_key_that_fits_wins_and_then_the_longest_deadline)
{
    check_property(automaton_agrees, NULL, 300);
}

static int add_key(struct command_book *book, struct bytes key)
{
    return command_book_add_pattern(book, (const char *)key.data, &(uint64_t){0});
}

TEST(a_policy_takes_1000_different_keys_of_up_to_200_bytes)
{
    struct command_book book = {0};

    CU_ASSERT_EQUAL(add_key(&book, bytes_format("/%0200d", 0)), -EINVAL);
    CU_ASSERT_EQUAL(add_key(&book, bytes_format("/%0199d", 0)), 0);
    for (int i = 1; i < 1000; i++)
        CU_ASSERT_EQUAL(add_key(&book, bytes_format("GET /api/%d/*", i)), 0);
    CU_ASSERT_EQUAL(add_key(&book, BYTES(" get  /api/1/* ")), 0);
    CU_ASSERT_EQUAL(add_key(&book, BYTES("/one-too-many")), -E2BIG);
    CU_ASSERT_EQUAL(command_book_compile(&book), 0);
    command_book_free(&book);
    bytes_release_all();
}

TEST(keys_that_would_take_too_many_states_are_refused)
{
    struct command_book book = {0};

    /* The automaton would have to remember which of the letters it has seen. */
    for (int letter = 'a'; letter <= 'p'; letter++)
        CU_ASSERT_EQUAL(add_key(&book, bytes_format("/*%c*", letter)), 0);
    CU_ASSERT_EQUAL(command_book_compile(&book), -E2BIG);
    command_book_free(&book);
    bytes_release_all();
}

TEST(keys_with_several_whole_segments_left_open_are_accepted)
{
    struct command_book book = {0};

    for (int letter = 'a'; letter <= 'j'; letter++)
        CU_ASSERT_EQUAL(add_key(&book, bytes_format("GET /users/*/%c-orders/*", letter)), 0);
    CU_ASSERT_EQUAL(command_book_compile(&book), 0);
    command_book_free(&book);
    bytes_release_all();
}
