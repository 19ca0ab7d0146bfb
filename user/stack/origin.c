#include "stack/origin.h"

#include "base/text.h"

/* The start of a name that says whose code it is. */
struct root {
    const char *text;
    size_t length;
};

static const char *first_prefix(const char *name, const char *const *prefixes)
{
    while (*prefixes && !text_after(name, *prefixes))
        prefixes++;
    return *prefixes;
}

#define STARTS_WITH_ANY(name, ...) first_prefix(name, (const char *const[]){__VA_ARGS__, NULL})

static bool is_standard(const char *name, bool is_go)
{
    return is_go ? STARTS_WITH_ANY(name, "runtime.", "runtime/", "syscall.", "internal/", "net.",
                                   "net/", "crypto/", "database/", "context.", "sync.", "reflect.",
                                   "io.", "bufio.", "log/", "time.", "os.")
                 : STARTS_WITH_ANY(name, "java.", "javax.", "jdk.", "sun.", "com.sun.");
}

/* The standard library's own clients count as libraries. */
static const char *standard_client(const char *name)
{
    static const char *const clients[][2] = {
        {"net/http.", "net/http"},
        {"jdk.internal.net.http.", "java.net.http"},
        {"sun.net.www.", "java.net.HttpURLConnection"},
    };

    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        if (text_after(name, clients[i][0]))
            return clients[i][1];
    }
    return NULL;
}

/* A domain and a project, as in io.netty or go.etcd.io/etcd. Some domains have many owners. */
static struct root root_of(const char *name, bool is_go)
{
    const bool is_shared =
        STARTS_WITH_ANY(name, "github.com/", "gitlab.com/", "bitbucket.org/", "golang.org/",
                        "org.apache.", "org.eclipse.", "org.springframework.", "com.google.",
                        "com.github.", "io.github.", "software.amazon.");
    const size_t first = strcspn(name, is_go ? "/([" : ".");
    const bool has_domain = is_go ? name[first] == '/' && memchr(name, '.', first) : first <= 3;
    const char *last = name;

    for (int parts = is_shared ? 2 : has_domain; parts; parts--) {
        const char *separator = strchr(last, is_go ? '/' : '.');

        last = separator ? separator + 1 : last;
    }
    return (struct root){name, last - name + strcspn(last, "./")};
}

static bool is_under(const char *name, struct root root)
{
    return root.text && !strncmp(name, root.text, root.length) && strchr("./", name[root.length]);
}

struct origin origin_of(const frame_list *frames)
{
    /* The innermost frame is the runtime's own way to the system call. */
    const bool is_go = frames->count && is_standard(frames->items[0], true);
    struct root program = {0}, library = {0};
    const char *innermost = NULL, *caller = NULL;

    /* Whoever is at the bottom is no library, even where it lends one a function to dial with. */
    list_each(frame, frames) {
        if (is_standard(*frame, is_go))
            continue;
        if (!program.length)
            innermost = *frame;
        program = root_of(*frame, is_go);
    }
    for (size_t i = 0; i < frames->count && !caller; i++) {
        const char *name = frames->items[i], *client = standard_client(name);

        if (client && !library.text)
            library = (struct root){client, strlen(client)};
        else if (is_standard(name, is_go) || is_under(name, library))
            continue;
        else if (library.text)
            caller = name;
        else if (!is_under(name, program) && !text_after(name, "main."))
            library = root_of(name, is_go);
    }
    if (!library.text) {
        library.text = is_go ? "net" : "java.net";
        library.length = strlen(library.text);
        caller = innermost;
    }

    SCOPED_MEMORY char *name = must(strndup(library.text, library.length));

    return (struct origin){text_valid_utf8(name), caller ? text_valid_utf8(caller) : NULL};
}

void origin_free(struct origin *origin)
{
    free(origin->library);
    free(origin->caller);
}
