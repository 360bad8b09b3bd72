/* component/mpix/ is what libzshard calls. These are the collectives and holds of zshard.h. */
#ifndef ZS_COMPONENT_MPIX_EXTENSIONS_H
#define ZS_COMPONENT_MPIX_EXTENSIONS_H

#include "api/bridge.h"

int zs_coalesced_allgather(const zs_tensors_t *tensors, MPI_Comm comm, MPI_Request *request);
int zs_coalesced_reduce_scatter(const zs_tensors_t *tensors, MPI_Op op, MPI_Comm comm,
                                MPI_Request *request);
int zs_coalesced_bcast(const zs_tensors_t *tensors, int root, MPI_Comm comm, MPI_Request *request);
int zs_counted_bcast(void *buffer, MPI_Count count, MPI_Datatype type, int root,
                     MPI_Count *root_count, MPI_Comm comm, MPI_Request *request);

int zs_hold_ranges(int ranges, void *const *starts, const MPI_Count *bytes, MPIX_Zshard_hold *hold);
void zs_release_ranges(MPIX_Zshard_hold hold);

#endif
