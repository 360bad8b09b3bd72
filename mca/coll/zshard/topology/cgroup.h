/* topology/ describes this host. A control group may allow a job less memory than the host has. */
#ifndef ZS_TOPOLOGY_CGROUP_H
#define ZS_TOPOLOGY_CGROUP_H

#include <stdio.h>

typedef struct {
    const char *filesystem;
    const char *controller; /* version 2 has a single hierarchy, which lists none */
    const char *limit_file, *usage_file;
    const char *throttle_file; /* past this limit a job all but stops, though it is not killed */
    const char *cache_keys[2]; /* in memory.stat. Neither counts shared memory. */
} zs_cgroup_version_t;

typedef struct zs_cgroup {
    struct zs_cgroup *next;
    const zs_cgroup_version_t *version;
    char directory[];
} zs_cgroup_t;

/*
 * This process's control group and its ancestors, in version 1 or 2. NULL is none. `root` goes
 * before every path that is read: "" for the real system.
 */
zs_cgroup_t *zs_cgroups_find(const char *root);
void zs_cgroups_destroy(zs_cgroup_t *groups);

/* For reading. NULL on failure. */
FILE *zs_open_in(const char *directory, const char *name);

#endif
