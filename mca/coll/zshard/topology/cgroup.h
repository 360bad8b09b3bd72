/* topology/ describes this host. A control group may allow a job less memory than the host has. */
#ifndef ZS_TOPOLOGY_CGROUP_H
#define ZS_TOPOLOGY_CGROUP_H

#include <stddef.h>

/*
 * The lowest memory limit on this process's control group and its ancestors, in version 1 or 2, or
 * SIZE_MAX if none is found. `root` goes before every path that is read: "" for the real system.
 */
size_t zs_cgroup_memory_limit(const char *root);

#endif
