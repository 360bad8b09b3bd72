#include "topology/kernel_files.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

FILE *zs_open_in(const char *directory, const char *name)
{
    char path[PATH_MAX];
    int length = snprintf(path, sizeof(path), "%s/%s", directory, name);
    return length > 0 && length < PATH_MAX ? fopen(path, "re") : NULL;
}

size_t zs_read_number(const char *directory, const char *name, const char *key, size_t otherwise)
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
