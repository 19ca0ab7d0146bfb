#include "policy/command_book.h"

#include "base/failure.h"
#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <search.h>
#include <string.h>

#define LONGEST_KEY 200

struct numbered_bytes {
    uint32_t number;
    size_t size;
    char bytes[];
};

static int by_bytes(const void *left, const void *right)
{
    const struct numbered_bytes *a = left, *b = right;

    return COMPARE(a->size, b->size) ?: memcmp(a->bytes, b->bytes, a->size);
}

/* Returns the number that the bytes have in the tree, which is `next` if they are new there. */
static uint32_t number_bytes(void **tree, const void *bytes, size_t size, uint32_t next)
{
    struct numbered_bytes *added = must(malloc(sizeof(*added) + size));

    *added = (struct numbered_bytes){next, size};
    memcpy(added->bytes, bytes, size);

    const struct numbered_bytes *found = *(void **)must(tsearch(added, tree, by_bytes));

    if (found != added)
        free(added);
    return found->number;
}

static int check_path(const char *path)
{
    if (*path != '/' && *path != '*')
        return fail(-EINVAL, "write one Redis command with no arguments, or an HTTP method and a "
                             "path that starts with /");
    for (const char *next = path; *next; next++) {
        if (*next == '?')
            return fail(-EINVAL, "the query is not part of the path; leave out '%.80s'", next);
        if (!isascii(*next) || !isgraph(*next))
            return fail(-EINVAL, "write the path as it is sent, with %%20 for a space and so on");
    }
    return 0;
}

/* "NAME", or "METHOD PATH" with `*` for any method. */
static int normalise(const char *key, char **pattern)
{
    const char *start = key + strspn(key, " \t");
    const size_t name_size = *start == '/' ? 0 : strcspn(start, " \t");
    const char *after_name = start + name_size + strspn(start + name_size, " \t");
    SCOPED_MEMORY char *name = must(name_size ? strndup(start, name_size) : strdup("*"));
    SCOPED_MEMORY char *path = must(strdup(after_name));

    for (size_t end = strlen(path); end && isblank(path[end - 1]);)
        path[--end] = 0;
    if (strlen(key) > LONGEST_KEY || !*start)
        return fail(-EINVAL, "a key takes 1 to %d bytes", LONGEST_KEY);
    if (!strcmp(name, "*") && !*path)
        return fail(-EINVAL, "'response' sets the deadline of all other commands");
    for (char *next = name; *next && strcmp(name, "*") != 0; next++) {
        if (!isascii(*next) || (!isalnum(*next) && !strchr("._-", *next)))
            return fail(-EINVAL,
                        "a command or a method is one plain word, and a path starts with /");
        *next = (char)toupper(*next);
    }

    const int error = *path ? check_path(path) : 0;

    if (!error)
        *pattern = text_format("%s%s%s", name, *path ? " " : "", path);
    return error;
}

int command_book_add_pattern(struct command_book *book, const char *key, uint64_t *pattern)
{
    SCOPED_MEMORY char *text = NULL;
    const int error = normalise(key, &text);

    if (!text)
        return error;

    const uint32_t index =
        number_bytes(&book->pattern_tree, text, strlen(text), book->patterns.count);

    if (index >= MAX_COMMAND_PATTERNS)
        return fail(-E2BIG, "the policy is past the limit of 1,000 different commands");
    if (index == book->patterns.count)
        list_append(&book->patterns, TAKE(text));
    *pattern = index;
    return 0;
}

uint32_t command_book_add_set(struct command_book *book, command_set *set)
{
    const size_t size = set->count * sizeof(*set->items);
    const uint32_t number =
        size ? number_bytes(&book->set_tree, set->items, size, book->sets.count + 1) : 0;

    if (number > book->sets.count)
        list_append(&book->sets, *set);
    else
        free(set->items);
    *set = (command_set){0};
    return number;
}

static size_t exactness(const char *pattern)
{
    size_t count = 0;

    for (; *pattern; pattern++)
        count += *pattern != '*' && *pattern != ' ';
    return count;
}

/* Of one set's patterns that fit a command, the one that wins so far. */
struct choice {
    uint32_t set;
    size_t exactness, entry;
};

static void add_entries(struct command_book *book, uint32_t set,
                        const struct command_deadline *deadline, const number_list *commands,
                        struct choice *choices)
{
    const char *pattern = book->patterns.items[deadline->pattern];
    const size_t own = exactness(pattern);
    __u64 name[2] = {0};

    if (!strchr(pattern, ' ')) {
        memcpy(name, pattern, strnlen(pattern, sizeof(name)));
        list_append(&book->entries,
                    (struct command_entry){{set, command_of_name(name)}, deadline->ns});
    }
    list_each(command, commands) {
        struct choice *choice = &choices[*command];

        if (choice->set != set) {
            *choice = (struct choice){set, 0, book->entries.count};
            list_append(&book->entries, (struct command_entry){{set, *command}, 0});
        }

        uint64_t *ns = &book->entries.items[choice->entry].ns;

        if (own > choice->exactness || (own == choice->exactness && deadline->ns > *ns)) {
            choice->exactness = own;
            *ns = deadline->ns;
        }
    }
}

int command_book_compile(struct command_book *book)
{
    if (!paths_build(&book->patterns, &book->paths))
        return fail(-E2BIG, "the paths in 'commands' are too long or too intricate together; "
                            "use fewer, or fewer with a * inside a segment");

    const size_t command_count = book->paths.commands.count;
    SCOPED_MEMORY struct choice *choices = must(calloc(command_count + 1, sizeof(*choices)));
    SCOPED_MEMORY number_list *commands_of =
        must(calloc(book->patterns.count + 1, sizeof(*commands_of)));

    for (uint32_t command = 1; command <= command_count; command++) {
        list_each(pattern, &book->paths.commands.items[command - 1])
            list_append(&commands_of[*pattern], command);
    }
    for (uint32_t set = 1; set <= book->sets.count && book->entries.count <= MAX_COMMAND_DEADLINES;
         set++) {
        list_each(deadline, &book->sets.items[set - 1])
            add_entries(book, set, deadline, &commands_of[deadline->pattern], choices);
    }
    for (size_t pattern = 0; pattern < book->patterns.count; pattern++)
        free(commands_of[pattern].items);
    return book->entries.count <= MAX_COMMAND_DEADLINES
               ? 0
               : fail(-E2BIG, "the rules have too many different sets of 'commands'; "
                              "let more of them share one");
}

void command_book_free(struct command_book *book)
{
    list_each(pattern, &book->patterns)
        free(*pattern);
    list_each(set, &book->sets)
        free(set->items);
    free(book->patterns.items);
    free(book->sets.items);
    free(book->entries.items);
    tdestroy(book->pattern_tree, free);
    tdestroy(book->set_tree, free);
    paths_free(&book->paths);
}
