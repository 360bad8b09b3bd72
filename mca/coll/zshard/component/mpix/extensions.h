/* component/mpix/ is what libzshard calls. These are the collectives and holds of zshard.h. */
#ifndef ZS_COMPONENT_MPIX_EXTENSIONS_H
#define ZS_COMPONENT_MPIX_EXTENSIONS_H

#include "api/bridge.h"

int zs_coalesce(zs_collective_t collective, const zs_tensors_t *tensors, MPI_Op op, int root,
                MPI_Comm comm, MPI_Request *handle);
int zs_counted_bcast(void *buffer, MPI_Count count, MPI_Datatype type, int root,
                     MPI_Count *root_count, MPI_Comm comm, MPI_Request *request);

int zs_hold_ranges(int ranges, void *const *starts, const MPI_Count *bytes, zs_hold_mode_t mode,
                   MPIX_Zshard_hold *hold);
void zs_release_ranges(MPIX_Zshard_hold hold);
int zs_find_conflicts(uintptr_t start, size_t bytes, bool is_write, void **names, int room);

#endif
