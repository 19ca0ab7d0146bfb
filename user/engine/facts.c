#include "engine/facts.h"

#include "base/process.h"
#include "base/text.h"
#include "engine/stalls.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#define BIT(selector) (1U << (selector))
#define FROM_CGROUP (BIT(SELECT_CGROUP) | BIT(SELECT_UNIT) | BIT(SELECT_CONTAINER))
#define DELETED " (deleted)"

static bool add_number(name_list *names, enum selector selector, long number)
{
    SCOPED_MEMORY char *text = text_format("%ld", number);

    names_add(names, selector, text);
    return number >= 0;
}

static bool add_exe(name_list *names, pid_t pid)
{
    SCOPED_MEMORY char *link = text_format("/proc/%d/exe", pid);
    char path[PATH_MAX + sizeof(DELETED)] = "";

    if (readlink(link, path, sizeof(path) - 1) < 0)
        return false;
    /* An upgrade has replaced the file under a process that is still running. */
    if (text_ends_with(path, DELETED))
        path[strlen(path) - strlen(DELETED)] = '\0';
    names_add(names, SELECT_EXE, path);
    return true;
}

static bool add_comm(name_list *names, pid_t pid)
{
    size_t size = 0;
    SCOPED_MEMORY char *text = process_read(pid, "comm", &size);

    if (!text || !size)
        return false;
    text[size - 1] = '\0'; /* its newline */
    names_add(names, SELECT_COMM, text);
    return true;
}

static bool add_cmdline(name_list *names, pid_t pid)
{
    size_t size = 0;
    SCOPED_MEMORY char *text = stalls_read_cmdline(pid, &size);

    if (!text || !size)
        return false;
    while (size && !text[size - 1])
        size--;
    text[size] = '\0';
    for (char *gap; (gap = memchr(text, '\0', size));)
        *gap = ' ';
    names_add(names, SELECT_CMDLINE, text);
    return true;
}

static bool has_own_namespace(pid_t pid, const char *kind)
{
    SCOPED_MEMORY char *theirs = text_format("/proc/%d/ns/%s", pid, kind);
    SCOPED_MEMORY char *ours = text_format("/proc/self/ns/%s", kind);
    struct stat a, b;

    return !stat(theirs, &a) && !stat(ours, &b) && a.st_ino != b.st_ino;
}

static bool add_cgroup(name_list *names, pid_t pid)
{
    SCOPED_MEMORY char *table = process_read(pid, "cgroup", NULL);

    for (char *rest = table; rest;) {
        const char *path = text_after(strsep(&rest, "\n"), "0::");

        if (path) {
            names_add(names, SELECT_CGROUP, path);
            names_add_from_cgroup(names, path, has_own_namespace(pid, "pid"));
            return true;
        }
    }
    return false;
}

static struct labels *slot_of(struct facts *facts, const struct owner *owner, bool *is_theirs)
{
    struct labels *slot = &facts->labels[owner->pid % LABEL_SLOTS];

    *is_theirs = slot->service.name && slot->owner.pid == owner->pid &&
                 slot->owner.start_ns == owner->start_ns && !strcmp(slot->owner.exe, owner->exe);
    return slot;
}

static char *copy_name(const name_list *names, enum selector selector)
{
    const char *name = names_find(names, selector);

    return name ? must(strdup(name)) : NULL;
}

static void labels_free(struct labels *labels)
{
    free(labels->unit);
    free(labels->container);
    free(labels->calls_as);
    service_free(&labels->service);
}

static void keep_labels(struct labels *slot, const struct owner *owner, const name_list *names)
{
    size_t size = 0;
    const bool is_jvm = !strcmp(owner->exe, "java");
    SCOPED_MEMORY char *words = is_jvm ? stalls_read_cmdline(owner->pid, &size) : NULL;
    const bool is_same_process =
        slot->owner.pid == owner->pid && slot->owner.start_ns == owner->start_ns;

    /* A JVM keeps its name while it is stalled. */
    if (is_jvm && !words && is_same_process && !strcmp(slot->owner.exe, owner->exe))
        return;

    char *calls_as = is_same_process ? TAKE(slot->calls_as) : NULL;

    labels_free(slot);
    *slot =
        (struct labels){*owner, copy_name(names, SELECT_UNIT), copy_name(names, SELECT_CONTAINER),
                        service_of(names, owner->exe, words, size), calls_as};
}

static bool read_names(const struct policy *policy, const struct owner *owner,
                       const struct terms_key *key, name_list *names)
{
    unsigned wanted = policy->selectors;
    const pid_t pid = owner->pid;

    if (key) {
        names_add(names, SELECT_COMM, key->comm);
        add_number(names, SELECT_USER, key->uid);
        wanted &= ~(BIT(SELECT_COMM) | BIT(SELECT_USER));
    }
    /* A process that started later only reuses the number. */
    if (wanted & BIT(SELECT_PID) && owner->start_ns <= policy->loaded_ns)
        add_number(names, SELECT_PID, pid);
    return (!(wanted & BIT(SELECT_EXE)) || add_exe(names, pid)) &&
           (!(wanted & BIT(SELECT_COMM)) || add_comm(names, pid)) &&
           (!(wanted & BIT(SELECT_CMDLINE)) || add_cmdline(names, pid)) &&
           (!(wanted & BIT(SELECT_USER)) ||
            add_number(names, SELECT_USER, process_status_field(pid, "Uid", 1))) &&
           (add_cgroup(names, pid) || !(wanted & FROM_CGROUP));
}

const name_list *facts_names(struct facts *facts, const struct policy *policy,
                             const struct owner *owner, const struct terms_key *key,
                             uint64_t occasion)
{
    const uint64_t question[] = {owner->pid, owner->start_ns, policy->loaded_ns,
                                 key ? hash_bytes(0, key, offsetof(struct terms_key, dialled))
                                     : occasion};
    const uint64_t memo = hash_bytes(0, question, sizeof(question));
    bool is_theirs;

    if (memo != facts->memo || facts->hindrance) {
        names_free(&facts->names);
        facts->memo = memo;
        errno = 0;
        facts->is_readable = read_names(policy, owner, key, &facts->names);
        facts->hindrance = !facts->is_readable && is_held_up(-errno) ? -errno : 0;
        if (names_find(&facts->names, SELECT_CGROUP))
            keep_labels(slot_of(facts, owner, &is_theirs), owner, &facts->names);
    }
    return facts->is_readable ? &facts->names : NULL;
}

struct labels *facts_labels(struct facts *facts, const struct owner *owner)
{
    SCOPED(names_free) name_list names = {0};
    bool is_theirs;
    struct labels *slot = slot_of(facts, owner, &is_theirs);

    if (!is_theirs) {
        add_cgroup(&names, owner->pid);
        keep_labels(slot, owner, &names);
    }
    return slot;
}

void facts_free(struct facts *facts)
{
    names_free(&facts->names);
    for (size_t i = 0; i < LABEL_SLOTS; i++)
        labels_free(&facts->labels[i]);
}
