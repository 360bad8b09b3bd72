/*
 * component/mpix/ is what libzshard calls. This is the gradient reducer of zshard.h. A bucket is
 * one allreduce of a list, which its first tensor's request carries. The others complete with it.
 */
#ifndef ZS_COMPONENT_MPIX_REDUCER_H
#define ZS_COMPONENT_MPIX_REDUCER_H

#include "api/bridge.h"

/* See bridge.h. */
int zs_reducer_create(size_t bucket_bytes, MPI_Datatype type, MPI_Op op, MPI_Comm comm,
                      MPIX_Zshard_reducer *created);
MPI_Comm zs_reducer_comm(MPIX_Zshard_reducer reducer);
MPI_Datatype zs_reducer_type(MPIX_Zshard_reducer reducer);
int zs_reducer_add(MPIX_Zshard_reducer reducer, void *tensor, MPI_Count count, MPI_Request *handle);
void zs_reducer_flush(MPIX_Zshard_reducer reducer);
void zs_reducer_free(MPIX_Zshard_reducer reducer);

/* Forgets the reducers that the program never freed. */
void zs_reducers_close(void);

#endif
