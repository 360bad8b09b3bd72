/* This process's shared segments. */
#include <string.h>
#include <sys/mman.h>

#include "ucx_tl/internal.h"

static bool pack_key(zs_tl_t *tl, ucp_mem_h memory, zs_tl_key_t *key, zs_tl_error_t *error)
{
    const zs_ucx_t *ucx = &tl->ucx;
    void *packed;
    size_t bytes;

    if (!zs_ucx_check(ucx, "ucp_rkey_pack",
                      ucx->ucp_rkey_pack(tl->context, memory, &packed, &bytes), error)) {
        return false;
    }
    bool fits = bytes <= sizeof key->packed;
    if (fits) {
        memcpy(key->packed, packed, bytes);
    }
    ucx->ucp_rkey_buffer_release(packed);
    return fits || zs_tl_fail(error, "a memory key of %zu bytes is too long", bytes);
}

void *zs_tl_map(zs_tl_t *tl, size_t bytes, ucp_mem_h *memory, zs_tl_key_t *key,
                zs_tl_error_t *error)
{
    const zs_ucx_t *ucx = &tl->ucx;
    const ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                       UCP_MEM_MAP_PARAM_FIELD_FLAGS,
                                         .length = bytes,
                                         .flags = UCP_MEM_MAP_ALLOCATE};
    ucp_mem_attr_t where = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    ucp_mem_h mapped;

    if (!zs_ucx_check(ucx, "ucp_mem_map", ucx->ucp_mem_map(tl->context, &params, &mapped), error)) {
        return NULL;
    }
    if (!zs_ucx_check(ucx, "ucp_mem_query", ucx->ucp_mem_query(mapped, &where), error) ||
        !pack_key(tl, mapped, key, error)) {
        ucx->ucp_mem_unmap(tl->context, mapped);
        return NULL;
    }
    /* A forked data loader has no use for the segment, and must not keep it alive. */
    madvise(where.address, bytes, MADV_DONTFORK);
    key->address = (uintptr_t)where.address;
    key->bytes = bytes;
    *memory = mapped;
    return where.address;
}

static bool create_locked(zs_tl_t *tl, size_t bytes, zs_tl_segment_t *segment, zs_tl_error_t *error)
{
    uint32_t index = 0;

    /* The lowest free index, since a peer lets go of a dead segment when its index comes again. */
    while (index < ZS_TL_SEGMENTS && tl->segments[index].memory) {
        index++;
    }
    if (index == ZS_TL_SEGMENTS) {
        return zs_tl_fail(error, "all %d shared segments are in use", ZS_TL_SEGMENTS);
    }
    char *base = zs_tl_map(tl, bytes, &tl->segments[index].memory, &tl->directory[index], error);
    if (!base) {
        return false;
    }
    uint32_t id = tl->segments[index].id + ZS_TL_SEGMENTS;
    tl->segments[index].id = id < 2 * ZS_TL_SEGMENTS ? ZS_TL_SEGMENTS + index : id;
    *segment = (zs_tl_segment_t){tl->segments[index].id, base, bytes};
    return true;
}

bool zs_tl_segment_create(zs_tl_t *tl, size_t bytes, zs_tl_segment_t *segment, zs_tl_error_t *error)
{
    pthread_mutex_lock(&tl->lock);
    bool created = zs_tl_start(tl, error) && create_locked(tl, bytes, segment, error);
    pthread_mutex_unlock(&tl->lock);
    return created;
}

void zs_tl_segment_destroy(zs_tl_t *tl, const zs_tl_segment_t *segment)
{
    uint32_t index = segment->id % ZS_TL_SEGMENTS;

    /* Peers still have it attached, which would keep the pages. */
    madvise(segment->base, segment->bytes, MADV_REMOVE);
    pthread_mutex_lock(&tl->lock);
    tl->ucx.ucp_mem_unmap(tl->context, tl->segments[index].memory);
    tl->segments[index].memory = NULL;
    pthread_mutex_unlock(&tl->lock);
}
