#include "component/args/datatype.h"

#include <pthread.h>
#include <string.h>

#include "ompi/datatype/ompi_datatype_internal.h"
#include "ompi/op/op.h"
#include "opal/datatype/opal_convertor.h"
#include "opal/datatype/opal_datatype_internal.h"

#include "component/args/match_size.h"
#include "memory/quad.h"

enum { PIECES_AT_ONCE = 128, MANY_RUNS = 1024 };

/*
 * A large array of structs, passed as one element, has runs for each struct, which can outweigh its
 * data. Its period is the layout of one struct. Any other type's period is its element.
 */
typedef enum { OF_ELEMENT, OF_PERIOD, LAYOUT_KINDS } layout_kind_t;

typedef struct {
    size_t size;
    ptrdiff_t extent;
} part_t;

/* Derived types keep their layouts in attributes. Predefined ones outlive attributes. */
static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static int layout_keys[LAYOUT_KINDS] = {MPI_KEYVAL_INVALID, MPI_KEYVAL_INVALID};
static zs_layout_t *predefined_layouts[OMPI_DATATYPE_MAX_PREDEFINED];

static bool append_pieces(zs_layout_t *layout, opal_convertor_t *convertor, size_t size,
                          size_t most_runs)
{
    for (int done = 0; !done && layout->size < size && layout->run_count <= most_runs;) {
        struct iovec pieces[PIECES_AT_ONCE];
        uint32_t count = PIECES_AT_ONCE;
        size_t bytes = 0;
        done = opal_convertor_raw(convertor, pieces, &count, &bytes);
        for (uint32_t i = 0; i < count; i++) {
            size_t left = size - layout->size;
            if (!zs_layout_append(layout, (ptrdiff_t)pieces[i].iov_base,
                                  pieces[i].iov_len < left ? pieces[i].iov_len : left)) {
                return false;
            }
        }
    }
    return true;
}

/* Asks where the first part of an element at address zero lies. Stops short past so many runs. */
static zs_layout_t *flatten_part(ompi_datatype_t *type, part_t part, size_t most_runs)
{
    zs_layout_t *layout = zs_layout_create(part.extent);
    opal_convertor_t convertor;

    if (!layout || part.size == 0) {
        return layout;
    }
    OBJ_CONSTRUCT(&convertor, opal_convertor_t);
    opal_convertor_copy_and_prepare_for_send(ompi_mpi_local_convertor, &type->super, 1, NULL,
                                             ZS_CONVERTOR_ON_HOST, &convertor);
    bool has_memory = append_pieces(layout, &convertor, part.size, most_runs);
    OBJ_DESTRUCT(&convertor);
    if (!has_memory) {
        zs_layout_release(layout);
        return NULL;
    }
    return layout;
}

/* The body of the loops that span the type's whole description, while they keep one stride. */
static part_t period_of(const ompi_datatype_t *type, part_t part)
{
    const dt_elem_desc_t *entry = type->super.desc.desc;
    size_t entries = type->super.desc.used;

    for (bool is_outermost = true;
         entries > 2 && entry->loop.common.type == OPAL_DATATYPE_LOOP &&
         entry->loop.items + (size_t)1 == entries &&
         (is_outermost || entry->loop.extent * (ptrdiff_t)entry->loop.loops == part.extent);
         entry++, entries -= 2, is_outermost = false) {
        part = (part_t){part.size / entry->loop.loops, entry->loop.extent};
    }
    return part;
}

static zs_layout_t *flatten(ompi_datatype_t *type, layout_kind_t kind)
{
    part_t element = {zs_datatype_size(type), zs_datatype_extent(type)};
    part_t period = kind == OF_PERIOD && element.size > 0 ? period_of(type, element) : element;
    /* The element comes first, since its pieces may merge across periods. */
    zs_layout_t *layout =
        flatten_part(type, element, period.size < element.size ? MANY_RUNS : SIZE_MAX);

    if (layout && layout->size < element.size) {
        zs_layout_release(layout);
        return flatten_part(type, period, SIZE_MAX);
    }
    return layout;
}

static int forget_layout(MPI_Datatype type, int key, void *layout, void *extra)
{
    (void)type;
    (void)key;
    (void)extra;
    zs_layout_release(layout);
    return MPI_SUCCESS;
}

static zs_layout_t *derived_layout(ompi_datatype_t *type, layout_kind_t kind)
{
    int *key = &layout_keys[kind];
    zs_layout_t *layout = NULL;
    int found = 0;

    if (*key == MPI_KEYVAL_INVALID &&
        PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, forget_layout, key, NULL) != MPI_SUCCESS) {
        return NULL;
    }
    if (PMPI_Type_get_attr(type, *key, &layout, &found) == MPI_SUCCESS && found) {
        return layout;
    }
    layout = flatten(type, kind);
    if (layout && PMPI_Type_set_attr(type, *key, layout) != MPI_SUCCESS) {
        zs_layout_release(layout);
        return NULL;
    }
    return layout;
}

static zs_layout_t *layout_of(ompi_datatype_t *type, layout_kind_t kind)
{
    zs_layout_t *layout;

    pthread_mutex_lock(&cache_lock);
    if (ompi_datatype_is_predefined(type)) {
        if (!predefined_layouts[type->id]) {
            predefined_layouts[type->id] = flatten(type, OF_ELEMENT);
        }
        layout = predefined_layouts[type->id];
    } else {
        layout = derived_layout(type, kind);
    }
    zs_layout_retain(layout);
    pthread_mutex_unlock(&cache_lock);
    return layout;
}

zs_layout_t *zs_datatype_layout(ompi_datatype_t *type)
{
    return layout_of(type, OF_ELEMENT);
}

/* The period will do unless its stride breaks between two of the elements. */
static zs_layout_t *layout_for(ompi_datatype_t *type, size_t count)
{
    zs_layout_t *period = layout_of(type, OF_PERIOD);
    size_t size = zs_datatype_size(type);

    if (!period || count == 1 || period->size == size ||
        period->extent * (ptrdiff_t)(size / period->size) == zs_datatype_extent(type)) {
        return period;
    }
    zs_layout_release(period);
    return layout_of(type, OF_ELEMENT);
}

bool zs_datatype_scattered_buffer(ompi_datatype_t *type, size_t count, zs_buffer_t *buffer)
{
    size_t size = zs_datatype_size(type);

    if (count == 0 || size == 0) {
        return true;
    }
    zs_layout_t *layout = layout_for(type, count);
    if (layout && layout->size == size && zs_layout_is_dense(layout, count)) {
        buffer->origin += (uintptr_t)layout->low;
        zs_layout_release(layout);
        return true;
    }
    buffer->layout = layout;
    return layout != NULL;
}

void zs_datatypes_close(void)
{
    for (int id = 0; id < OMPI_DATATYPE_MAX_PREDEFINED; id++) {
        zs_layout_release(predefined_layouts[id]);
        predefined_layouts[id] = NULL;
    }
    layout_keys[OF_ELEMENT] = layout_keys[OF_PERIOD] = MPI_KEYVAL_INVALID;
}

static zs_type_t integer_of(size_t bytes, bool is_signed)
{
    switch (bytes) {
    case 1:
        return is_signed ? ZS_TYPE_INT8 : ZS_TYPE_UINT8;
    case 2:
        return is_signed ? ZS_TYPE_INT16 : ZS_TYPE_UINT16;
    case 4:
        return is_signed ? ZS_TYPE_INT32 : ZS_TYPE_UINT32;
    case 8:
        return is_signed ? ZS_TYPE_INT64 : ZS_TYPE_UINT64;
    default:
        return ZS_TYPE_OTHER;
    }
}

/* Fortran's types are as wide as its compiler was told to make them. */
static zs_type_t by_size(size_t bytes, zs_type_t narrow, zs_type_t wide)
{
    if (bytes == zs_type_size(narrow)) {
        return narrow;
    }
    return bytes == zs_type_size(wide) ? wide : ZS_TYPE_OTHER;
}

#ifdef OMPI_DATATYPE_MPI_SHORT_FLOAT
#define SPELL(words) #words
#define SPELL_EXPANDED(macro) SPELL(macro)

/* Open MPI can be built with any C type as its short float, so two bytes may be another format. */
static zs_type_t if_binary16(zs_type_t element)
{
    const char *name = SPELL_EXPANDED(OPAL_SHORT_FLOAT_TYPE);

    return strcmp(name, "_Float16") == 0 || strcmp(name, "__fp16") == 0 ? element : ZS_TYPE_OTHER;
}
#endif

zs_type_t zs_datatype_element(const ompi_datatype_t *type)
{
    size_t bytes = zs_datatype_size(type);

    /* Open MPI takes these for the C types of their sizes. */
    if (ZS_HAS_OWN_QUAD && (type == &ompi_mpi_real16.dt || type == &ompi_mpi_complex32.dt)) {
        zs_match_size_note_quads();
        return by_size(bytes, ZS_TYPE_QUAD, ZS_TYPE_QUAD_COMPLEX);
    }
    switch (ompi_op_ddt_map[type->id]) {
    case OMPI_OP_BASE_TYPE_FLOAT:
        return ZS_TYPE_FLOAT;
    case OMPI_OP_BASE_TYPE_DOUBLE:
        return ZS_TYPE_DOUBLE;
#ifdef OMPI_DATATYPE_MPI_SHORT_FLOAT
    /* Also MPI_REAL2 and MPI_COMPLEX4, where Fortran has them. */
    case OMPI_OP_BASE_TYPE_SHORT_FLOAT:
        return if_binary16(ZS_TYPE_FLOAT16);
    case OMPI_OP_BASE_TYPE_C_SHORT_FLOAT_COMPLEX:
        return if_binary16(ZS_TYPE_FLOAT16_COMPLEX);
#endif
    case OMPI_OP_BASE_TYPE_INT8_T:
    case OMPI_OP_BASE_TYPE_INT16_T:
    case OMPI_OP_BASE_TYPE_INT32_T:
    case OMPI_OP_BASE_TYPE_INT64_T:
    case OMPI_OP_BASE_TYPE_LONG:
    case OMPI_OP_BASE_TYPE_INTEGER:
    case OMPI_OP_BASE_TYPE_LOGICAL:
        return integer_of(bytes, true);
    case OMPI_OP_BASE_TYPE_UINT8_T:
    case OMPI_OP_BASE_TYPE_UINT16_T:
    case OMPI_OP_BASE_TYPE_UINT32_T:
    case OMPI_OP_BASE_TYPE_UINT64_T:
    case OMPI_OP_BASE_TYPE_UNSIGNED_LONG:
    case OMPI_OP_BASE_TYPE_BOOL:
    case OMPI_OP_BASE_TYPE_BYTE:
        /* Open MPI files MPI_OFFSET here, though MPI_Offset is signed. */
        return integer_of(bytes, type->id == OMPI_DATATYPE_MPI_OFFSET);
    case OMPI_OP_BASE_TYPE_REAL:
    case OMPI_OP_BASE_TYPE_DOUBLE_PRECISION:
        return by_size(bytes, ZS_TYPE_FLOAT, ZS_TYPE_DOUBLE);
    case OMPI_OP_BASE_TYPE_LONG_DOUBLE:
        return ZS_TYPE_LONG_DOUBLE;
    case OMPI_OP_BASE_TYPE_C_FLOAT_COMPLEX:
        return ZS_TYPE_FLOAT_COMPLEX;
    case OMPI_OP_BASE_TYPE_C_DOUBLE_COMPLEX:
        return ZS_TYPE_DOUBLE_COMPLEX;
    case OMPI_OP_BASE_TYPE_C_LONG_DOUBLE_COMPLEX:
        return ZS_TYPE_LONG_DOUBLE_COMPLEX;
    case OMPI_OP_BASE_TYPE_2INT:
    case OMPI_OP_BASE_TYPE_2INTEGER:
        return by_size(bytes, ZS_TYPE_INT_INT, ZS_TYPE_OTHER);
    case OMPI_OP_BASE_TYPE_2REAL:
    case OMPI_OP_BASE_TYPE_2DOUBLE_PRECISION:
        return by_size(bytes, ZS_TYPE_FLOAT_FLOAT, ZS_TYPE_DOUBLE_DOUBLE);
    case OMPI_OP_BASE_TYPE_SHORT_INT:
        return ZS_TYPE_SHORT_INT;
    case OMPI_OP_BASE_TYPE_LONG_INT:
        return ZS_TYPE_LONG_INT;
    case OMPI_OP_BASE_TYPE_FLOAT_INT:
        return ZS_TYPE_FLOAT_INT;
    case OMPI_OP_BASE_TYPE_DOUBLE_INT:
        return ZS_TYPE_DOUBLE_INT;
    case OMPI_OP_BASE_TYPE_LONG_DOUBLE_INT:
        return ZS_TYPE_LONG_DOUBLE_INT;
    default:
        return ZS_TYPE_OTHER;
    }
}

/* Characters and logicals are reduced as integers, but lack the flag. */
bool zs_datatype_is_signed_integers(ompi_datatype_t *type)
{
    const ompi_datatype_t *basis = zs_datatype_basis(type);

    if (!basis ||
        (basis->super.flags & OMPI_DATATYPE_FLAG_DATA_TYPE) != OMPI_DATATYPE_FLAG_DATA_INT) {
        return false;
    }
    zs_type_t element = zs_datatype_element(basis);
    return element != ZS_TYPE_OTHER && element == integer_of(zs_datatype_size(basis), true);
}
