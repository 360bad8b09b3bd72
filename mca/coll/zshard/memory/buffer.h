/* memory/ copies and reduces bytes. A buffer is a user's memory, addressed by packed offset. */
#ifndef ZS_MEMORY_BUFFER_H
#define ZS_MEMORY_BUFFER_H

#include <string.h>

#include "memory/layout.h"
#include "memory/memory.h"

typedef struct {
    uintptr_t origin;
    zs_layout_t *layout; /* NULL when the bytes simply follow the origin */
} zs_buffer_t;

/* A 128-bit hash of packed bytes: the same whatever the layout. */
typedef struct {
    uint64_t low, high;
} zs_digest_t;

static inline zs_buffer_t zs_buffer_of(const void *bytes)
{
    return (zs_buffer_t){(uintptr_t)bytes, NULL};
}

/* Only for a buffer without a layout. */
static inline char *zs_buffer_at(zs_buffer_t buffer, size_t offset)
{
    return (char *)(buffer.origin + offset);
}

/* `streaming` is the table whose non-temporal stores to use, or NULL for ordinary ones. */
static inline void zs_copy(void *to, const void *from, size_t bytes, const zs_memory_t *streaming)
{
    if (streaming) {
        streaming->stream_copy(to, from, bytes);
    } else if (bytes > 0) {
        memcpy(to, from, bytes);
    }
}

static inline void zs_buffer_read(zs_buffer_t from, size_t offset, void *to, size_t bytes,
                                  const zs_memory_t *streaming)
{
    if (from.layout) {
        zs_layout_pack(from.layout, from.origin, offset, to, bytes);
    } else {
        zs_copy(to, zs_buffer_at(from, offset), bytes, streaming);
    }
}

static inline void zs_buffer_write(zs_buffer_t to, size_t offset, const void *from, size_t bytes,
                                   const zs_memory_t *streaming)
{
    if (to.layout) {
        zs_layout_unpack(to.layout, to.origin, offset, from, bytes);
    } else {
        zs_copy(zs_buffer_at(to, offset), from, bytes, streaming);
    }
}

/* None of these allocates. A copy's buffers do not overlap. */
void zs_buffer_copy(zs_buffer_t to, zs_buffer_t from, size_t bytes, const zs_memory_t *streaming);
void zs_buffer_fill(zs_buffer_t to, size_t offset, unsigned char value, size_t bytes);
zs_digest_t zs_buffer_digest(zs_buffer_t from, size_t bytes);

static inline bool zs_digest_equal(zs_digest_t a, zs_digest_t b)
{
    return a.low == b.low && a.high == b.high;
}

#endif
