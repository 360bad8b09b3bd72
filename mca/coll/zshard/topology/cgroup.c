#include "topology/cgroup.h"

#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static const zs_cgroup_version_t version_1 = {
    .filesystem = "cgroup",
    .controller = "memory",
    .limit_file = "memory.limit_in_bytes",
    .usage_file = "memory.usage_in_bytes",
    .cache_keys = {"total_inactive_file ", "total_active_file "}};
static const zs_cgroup_version_t version_2 = {.filesystem = "cgroup2",
                                              .limit_file = "memory.max",
                                              .usage_file = "memory.current",
                                              .throttle_file = "memory.high",
                                              .cache_keys = {"inactive_file ", "active_file "}};

typedef struct {
    const char *group; /* the part of the hierarchy that is mounted */
    const char *point;
    const char *filesystem;
    const char *options;
} mount_t;

FILE *zs_open_in(const char *directory, const char *name)
{
    char path[PATH_MAX];
    int length = snprintf(path, sizeof(path), "%s/%s", directory, name);
    return length > 0 && length < PATH_MAX ? fopen(path, "re") : NULL;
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

static void add_group(zs_cgroup_t **groups, const char *directory,
                      const zs_cgroup_version_t *version)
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
                         const char *group, const zs_cgroup_version_t *version)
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
                          const zs_cgroup_version_t *version)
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
