/*
 * component/ is Open MPI's side. Its bindings return early from most calls of zero elements, before
 * any component sees them. The preload library libzshard_empty passes those on through this hook.
 */
#ifndef ZS_COMPONENT_EMPTY_CALLS_H
#define ZS_COMPONENT_EMPTY_CALLS_H

#include <mpi.h>

/* The library exports a variable of this name, and the component sets it while it is open. */
#define ZS_EMPTY_CALL_HOOK zshard_empty_call_hook_v1

/* Separately built programs see these numbers, so they never change. */
enum { ZS_EMPTY_ALLGATHER, ZS_EMPTY_REDUCE_SCATTER, ZS_EMPTY_ALLREDUCE, ZS_EMPTY_BCAST };
enum { ZS_EMPTY_BLOCKING, ZS_EMPTY_NONBLOCKING, ZS_EMPTY_PERSISTENT };

/*
 * Makes the call if zshard serves `comm`, and then replaces `*request`, which Open MPI has made for
 * the dropped one. Returns an MPI error code, without calling the handler.
 */
typedef int zs_empty_call_fn(int collective, int form, int root, MPI_Comm comm,
                             MPI_Request *request);

#endif
