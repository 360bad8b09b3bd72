#include "topology/cgroup.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "topology/kernel_files.h"

typedef struct {
    const char *filesystem;
    const char *controller; /* version 2 has a single hierarchy, which lists none */
    const char *limit_file, *usage_file;
    const char *throttle_file; /* past this limit a job all but stops, though it is not killed */
    const char *cache_keys[2]; /* in memory.stat. Neither counts shared memory. */
} version_t;

static const version_t version_1 = {.filesystem = "cgroup",
                                    .controller = "memory",
                                    .limit_file = "memory.limit_in_bytes",
                                    .usage_file = "memory.usage_in_bytes",
                                    .cache_keys = {"total_inactive_file ", "total_active_file "}};
static const version_t version_2 = {.filesystem = "cgroup2",
                                    .limit_file = "memory.max",
                                    .usage_file = "memory.current",
                                    .throttle_file = "memory.high",
                                    .cache_keys = {"inactive_file ", "active_file "}};

struct zs_cgroup {
    zs_cgroup_t *next;
    const version_t *version;
    char directory[];
};

typedef struct {
    const char *group; /* the part of the hierarchy that is mounted */
    const char *point;
    const char *filesystem;
    const char *options;
} mount_t;

static size_t lower(size_t a, size_t b)
{
    return a < b ? a : b;
}

static bool list_has(const char *list, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = strstr(list, word); at; at = strstr(at + 1, word)) {
        if ((at == list || at[-1] == ',') && (at[length] == ',' || at[length] == '\0')) {
            return true;
        }
    }
    return false;
}

/* In mountinfo, a path's spaces and backslashes are a backslash and three octal digits. */
static const char *unescape(char *path)
{
    char *to = path;
    for (const char *from = path; from && *from; from++) {
        if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to++ = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
            from += 3;
        } else {
            *to++ = *from;
        }
    }
    if (to) {
        *to = '\0';
    }
    return path;
}

/* A line of mountinfo: "id parent device group point flags [tags] - filesystem source options". */
static bool parse_mount(char *line, mount_t *mount)
{
    char *rest = strstr(line, " - ");
    if (!rest) {
        return false;
    }
    *rest = '\0';
    rest += strlen(" - ");
    for (int field = 0; field < 3; field++) {
        strsep(&line, " ");
    }
    mount->group = unescape(strsep(&line, " "));
    mount->point = unescape(strsep(&line, " "));
    mount->filesystem = strsep(&rest, " ");
    strsep(&rest, " ");
    mount->options = strsep(&rest, " \n");
    return mount->point && mount->options;
}

/* A container often mounts only its own group. NULL if `group` is not under the mounted one. */
static const char *path_below(const char *mounted, const char *group)
{
    size_t length = strcmp(mounted, "/") == 0 ? 0 : strlen(mounted);
    if (strncmp(group, mounted, length) != 0 || (group[length] != '/' && group[length] != '\0')) {
        return NULL;
    }
    /* This is how the kernel shows a group outside the process's cgroup namespace. */
    const char *below = group + length;
    return strcmp(below, "/..") == 0 || strncmp(below, "/../", strlen("/../")) == 0 ? NULL : below;
}

static void add_group(zs_cgroup_t **groups, const char *directory, const version_t *version)
{
    size_t bytes = strlen(directory) + 1;
    zs_cgroup_t *group = malloc(sizeof(*group) + bytes);
    if (group) {
        group->next = *groups;
        group->version = version;
        memcpy(group->directory, directory, bytes);
        *groups = group;
    }
}

/* Batch systems limit the job, and run its tasks in groups further down. */
static void add_ancestry(zs_cgroup_t **groups, const char *root, const mount_t *mount,
                         const char *group, const version_t *version)
{
    const char *below = path_below(mount->group, group);
    if (!below) {
        return;
    }
    below += strcmp(below, "/") == 0;
    char directory[PATH_MAX];
    int length = snprintf(directory, sizeof(directory), "%s%s%s", root, mount->point, below);
    if (length < 0 || length >= PATH_MAX) {
        return;
    }
    char *top = directory + length - strlen(below);
    add_group(groups, directory, version);
    for (char *slash = strrchr(top, '/'); slash; slash = strrchr(top, '/')) {
        *slash = '\0';
        add_group(groups, directory, version);
    }
}

static void search_mounts(zs_cgroup_t **groups, const char *root, const char *group,
                          const version_t *version)
{
    FILE *file = zs_open_in(root, "proc/self/mountinfo");
    if (!file) {
        return;
    }
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, file) > 0) {
        mount_t mount;
        if (parse_mount(line, &mount) && strcmp(mount.filesystem, version->filesystem) == 0 &&
            (!version->controller || list_has(mount.options, version->controller))) {
            add_ancestry(groups, root, &mount, group, version);
        }
    }
    free(line);
    (void)fclose(file);
}

zs_cgroup_t *zs_cgroups_find(const char *root)
{
    FILE *file = zs_open_in(root, "proc/self/cgroup");
    if (!file) {
        return NULL;
    }
    zs_cgroup_t *groups = NULL;
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, file) > 0) {
        /* "id:controllers:group" */
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        const char *group = strsep(&rest, "\n");
        if (group && controllers[0] == '\0') {
            search_mounts(&groups, root, group, &version_2);
        } else if (group && list_has(controllers, version_1.controller)) {
            search_mounts(&groups, root, group, &version_1);
        }
    }
    free(line);
    (void)fclose(file);
    return groups;
}

void zs_cgroups_destroy(zs_cgroup_t *groups)
{
    for (zs_cgroup_t *next; groups; groups = next) {
        next = groups->next;
        free(groups);
    }
}

/* Anything but a positive number, such as "max", is no limit. */
static size_t read_limit(const zs_cgroup_t *group, const char *name)
{
    size_t limit = name ? zs_read_number(group->directory, name, "", 0) : 0;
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

static size_t free_in_group(const zs_cgroup_t *group, size_t most)
{
    const version_t *version = group->version;
    size_t limit =
        lower(read_limit(group, version->limit_file), read_limit(group, version->throttle_file));
    /* Version 1 writes no limit as almost 2^63. */
    if (limit > SIZE_MAX / 4) {
        return most;
    }
    size_t used = zs_read_number(group->directory, version->usage_file, "", 0);
    /* The kernel is slow to make memory.stat, so it is read only where it matters. */
    for (int i = 0; i < 2 && limit - lower(limit, used) < most; i++) {
        used -=
            lower(used, zs_read_number(group->directory, "memory.stat", version->cache_keys[i], 0));
    }
    return lower(most, limit - lower(limit, used));
}

size_t zs_cgroups_free_memory(const zs_cgroup_t *groups, size_t most)
{
    for (const zs_cgroup_t *group = groups; group; group = group->next) {
        most = free_in_group(group, most);
    }
    return most;
}

size_t zs_cgroup_memory_limit(const char *root)
{
    zs_cgroup_t *groups = zs_cgroups_find(root);
    size_t limit = zs_cgroups_limit(groups);
    zs_cgroups_destroy(groups);
    return limit;
}
