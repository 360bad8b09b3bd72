#include "memory/element.h"

#include "memory/quad.h"

#define ROW(type, bytes, name) [type] = {bytes, name},
static const struct {
    size_t size;
    const char *name;
} types[] = {ZS_EACH_TYPE(ROW)};

static const char *const op_names[ZS_OP_COUNT] = {
    [ZS_OP_MAX] = "MPI_MAX",         [ZS_OP_MIN] = "MPI_MIN",
    [ZS_OP_SUM] = "MPI_SUM",         [ZS_OP_PROD] = "MPI_PROD",
    [ZS_OP_LAND] = "MPI_LAND",       [ZS_OP_LOR] = "MPI_LOR",
    [ZS_OP_LXOR] = "MPI_LXOR",       [ZS_OP_BAND] = "MPI_BAND",
    [ZS_OP_BOR] = "MPI_BOR",         [ZS_OP_BXOR] = "MPI_BXOR",
    [ZS_OP_MAXLOC] = "MPI_MAXLOC",   [ZS_OP_MINLOC] = "MPI_MINLOC",
    [ZS_OP_AVG] = "MPIX_ZSHARD_AVG", [ZS_OP_USER] = "a user operation",
};

size_t zs_type_size(zs_type_t type)
{
    return types[type].size;
}

const char *zs_type_name(zs_type_t type)
{
    return types[type].name;
}

const char *zs_op_name(zs_op_t op)
{
    return op_names[op];
}
