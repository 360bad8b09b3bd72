#include "engine/state/signature.h"

zs_signature_t zs_signature_extras(const zs_task_t *task)
{
    zs_signature_t signature = {0};
    const zs_extension_t *extension = task->extension;

    /* An empty call has no type or counts, unless its size need not be the others'. */
    if (task->bytes == 0 && !zs_task_traits(task)->root_size_wins) {
        return signature;
    }
    signature.types =
        task->reduction.user ? (uint32_t)task->reduction.element_bytes : task->type_tag;
    if (task->shards.starts) {
        size_t bytes = ((size_t)task->ranks + 1) * sizeof *task->shards.starts;
        signature.sizing = ZS_RAGGED;
        signature.sizes = (uint32_t)zs_buffer_digest(zs_buffer_of(task->shards.starts), bytes).low;
    }
    if (extension) {
        signature.sizing = extension->is_list ? ZS_LISTED : ZS_COUNTED;
        signature.sizes += extension->is_list ? (uint32_t)extension->list_hash : 0;
    }
    return signature;
}

zs_status_t zs_signatures_difference(const zs_signature_t *a, const zs_signature_t *b)
{
    bool any_size = zs_signature_traits(a)->root_size_wins;

    if (a->collective != b->collective || (any_size && a->sizing != b->sizing)) {
        return ZS_ERR_CALL;
    }
    if (a->root != b->root) {
        return ZS_ERR_ROOT;
    }
    if (any_size || (a->bytes > 0 && b->bytes > 0)) {
        if (a->op != b->op) {
            return ZS_ERR_OP;
        }
        if (a->type != b->type || a->types != b->types) {
            return ZS_ERR_TYPE;
        }
    }
    return (any_size || a->bytes == b->bytes) && a->sizing == b->sizing && a->sizes == b->sizes
               ? ZS_OK
               : ZS_ERR_COUNT;
}

/* The most basic difference names the error, and those come first in zs_status_t. */
zs_status_t zs_status_worse(zs_status_t a, zs_status_t b)
{
    return a == ZS_OK || (b != ZS_OK && b < a) ? b : a;
}
