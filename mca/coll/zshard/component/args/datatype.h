/* component/args/ reads MPI's arguments. This turns datatypes into buffers and element types. */
#ifndef ZS_COMPONENT_ARGS_DATATYPE_H
#define ZS_COMPONENT_ARGS_DATATYPE_H

#include "component/base/versions.h"

#include "ompi/datatype/ompi_datatype.h"

#include "memory/buffer.h"

static inline size_t zs_datatype_size(const ompi_datatype_t *type)
{
    return type->super.size;
}

static inline ptrdiff_t zs_datatype_extent(const ompi_datatype_t *type)
{
    return type->super.ub - type->super.lb;
}

/* Whether any count of it is one run of bytes. */
static inline bool zs_datatype_is_dense(const ompi_datatype_t *type)
{
    return type->super.flags & OPAL_DATATYPE_FLAG_CONTIGUOUS &&
           (ptrdiff_t)type->super.size == zs_datatype_extent(type);
}

/* A reference to the type's layout, which is worked out once. NULL without memory. */
zs_layout_t *zs_datatype_layout(ompi_datatype_t *type);
bool zs_datatype_scattered_buffer(ompi_datatype_t *type, size_t count, zs_buffer_t *buffer);

/* Describes `count` elements, with a reference to any layout. False without memory. */
static inline bool zs_datatype_buffer(ompi_datatype_t *type, const void *address, size_t count,
                                      zs_buffer_t *buffer)
{
    /* Member by member: a copy of the struct would wait for the stores that made it. */
    buffer->origin = (uintptr_t)address;
    buffer->layout = NULL;
    buffer->queue = NULL;
    if (zs_datatype_is_dense(type)) {
        buffer->origin += (uintptr_t)type->super.true_lb;
        return true;
    }
    return zs_datatype_scattered_buffer(type, count, buffer);
}

/* The one predefined type that `type` is made of, or NULL. */
static inline ompi_datatype_t *zs_datatype_basis(ompi_datatype_t *type)
{
    if (ompi_datatype_is_predefined(type)) {
        return type;
    }
    /* Types that Open MPI builds for itself have no record of their making. */
    return type->args ? ompi_datatype_get_single_predefined_type_from_args(type) : NULL;
}

/* For a predefined type. */
zs_type_t zs_datatype_element(const ompi_datatype_t *type);
bool zs_datatype_is_signed_integers(ompi_datatype_t *type);

void zs_datatypes_close(void);

#endif
