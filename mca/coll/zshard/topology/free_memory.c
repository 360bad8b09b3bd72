#include "topology/free_memory.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

static size_t lower(size_t a, size_t b)
{
    return a < b ? a : b;
}

/*
 * The number that follows `key` at the start of a line, up to a blank or the line's end. With "" it
 * is the first line's. `otherwise` if there is none, as in "max".
 */
static size_t read_number(const char *directory, const char *name, const char *key,
                          size_t otherwise)
{
    FILE *file = zs_open_in(directory, name);
    if (!file) {
        return otherwise;
    }
    char line[128];
    bool is_found = false;
    while (!is_found && fgets(line, sizeof(line), file)) {
        is_found = strncmp(line, key, strlen(key)) == 0;
    }
    (void)fclose(file);
    if (!is_found) {
        return otherwise;
    }
    const char *text = line + strlen(key);
    text += *key ? strspn(text, " \t") : 0;
    size_t digits = strspn(text, "0123456789");
    if (digits == 0 || digits != strcspn(text, *key ? " \n" : "\n")) {
        return otherwise;
    }
    unsigned long long number = strtoull(text, NULL, 10);
    return number < SIZE_MAX ? (size_t)number : SIZE_MAX;
}

/* Anything but a positive number, such as "max", is no limit. */
static size_t read_limit(const zs_cgroup_t *group, const char *name)
{
    size_t limit = name ? read_number(group->directory, name, "", 0) : 0;
    return limit > 0 ? limit : SIZE_MAX;
}

size_t zs_cgroups_limit(const zs_cgroup_t *groups)
{
    size_t limit = SIZE_MAX;
    for (const zs_cgroup_t *group = groups; group; group = group->next) {
        limit = lower(limit, read_limit(group, group->version->limit_file));
    }
    return limit;
}

/* Up to `most`. Cached files count as free. */
static size_t free_in_group(const zs_cgroup_t *group, size_t most)
{
    const zs_cgroup_version_t *version = group->version;
    size_t limit =
        lower(read_limit(group, version->limit_file), read_limit(group, version->throttle_file));
    /* Version 1 writes no limit as almost 2^63. */
    if (limit > SIZE_MAX / 4) {
        return most;
    }
    size_t used = read_number(group->directory, version->usage_file, "", 0);
    /* The kernel is slow to make memory.stat, so it is read only where it matters. */
    for (int i = 0; i < 2 && limit - lower(limit, used) < most; i++) {
        used -=
            lower(used, read_number(group->directory, "memory.stat", version->cache_keys[i], 0));
    }
    return lower(most, limit - lower(limit, used));
}

size_t zs_cgroup_memory_limit(const char *root)
{
    zs_cgroup_t *groups = zs_cgroups_find(root);
    size_t limit = zs_cgroups_limit(groups);
    zs_cgroups_destroy(groups);
    return limit;
}

static size_t read_kibibytes(const char *root, const char *name, const char *key)
{
    size_t kibibytes = read_number(root, name, key, SIZE_MAX);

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
    size_t most =
        lower(read_kibibytes(root, "proc/meminfo", "MemAvailable:"), free_address_space(root));

    for (const zs_cgroup_t *group = groups; group; group = group->next) {
        most = free_in_group(group, most);
    }
    return most;
}
