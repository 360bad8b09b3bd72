#include "component/handles.h"

#include "ompi/op/op.h"

MPI_Datatype zs_handle_datatype(int number)
{
    zs_print_message("zshard: this build lacks datatype %d.\n", number);
    return MPI_DATATYPE_NULL;
}

MPI_Op zs_handle_op(int number)
{
    zs_print_message("zshard: this build lacks operation %d.\n", number);
    return MPI_OP_NULL;
}

bool zs_can_reduce(MPI_Datatype type, MPI_Op op)
{
    char *reason = NULL;
    bool can = op != MPI_REPLACE && op != MPI_NO_OP && ompi_op_is_valid(op, type, &reason, "");

    free(reason);
    return can;
}
