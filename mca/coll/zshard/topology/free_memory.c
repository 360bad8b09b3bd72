#include "topology/free_memory.h"

#include <stdint.h>
#include <sys/resource.h>

#include "topology/kernel_files.h"

static size_t read_kibibytes(const char *root, const char *name, const char *key)
{
    size_t kibibytes = zs_read_number(root, name, key, SIZE_MAX);

    return kibibytes > SIZE_MAX >> 10 ? SIZE_MAX : kibibytes << 10;
}

/* Batch systems may limit memory so. Every rank of a host maps every other's shared memory. */
static size_t free_address_space(const char *root)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) {
        return SIZE_MAX;
    }
    size_t used = read_kibibytes(root, "proc/self/status", "VmSize:");
    if (used == SIZE_MAX) {
        return limit.rlim_cur;
    }
    return limit.rlim_cur > used ? limit.rlim_cur - used : 0;
}

size_t zs_free_memory(const char *root, const zs_cgroup_t *groups)
{
    size_t available = read_kibibytes(root, "proc/meminfo", "MemAvailable:");
    size_t addresses = free_address_space(root);

    return zs_cgroups_free_memory(groups, addresses < available ? addresses : available);
}
