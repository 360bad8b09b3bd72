/* topology/ describes this host. This is the memory that its processes could still take. */
#ifndef ZS_TOPOLOGY_FREE_MEMORY_H
#define ZS_TOPOLOGY_FREE_MEMORY_H

#include "topology/cgroup.h"

/*
 * The least of what the host, the control groups and this process's address space have left, or
 * SIZE_MAX if none says. `root` is as in cgroup.h. It takes some tens of microseconds.
 */
size_t zs_free_memory(const char *root, const zs_cgroup_t *groups);

/* The lowest of their memory limits, or SIZE_MAX. */
size_t zs_cgroups_limit(const zs_cgroup_t *groups);
/* The same, for a caller that asks only once. */
size_t zs_cgroup_memory_limit(const char *root);

#endif
