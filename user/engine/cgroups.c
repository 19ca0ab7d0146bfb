#include "engine/cgroups.h"

#include "base/failure.h"
#include "base/process.h"
#include "base/text.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#define FILEID_KERNFS 0xfe
#define GETSOCKOPT_HOOK 3

static bool is_cgroup(int directory)
{
    struct statfs filesystem;

    return !fstatfs(directory, &filesystem) && filesystem.f_type == CGROUP2_SUPER_MAGIC;
}

static int hierarchy_seen_by(pid_t pid)
{
    SCOPED_MEMORY char *table_path = text_format("/proc/%d/mounts", pid);
    FILE *table = setmntent(table_path, "re");
    int found = -1;

    for (const struct mntent *mount; table && found < 0 && (mount = getmntent(table));) {
        if (strcmp(mount->mnt_type, "cgroup2") != 0)
            continue;

        SCOPED_MEMORY char *path = text_format("/proc/%d/root%s", pid, mount->mnt_dir);
        SCOPED_FD int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

        if (directory >= 0 && is_cgroup(directory))
            found = take_fd(&directory);
    }
    if (table)
        endmntent(table);
    return found;
}

/*
 * `ip netns exec` hides the mount, but curfew's parent still has it. A private mount would not
 * do: mounting cgroup2 resets the hierarchy's options for the whole host.
 */
static int find_hierarchy(void)
{
    for (pid_t pid = getpid(); pid > 0; pid = (pid_t)process_status_field(pid, "PPid", 0)) {
        const int hierarchy = hierarchy_seen_by(pid);

        if (hierarchy >= 0)
            return hierarchy;
    }
    return fail(-ENOENT, "cgroup v2 is not mounted; mount it with 'mount -t cgroup2 none DIR'");
}

int cgroups_init(struct cgroups *cgroups, const struct curfew_bpf *kernel)
{
    *cgroups = (struct cgroups){.kernel = kernel, .hierarchy = find_hierarchy()};
    return cgroups->hierarchy < 0 ? cgroups->hierarchy : 0;
}

static void uncover(struct covered_cgroup *cgroup)
{
    for (size_t i = CGROUP_HOOKS; i--;)
        release_fd(&cgroup->links[i]);
    close(cgroup->directory);
    free(cgroup->lineage.items);
}

void cgroups_free(struct cgroups *cgroups)
{
    list_each(cgroup, &cgroups->covered)
        uncover(cgroup);
    free(cgroups->covered.items);
    release_fd(&cgroups->hierarchy);
}

static int open_by_id(int hierarchy, __u64 id)
{
    _Alignas(struct file_handle) char storage[sizeof(struct file_handle) + sizeof(id)];
    struct file_handle *handle = (struct file_handle *)storage;

    *handle = (struct file_handle){.handle_bytes = sizeof(id), .handle_type = FILEID_KERNFS};
    memcpy(handle->f_handle, &id, sizeof(id));

    const int directory = open_by_handle_at(hierarchy, handle, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (directory < 0 && errno == EPERM)
        return fail(-EPERM,
                    "finding a process's cgroup needs CAP_DAC_READ_SEARCH; run curfew with sudo");
    return directory < 0 ? fail_errno("cannot open cgroup %llu", id) : directory;
}

int cgroups_probe(void)
{
    SCOPED_FD const int hierarchy = find_hierarchy();
    struct stat root;

    if (hierarchy < 0 || fstat(hierarchy, &root))
        return hierarchy;

    SCOPED_FD const int directory = open_by_id(hierarchy, root.st_ino);

    return directory < 0 ? directory : 0;
}

/* A cgroup's id is its directory's inode number. */
static int trace_lineage(struct covered_cgroup *cgroup)
{
    SCOPED_FD int current = dup(cgroup->directory);
    struct stat status;

    if (current < 0)
        return -errno;
    for (ino_t below = 0; is_cgroup(current) && !fstat(current, &status) && status.st_ino != below;
         below = status.st_ino) {
        SCOPED_FD const int child = current;

        list_append(&cgroup->lineage, status.st_ino);
        current = openat(child, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (current < 0)
            return is_shortage(-errno) ? -errno : 0;
    }
    return 0;
}

static bool lies_within(const struct covered_cgroup *cgroup, __u64 ancestor_id)
{
    for (size_t i = 0; i < cgroup->lineage.count; i++) {
        if (cgroup->lineage.items[i] == ancestor_id)
            return true;
    }
    return false;
}

/* Brings one cgroup's links into line with what is wanted. */
static int attach_hooks(const struct cgroups *cgroups, struct covered_cgroup *cgroup)
{
    const struct curfew_bpf *kernel = cgroups->kernel;
    /* What stops clocks goes on before what starts them, and comes off after. */
    const struct bpf_program *const hooks[CGROUP_HOOKS] = {
        kernel->progs.on_release,  kernel->progs.on_ingress,
        kernel->progs.on_egress,   [GETSOCKOPT_HOOK] = kernel->progs.on_getsockopt,
        kernel->progs.on_connect4, kernel->progs.on_connect6,
    };

    for (size_t i = 0; i < CGROUP_HOOKS; i++) {
        int *link = &cgroup->links[i];

        if (i == GETSOCKOPT_HOOK && !cgroups->hooks_getsockopt) {
            release_fd(link);
            *link = -1;
            continue;
        }
        if (*link < 0)
            *link = bpf_link_create(bpf_program__fd(hooks[i]), cgroup->directory,
                                    bpf_program__expected_attach_type(hooks[i]), NULL);
        if (*link < 0)
            return *link;
    }
    return 0;
}

static int explain(int error, __u64 id)
{
    if (error == -ENOENT || error == -ENODEV)
        return fail(-ESTALE, "cgroup %llu has been removed", id);
    if (error == -EPERM)
        return fail(error,
                    "cannot attach to cgroup %llu: curfew lacks a capability, or another program "
                    "holds the cgroup exclusively; see 'bpftool cgroup tree'",
                    id);
    if (error == -E2BIG)
        return fail(error, "cgroup %llu has all the BPF programs that it can take; stop some", id);
    return fail(error, "cannot attach to cgroup %llu: %s", id, strerror(-error));
}

/* Takes over the descriptor. */
static int cover(struct cgroups *cgroups, __u64 id, int directory)
{
    struct covered_cgroup cgroup = {.id = id, .directory = directory};

    memset(cgroup.links, -1, sizeof(cgroup.links));

    int error = trace_lineage(&cgroup);

    list_each(covered, &cgroups->covered) {
        if (lies_within(&cgroup, covered->id)) {
            uncover(&cgroup);
            return 0;
        }
    }
    error = error ?: attach_hooks(cgroups, &cgroup);
    if (error) {
        uncover(&cgroup);
        return explain(error, id);
    }
    /* Until these go, their packets meet the hooks twice, which changes no clock. */
    for (size_t i = cgroups->covered.count; i--;) {
        if (lies_within(&cgroups->covered.items[i], id)) {
            uncover(&cgroups->covered.items[i]);
            list_remove(&cgroups->covered, i);
        }
    }
    list_append(&cgroups->covered, cgroup);
    return 0;
}

static const struct covered_cgroup *find_covered(const struct cgroups *cgroups, __u64 id)
{
    list_each(covered, &cgroups->covered) {
        if (covered->id == id)
            return covered;
    }
    return NULL;
}

int cgroups_cover(struct cgroups *cgroups, __u64 id)
{
    if ((id && id == cgroups->latest) || find_covered(cgroups, id))
        return 0;

    const int directory = open_by_id(cgroups->hierarchy, id);
    const int error = directory < 0 ? directory : cover(cgroups, id, directory);

    cgroups->latest = error ? cgroups->latest : id;
    return error;
}

int cgroups_cover_path(struct cgroups *cgroups, const char *path, __u64 *id)
{
    SCOPED_FD int directory = openat(path ? AT_FDCWD : cgroups->hierarchy, path ?: ".",
                                     O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;

    if (directory < 0 || fstat(directory, &status))
        return fail_errno("cannot open the cgroup %s", path ?: "root");
    if (!is_cgroup(directory))
        return fail(-ENOTDIR,
                    "%s is not a cgroup v2 directory; 'findmnt -t cgroup2' shows where those are",
                    path);

    const int error = cover(cgroups, status.st_ino, take_fd(&directory));

    if (!error)
        *id = status.st_ino;
    return error;
}

bool cgroups_still_cover(const struct cgroups *cgroups, __u64 id)
{
    const struct covered_cgroup *covered = find_covered(cgroups, id);

    return covered && (!faccessat(covered->directory, "cgroup.procs", F_OK, 0) || errno != ENOENT);
}

int cgroups_hook_getsockopt(struct cgroups *cgroups, bool is_wanted)
{
    cgroups->hooks_getsockopt = is_wanted;
    list_each(cgroup, &cgroups->covered) {
        const int error = attach_hooks(cgroups, cgroup);

        if (error)
            return explain(error, cgroup->id);
    }
    return 0;
}

void cgroups_sweep(struct cgroups *cgroups)
{
    for (size_t i = cgroups->covered.count; i--;) {
        struct bpf_link_info link = {0};
        __u32 size = sizeof(link);

        if (!bpf_obj_get_info_by_fd(cgroups->covered.items[i].links[0], &link, &size) &&
            !link.cgroup.cgroup_id) {
            uncover(&cgroups->covered.items[i]);
            list_remove(&cgroups->covered, i);
        }
    }
}
