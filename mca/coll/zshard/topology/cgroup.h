/* topology/ describes this host. A control group may allow a job less memory than the host has. */
#ifndef ZS_TOPOLOGY_CGROUP_H
#define ZS_TOPOLOGY_CGROUP_H

#include <stddef.h>

typedef struct zs_cgroup zs_cgroup_t;

/*
 * This process's control group and its ancestors, in version 1 or 2. NULL is none. `root` goes
 * before every path that is read: "" for the real system.
 */
zs_cgroup_t *zs_cgroups_find(const char *root);
void zs_cgroups_destroy(zs_cgroup_t *groups);

/* The lowest of their memory limits, or SIZE_MAX. */
size_t zs_cgroups_limit(const zs_cgroup_t *groups);
/* The least that any has left now, up to `most`. Cached files count as free. */
size_t zs_cgroups_free_memory(const zs_cgroup_t *groups, size_t most);

/* zs_cgroups_limit(), for a caller that asks only once. */
size_t zs_cgroup_memory_limit(const char *root);

#endif
