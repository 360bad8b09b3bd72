/*
 * component/base/ serves all its rooms. A patch overwrites a function's first instructions with a
 * jump to a wrapper, as Open MPI and UCX do to munmap. It reaches every caller, where rebinding
 * relocations would miss a pointer that the program already holds.
 */
#ifndef ZS_COMPONENT_BASE_PATCH_H
#define ZS_COMPONENT_BASE_PATCH_H

#include <stddef.h>

enum { ZS_PATCH_MOST_BYTES = 16 };

typedef struct {
    void *original; /* call this for the function as it was */
    unsigned char *at;
    unsigned char saved[ZS_PATCH_MOST_BYTES];
} zs_patch_t;

/* No thread may be in the function. NULL, or why nothing was changed. */
const char *zs_patch_apply(zs_patch_t *patch, void *function, void *wrapper);
void zs_patch_remove(zs_patch_t *patch);

#endif
