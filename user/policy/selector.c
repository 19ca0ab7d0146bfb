#include "policy/selector.h"

#include "base/failure.h"
#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>

#define WILDCARDS "*?"
#define HEX_DIGITS "0123456789abcdef"
#define LONGEST_COMM 15
#define SHORT_ID_LENGTH 12
#define FULL_ID_LENGTH 64

const char *selector_key(enum selector selector)
{
    static const char *const keys[SELECTORS] = {
        [SELECT_PID] = "pid",     [SELECT_EXE] = "exe",
        [SELECT_COMM] = "comm",   [SELECT_CMDLINE] = "cmdline",
        [SELECT_USER] = "user",   [SELECT_CGROUP] = "cgroup",
        [SELECT_UNIT] = "unit",   [SELECT_CONTAINER] = "container",
        [SELECT_STACK] = "stack",
    };

    return keys[selector];
}

static bool is_unit(const char *name)
{
    return text_ends_with(name, ".service") || text_ends_with(name, ".scope") ||
           text_ends_with(name, ".slice") || text_ends_with(name, ".socket") ||
           text_ends_with(name, ".mount");
}

static bool is_hex(const char *text)
{
    return !text[strspn(text, HEX_DIGITS)];
}

static int find_user(const char *value, user_list *users, long *uid)
{
    const struct known_user key = {.name = (char *)value};
    const struct known_user *known = list_search(users, &key, text_compare);

    if (text_to_number(value, 0, UINT32_MAX - 1, uid))
        return 0;
    if (strpbrk(value, WILDCARDS))
        return fail(-EINVAL, "'user' takes no wildcard; list the users");
    if (known) {
        *uid = known->uid;
        return 0;
    }
    if (users->count == MAX_USER_NAMES)
        return fail(-E2BIG, "the policy is past the limit of 1,000 user names; give ids instead");

    const struct passwd *user = getpwnam(value);

    *uid = user ? (long)user->pw_uid : -1;
    list_append(users, (struct known_user){must(strdup(value)), *uid});
    list_sort(users, text_compare);
    return 0;
}

void users_free(user_list *users)
{
    list_each(user, users)
        free(user->name);
    free(users->items);
}

/* People paste the directory, which starts with wherever the hierarchy is mounted. */
static char *parse_cgroup(const char *value)
{
    static const char *const mounts[] = {"/sys/fs/cgroup/unified", "/sys/fs/cgroup", "0::"};
    const char *path = value;
    size_t length;

    for (size_t i = 0; i < COUNT_OF(mounts) && path == value; i++) {
        const char *rest = text_after(value, mounts[i]);

        path = rest && (!*rest || *rest == '/') ? rest : value;
    }
    path += strspn(path, "/");
    for (length = strlen(path); length && path[length - 1] == '/';)
        length--;
    return text_format("%s%.*s", *value == '*' ? "" : "/", (int)length, path);
}

static int check_exe(const char *value, char **doubt)
{
    SCOPED_MEMORY char *real =
        *value == '/' && !strpbrk(value, WILDCARDS) ? realpath(value, NULL) : NULL;

    if (strchr(value, '/') && *value != '/' && *value != '*')
        return fail(-EINVAL, "'%s' is a relative path; give the file's name, or its full path",
                    value);
    if (real && strcmp(real, value) != 0)
        *doubt = text_format("'%s' goes through a symbolic link, and processes show the real "
                             "file; write %s",
                             value, real);
    return 0;
}

/* A frame is a function: not a Java class such as java.net.Socket, nor a Go package. */
static bool names_no_function(const char *value)
{
    const char *slash = strrchr(value, '/'), *dot = strrchr(slash ?: value, '.');

    return !dot || (!slash && !strchr(value, '(') && isupper((unsigned char)dot[1]) &&
                    dot != strchr(value, '.'));
}

static char *parse_text(enum selector selector, const char *value, char **doubt)
{
    const bool is_literal = !strpbrk(value, WILDCARDS);

    switch (selector) {
    case SELECT_USER:
        *doubt = text_format("this host has no user '%s', so it matches nothing here", value);
        return must(strdup(value));
    case SELECT_CGROUP:
        return parse_cgroup(value);
    case SELECT_COMM:
        return must(strndup(value, is_literal ? LONGEST_COMM : SIZE_MAX));
    case SELECT_UNIT:
        return text_format(is_unit(value) || text_ends_with(value, "*") ? "%s" : "%s.service",
                           value);
    case SELECT_CONTAINER:
        return text_format(is_hex(value) && strlen(value) >= SHORT_ID_LENGTH &&
                                   strlen(value) < FULL_ID_LENGTH
                               ? "%s*"
                               : "%s",
                           value);
    case SELECT_CMDLINE:
        if (is_literal)
            *doubt = text_format(
                "cmdline must match the whole command line; did you mean \"*%s*\"?", value);
        return must(strdup(value));
    case SELECT_STACK:
        if (is_literal && names_no_function(value))
            *doubt = text_format("stack must match a function's whole name; did you mean \"%s*\"?",
                                 value);
        return must(strdup(value));
    default:
        return must(strdup(value));
    }
}

int selector_parse(enum selector selector, const char *value, user_list *users,
                   struct name *pattern, char **doubt)
{
    long number = -1;

    if (!*value)
        return fail(-EINVAL, "'%s' is empty", selector_key(selector));
    if (selector == SELECT_PID && !text_to_number(value, 1, INT_MAX, &number))
        return fail(-EINVAL, "'%s' is not a pid", value);
    if ((selector == SELECT_USER && find_user(value, users, &number)) ||
        (selector == SELECT_EXE && check_exe(value, doubt)))
        return -EINVAL;
    *pattern = (struct name){selector, number >= 0 ? text_format("%ld", number)
                                                   : parse_text(selector, value, doubt)};
    if (!*doubt && selector != SELECT_CMDLINE && strstr(value, ", "))
        *doubt = text_format("'%s' is one value; a list is written [%s]", value, value);
    return 0;
}

static void add_part(name_list *names, enum selector selector, const char *text, size_t length)
{
    list_append(names, (struct name){selector, must(strndup(text, length))});
}

void names_add(name_list *names, enum selector selector, const char *value)
{
    const char *slash = strrchr(value, '/');

    add_part(names, selector, value, SIZE_MAX);
    if (selector == SELECT_EXE && slash)
        add_part(names, selector, slash + 1, SIZE_MAX);
    for (; selector == SELECT_CGROUP && slash && value[1];
         slash = memrchr(value, '/', slash - value))
        add_part(names, selector, value, slash == value ? 1 : slash - value);
}

/* The container that one part of a cgroup's path stands for, or NULL. */
static char *container_in(const char *part)
{
    static const char *const prefixes[] = {"docker-",  "cri-containerd-", "crio-",
                                           "libpod-",  "runc-",           "nerdctl-",
                                           "machine-", "lxc.payload."};

    if (strlen(part) == FULL_ID_LENGTH && is_hex(part))
        return must(strdup(part));
    if (text_ends_with(part, ".service") || text_ends_with(part, ".slice") ||
        strstr(part, "-conmon-"))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        const char *name = text_after(part, prefixes[i]);

        if (name)
            return must(strndup(name, strlen(name) -
                                          (text_ends_with(name, ".scope") ? strlen(".scope") : 0)));
    }
    return NULL;
}

void names_add_from_cgroup(name_list *names, const char *path, bool is_isolated)
{
    SCOPED_MEMORY char *rest = must(strdup(path));
    const char *leaf = strrchr(path, '/');

    for (char *slash; (slash = strrchr(rest, '/')); *slash = '\0') {
        SCOPED_MEMORY char *container = container_in(slash + 1);

        if (is_unit(slash + 1))
            names_add(names, SELECT_UNIT, slash + 1);
        if (container)
            names_add(names, SELECT_CONTAINER, container);
    }
    /* Without systemd, runc names the cgroup after the container and nothing more. */
    if (is_isolated && leaf && leaf[1] && !is_unit(leaf) && !names_find(names, SELECT_CONTAINER))
        names_add(names, SELECT_CONTAINER, leaf + 1);
}

const char *names_find(const name_list *names, enum selector selector)
{
    list_each(name, names) {
        if (name->selector == selector)
            return name->text;
    }
    return NULL;
}

void names_free(name_list *names)
{
    list_each(name, names)
        free(name->text);
    free(names->items);
    *names = (name_list){0};
}

bool pattern_is_literal(const struct name *pattern)
{
    return !strpbrk(pattern->text, WILDCARDS);
}

/*
 * Not fnmatch: brackets and backslashes are ordinary in command lines, and this skips ahead with
 * memmem, which matters when thousands of patterns meet a long class path.
 */
static bool fits(const char *pattern, const char *text)
{
    const char *after_star = NULL, *retry = NULL, *const end = text + strlen(text);

    while (*pattern || *text) {
        if (*pattern == '*') {
            after_star = pattern + strspn(pattern, "*");
            if (!*after_star)
                return true;
            retry = text;
        } else if (*text && (*pattern == *text || (*pattern == '?' && *text != ANY_TEXT))) {
            pattern++;
            text++;
            continue;
        } else if (!after_star || retry++ == end) {
            return false;
        }
        retry = memmem(retry, end - retry, after_star, strcspn(after_star, WILDCARDS));
        if (!retry)
            return false;
        pattern = after_star;
        text = retry;
    }
    return true;
}

bool pattern_fits_any(const struct name *pattern, const name_list *names)
{
    list_each(name, names) {
        if (name->selector != pattern->selector)
            continue;
        /* "*java*" is about the file's name, not about a directory above it. */
        if (name->selector == SELECT_EXE && !strchr(name->text, '/') != !strchr(pattern->text, '/'))
            continue;
        if (fits(pattern->text, name->text))
            return true;
    }
    return false;
}
