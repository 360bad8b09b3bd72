#include "buffer.h"

#include <stdlib.h>
#include <string.h>

/* The guard is wider than any unrolled vector loop that might overrun. */
enum { GUARD_BYTES = 512, GUARD_VALUE = 0xa5 };

/* The bytes from the lowest to the highest that some elements cover, from the first one's origin.
 */
struct span {
    MPI_Aint lowest;
    size_t bytes;
};

static struct span span_of(const struct buffer *buffer, int count)
{
    MPI_Aint reach = count > 0 ? (count - 1) * buffer->extent : 0;
    MPI_Aint lowest;
    MPI_Aint width;

    MPI_Type_get_true_extent(buffer->type, &lowest, &width);
    return (struct span){lowest + (reach < 0 ? reach : 0), (size_t)(width + labs(reach))};
}

struct buffer buffer_create(MPI_Datatype type, int count, int misalignment)
{
    return buffer_create_in(NULL, type, count, misalignment);
}

struct buffer buffer_create_in(const struct place *place, MPI_Datatype type, int count,
                               int misalignment)
{
    struct buffer buffer = {.type = type};
    MPI_Aint lower_bound;

    MPI_Type_size(type, &buffer.element_bytes);
    MPI_Type_get_extent(type, &lower_bound, &buffer.extent);

    struct span span = span_of(&buffer, count);

    buffer.origin = GUARD_BYTES + misalignment - span.lowest;
    buffer.bytes = GUARD_BYTES + (size_t)misalignment + span.bytes + GUARD_BYTES;
    buffer.memory = memory_allocate(place, buffer.bytes);
    buffer.shadow = allocate(buffer.bytes);

    /* Guards differ between ranks, or a peer's hole copied over ours would not show. */
    memset(buffer.shadow, GUARD_VALUE + world_rank, buffer.bytes);
    memory_write(buffer.memory, buffer.shadow, buffer.bytes);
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
    unpack(buffer, buffer->shadow + offset_of(buffer, first), count, packed);
    if (!memory_is_on_device(buffer->memory)) {
        unpack(buffer, buffer_address(buffer, first), count, packed);
    } else if (count > 0) {
        /* One copy for all, which puts the shadow's bytes back in the holes. */
        struct span span = span_of(buffer, count);
        MPI_Aint start = offset_of(buffer, first) + span.lowest;

        memory_write(buffer->memory + start, buffer->shadow + start, span.bytes);
    }
}

void buffer_read(struct buffer *buffer, int first, int count, void *packed)
{
    unsigned char *origin = buffer_address(buffer, first);
    unsigned char *copy = NULL;
    int position = 0;

    if (count > 0 && memory_is_on_device(buffer->memory)) {
        struct span span = span_of(buffer, count);

        copy = allocate(span.bytes);
        memory_read(copy, origin + span.lowest, span.bytes);
        origin = copy - span.lowest;
    }
    MPI_Pack(origin, count, buffer->type, packed, count * buffer->element_bytes, &position,
             MPI_COMM_SELF);
    unpack(buffer, buffer->shadow + offset_of(buffer, first), count, packed);
    free(copy);
}

bool buffer_is_intact(const struct buffer *buffer)
{
    if (!memory_is_on_device(buffer->memory)) {
        return buffer->bytes == 0 || memcmp(buffer->memory, buffer->shadow, buffer->bytes) == 0;
    }

    void *copy = allocate(buffer->bytes);

    memory_read(copy, buffer->memory, buffer->bytes);

    bool intact = memcmp(copy, buffer->shadow, buffer->bytes) == 0;

    free(copy);
    return intact;
}
