/* Attaching the socket hooks to just those cgroups that hold selected processes or sockets. */
#pragma once

#include "base/list.h"
#include "engine/kernel.h"

#define CGROUP_HOOKS 6

typedef LIST(__u64) cgroup_ids;

struct covered_cgroup {
    __u64 id;
    cgroup_ids lineage; /* its own id, then those of its ancestors */
    int directory;
    int links[CGROUP_HOOKS];
};

struct cgroups {
    const struct curfew_bpf *kernel;
    int hierarchy;
    bool hooks_getsockopt;
    __u64 latest; /* that cgroups_cover() has covered; sockets come in runs from one cgroup */
    LIST(struct covered_cgroup) covered; /* none lies below another */
};

/* Whether cgroups can be opened by id, as `attach` and `run` do. */
int cgroups_probe(void);

int cgroups_init(struct cgroups *cgroups, const struct curfew_bpf *kernel);
void cgroups_free(struct cgroups *cgroups);

/* Returns -ESTALE for a cgroup that is gone. */
int cgroups_cover(struct cgroups *cgroups, __u64 id);

/* For a cgroup's directory, or the root for NULL. Gives the cgroup's id. */
int cgroups_cover_path(struct cgroups *cgroups, const char *path, __u64 *id);

/* False once a cgroup that was covered has been removed. */
bool cgroups_still_cover(const struct cgroups *cgroups, __u64 id);

/* Attaches or detaches the hook that the connect deadline uses. */
int cgroups_hook_getsockopt(struct cgroups *cgroups, bool is_wanted);

/* Lets go of cgroups that were removed and have no sockets left. */
void cgroups_sweep(struct cgroups *cgroups);
