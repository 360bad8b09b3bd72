#include "buffer.h"

#include <stdlib.h>
#include <string.h>

/* The guard is wider than any unrolled vector loop that might overrun. */
enum { CACHE_LINE = 64, GUARD_BYTES = 512, GUARD_VALUE = 0xa5 };

void *memory_allocate(size_t bytes)
{
    void *memory;

    if (posix_memalign(&memory, CACHE_LINE, bytes) != 0) {
        die("out of memory");
    }
    return memory;
}

void memory_free(void *memory)
{
    free(memory);
}

struct buffer buffer_create(MPI_Datatype type, int count, int misalignment)
{
    struct buffer buffer = {.type = type};
    MPI_Aint lower_bound;
    MPI_Aint lowest;
    MPI_Aint width;

    MPI_Type_size(type, &buffer.element_bytes);
    MPI_Type_get_extent(type, &lower_bound, &buffer.extent);
    MPI_Type_get_true_extent(type, &lowest, &width);

    MPI_Aint reach = count > 0 ? (count - 1) * buffer.extent : 0;

    if (reach < 0) {
        lowest += reach;
    }
    buffer.origin = GUARD_BYTES + misalignment - lowest;
    buffer.bytes = (size_t)(GUARD_BYTES + misalignment + width + labs(reach) + GUARD_BYTES);
    buffer.memory = memory_allocate(buffer.bytes);
    buffer.shadow = allocate(buffer.bytes);

    /* Guards differ between ranks, or a peer's hole copied over ours would not show. */
    memset(buffer.memory, GUARD_VALUE + world_rank, buffer.bytes);
    memset(buffer.shadow, GUARD_VALUE + world_rank, buffer.bytes);
    return buffer;
}

void buffer_free(struct buffer *buffer)
{
    memory_free(buffer->memory);
    free(buffer->shadow);
    *buffer = (struct buffer){0};
}

static MPI_Aint offset_of(const struct buffer *buffer, int element)
{
    return buffer->origin + element * buffer->extent;
}

void *buffer_address(const struct buffer *buffer, int element)
{
    return buffer->memory + offset_of(buffer, element);
}

static void unpack(const struct buffer *buffer, void *to, int count, const void *packed)
{
    int position = 0;

    MPI_Unpack(packed, count * buffer->element_bytes, &position, to, count, buffer->type,
               MPI_COMM_SELF);
}

void buffer_write(struct buffer *buffer, int first, int count, const void *packed)
{
    unpack(buffer, buffer_address(buffer, first), count, packed);
    unpack(buffer, buffer->shadow + offset_of(buffer, first), count, packed);
}

void buffer_read(struct buffer *buffer, int first, int count, void *packed)
{
    int position = 0;

    MPI_Pack(buffer_address(buffer, first), count, buffer->type, packed,
             count * buffer->element_bytes, &position, MPI_COMM_SELF);
    unpack(buffer, buffer->shadow + offset_of(buffer, first), count, packed);
}

bool buffer_is_intact(const struct buffer *buffer)
{
    return buffer->bytes == 0 || memcmp(buffer->memory, buffer->shadow, buffer->bytes) == 0;
}
