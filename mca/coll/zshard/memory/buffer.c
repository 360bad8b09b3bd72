#include "memory/buffer.h"

/* Compiles xxHash in, so that there is no library to find at run time. */
#define XXH_INLINE_ALL
/* GCC cannot honour xxHash's forced inlining at -Og, and stops. */
#define XXH_NO_INLINE_HINTS 1
#include <xxhash.h>

/* Bytes with a layout pass through a stage on the stack, small enough to stay in the L1 cache. */
#define ZS_STAGE_BYTES 4096

static size_t next_step(size_t done, size_t bytes)
{
    return bytes - done < ZS_STAGE_BYTES ? bytes - done : ZS_STAGE_BYTES;
}

void zs_buffer_copy(zs_buffer_t to, zs_buffer_t from, size_t bytes, const zs_memory_t *streaming)
{
    if (!from.layout) {
        zs_buffer_write(to, 0, zs_buffer_at(from, 0), bytes, streaming);
        return;
    }
    if (!to.layout) {
        zs_buffer_read(from, 0, zs_buffer_at(to, 0), bytes, streaming);
        return;
    }
    char stage[ZS_STAGE_BYTES];
    for (size_t done = 0; done < bytes; done += ZS_STAGE_BYTES) {
        size_t step = next_step(done, bytes);
        zs_layout_pack(from.layout, from.origin, done, stage, step);
        zs_layout_unpack(to.layout, to.origin, done, stage, step);
    }
}

void zs_buffer_fill(zs_buffer_t to, size_t offset, unsigned char value, size_t bytes)
{
    if (bytes == 0) {
        return;
    }
    if (!to.layout) {
        memset(zs_buffer_at(to, offset), value, bytes);
        return;
    }
    char stage[ZS_STAGE_BYTES];
    memset(stage, value, next_step(0, bytes));
    for (size_t done = 0; done < bytes; done += ZS_STAGE_BYTES) {
        zs_layout_unpack(to.layout, to.origin, offset + done, stage, next_step(done, bytes));
    }
}

static XXH128_hash_t hash_through_stage(zs_buffer_t from, size_t bytes)
{
    char stage[ZS_STAGE_BYTES];
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_128bits_reset(&state);
    for (size_t done = 0; done < bytes; done += ZS_STAGE_BYTES) {
        size_t step = next_step(done, bytes);
        zs_layout_pack(from.layout, from.origin, done, stage, step);
        XXH3_128bits_update(&state, stage, step);
    }
    return XXH3_128bits_digest(&state);
}

zs_digest_t zs_buffer_digest(zs_buffer_t from, size_t bytes)
{
    XXH128_hash_t hash =
        from.layout ? hash_through_stage(from, bytes) : XXH3_128bits(zs_buffer_at(from, 0), bytes);
    return (zs_digest_t){hash.low64, hash.high64};
}
