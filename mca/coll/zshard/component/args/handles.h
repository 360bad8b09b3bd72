/* component/args/ reads MPI's arguments. These are zshard.h's datatypes and operations. */
#ifndef ZS_COMPONENT_ARGS_HANDLES_H
#define ZS_COMPONENT_ARGS_HANDLES_H

#include "api/bridge.h"
#include "component/base/process.h"
#include "memory/element.h"

/* By the numbers in bridge.h. The null handle on failure, after a message. */
MPI_Datatype zs_handle_datatype(int number);
MPI_Op zs_handle_op(int number);
/* Whether plain MPI calls would take this pair. Neither is null. */
bool zs_can_reduce(MPI_Datatype type, MPI_Op op);

/* ZS_OP_USER for any operation that is not zshard's. */
zs_op_t zs_handle_meaning(MPI_Op op);

/* The numbers that a datatype is made of. */
typedef struct {
    MPI_Datatype basis; /* a predefined type or a half type; NULL if there is no single one */
    zs_type_t element;
} zs_numbers_t;

zs_numbers_t zs_numbers_of(MPI_Datatype type);
/* For the meaning of one of zshard's operations. */
bool zs_numbers_take(zs_numbers_t numbers, zs_op_t op);

/* A later session gets new handles. */
void zs_handles_close(void);

#endif
