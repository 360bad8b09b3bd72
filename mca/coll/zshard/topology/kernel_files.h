/* topology/ describes this host. These read the kernel's small text files. */
#ifndef ZS_TOPOLOGY_KERNEL_FILES_H
#define ZS_TOPOLOGY_KERNEL_FILES_H

#include <stddef.h>
#include <stdio.h>

/* NULL on failure. */
FILE *zs_open_in(const char *directory, const char *name);
/*
 * The number that follows `key` at the start of a line, up to a blank or the line's end. With "" it
 * is the first line's. `otherwise` if there is none, as in "max".
 */
size_t zs_read_number(const char *directory, const char *name, const char *key, size_t otherwise);

#endif
