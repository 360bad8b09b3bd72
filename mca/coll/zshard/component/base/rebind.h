/*
 * component/base/ serves all its rooms. This puts a wrapper inside one of libmpi's functions, for
 * what its bindings never pass to a component. Every language's callers and PMPI tools reach it.
 */
#ifndef ZS_COMPONENT_BASE_REBIND_H
#define ZS_COMPONENT_BASE_REBIND_H

#include <stddef.h>

#include "component/base/patch.h"
#include "ucx_tl/ucx_tl.h"

typedef struct {
    const char *name; /* in the profiling interface, as in PMPI_Bcast */
    void *wrapper;
    void **original; /* is set to what the wrapper calls for the function as it was */
    /* The second is for an Open MPI in which MPI_Bcast is not the same function. */
    zs_patch_t patches[2];
    int patch_count;
} zs_binding_t;

/* All or none. Only while the component opens, when no thread is in MPI. */
bool zs_rebind(zs_binding_t *bindings, size_t count, zs_tl_error_t *error);
/* Before the component is unloaded. Harmless for bindings that are not in place. */
void zs_unbind(zs_binding_t *bindings, size_t count);

#endif
