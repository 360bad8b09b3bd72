#include "component/args/match_size.h"

#include <stdatomic.h>

#include "component/base/process.h"
#include "component/base/rebind.h"
#include "memory/quad.h"

static int (*original)(int class, int size, MPI_Datatype *type);

static int match_size(int class, int size, MPI_Datatype *type)
{
    int result = original(class, size, type);

    if (result == MPI_SUCCESS && *type == (MPI_Datatype)&ompi_mpi_real16) {
        *type = MPI_LONG_DOUBLE;
    } else if (result == MPI_SUCCESS && *type == (MPI_Datatype)&ompi_mpi_complex32) {
        *type = MPI_C_LONG_DOUBLE_COMPLEX;
    }
    return result;
}

static zs_binding_t binding = {
    .name = "PMPI_Type_match_size", .wrapper = match_size, .original = (void **)&original};

/* Few programs reduce quads, so the others need not hear of a failure. */
static zs_tl_error_t failure;
static atomic_bool has_untold_failure;

void zs_match_size_open(void)
{
    has_untold_failure = ZS_HAS_OWN_QUAD && !zs_rebind(&binding, 1, &failure);
}

void zs_match_size_close(void)
{
    zs_unbind(&binding, 1);
}

void zs_match_size_note_quads(void)
{
    if (has_untold_failure && atomic_exchange(&has_untold_failure, false)) {
        zs_print_message("zshard: rank %d reduces MPI_REAL16 and MPI_COMPLEX32 as IEEE quad, and "
                         "cannot keep them from callers in C (%s). For a long double, pass "
                         "MPI_LONG_DOUBLE.\n",
                         zs_world_rank(), failure.text);
    }
}
