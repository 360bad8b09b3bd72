/*
 * ucx_tl/ is UCX's side. UCX opens its System V segments to the whole group (mode 0660), and has no
 * setting for that, so we close them afterwards. Its files in /dev/shm are the user's alone.
 */
#ifndef ZS_UCX_TL_ACCESS_H
#define ZS_UCX_TL_ACCESS_H

#include "ucx_tl/ucx_tl.h"

/* The open segments that this process had already, which are not ours to change. */
typedef struct {
    int *ids; /* by the kernel's index */
    int count;
} zs_access_t;

/* Before UCX makes segments. If it succeeds, zs_access_close must follow. */
bool zs_access_begin(zs_access_t *access, zs_tl_error_t *error);
/* Returns how many segments were new, or -1 if another process may have one of them attached. */
int zs_access_close(zs_access_t *access, zs_tl_error_t *error);

#endif
