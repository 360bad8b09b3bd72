#include "topology/cgroup.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *filesystem;
    const char *controller; /* version 2 has a single hierarchy, which lists none */
    const char *limit_file;
} version_t;

static const version_t version_1 = {"cgroup", "memory", "memory.limit_in_bytes"};
static const version_t version_2 = {"cgroup2", NULL, "memory.max"};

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

static FILE *open_in(const char *directory, const char *name)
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

/* Anything but a positive number, such as "max", is no limit. */
static size_t read_limit(const char *directory, const char *name)
{
    FILE *file = open_in(directory, name);
    if (!file) {
        return SIZE_MAX;
    }
    char text[32];
    bool is_number =
        fgets(text, sizeof(text), file) && strspn(text, "0123456789") == strcspn(text, "\n");
    unsigned long long limit = is_number ? strtoull(text, NULL, 10) : 0;
    (void)fclose(file);
    return limit > 0 && limit < SIZE_MAX ? (size_t)limit : SIZE_MAX;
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

/* Batch systems limit the job, and run its tasks in groups further down. */
static size_t limit_in_mount(const char *root, const mount_t *mount, const char *group,
                             const version_t *version)
{
    const char *below = path_below(mount->group, group);
    if (!below) {
        return SIZE_MAX;
    }
    char directory[PATH_MAX];
    int length = snprintf(directory, sizeof(directory), "%s%s%s", root, mount->point, below);
    if (length < 0 || length >= PATH_MAX) {
        return SIZE_MAX;
    }
    char *top = directory + length - strlen(below);
    size_t limit = read_limit(directory, version->limit_file);
    for (char *slash = strrchr(top, '/'); slash; slash = strrchr(top, '/')) {
        *slash = '\0';
        limit = lower(limit, read_limit(directory, version->limit_file));
    }
    return limit;
}

static size_t limit_of_group(const char *root, const char *group, const version_t *version)
{
    FILE *file = open_in(root, "proc/self/mountinfo");
    if (!file) {
        return SIZE_MAX;
    }
    size_t limit = SIZE_MAX;
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, file) > 0) {
        mount_t mount;
        if (parse_mount(line, &mount) && strcmp(mount.filesystem, version->filesystem) == 0 &&
            (!version->controller || list_has(mount.options, version->controller))) {
            limit = lower(limit, limit_in_mount(root, &mount, group, version));
        }
    }
    free(line);
    (void)fclose(file);
    return limit;
}

size_t zs_cgroup_memory_limit(const char *root)
{
    FILE *file = open_in(root, "proc/self/cgroup");
    if (!file) {
        return SIZE_MAX;
    }
    size_t limit = SIZE_MAX;
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, file) > 0) {
        /* "id:controllers:group" */
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        const char *group = strsep(&rest, "\n");
        if (group && controllers[0] == '\0') {
            limit = lower(limit, limit_of_group(root, group, &version_2));
        } else if (group && list_has(controllers, version_1.controller)) {
            limit = lower(limit, limit_of_group(root, group, &version_1));
        }
    }
    free(line);
    (void)fclose(file);
    return limit;
}
