/* Reductions that no single pass of a host's kernel can do: user operations, holes, and devices. */
#include "algorithms/reduction.h"

#include <stdlib.h>

#include "algorithms/shards.h"

enum { USER_TILE_BYTES = 32 << 10 };

bool zs_user_op_prepare(zs_user_op_t *op, size_t count)
{
    const zs_layout_t *layout = op->layout;
    size_t step = (size_t)labs(layout->extent);

    op->tile = zs_max(1, zs_min(count, USER_TILE_BYTES / zs_max(1, zs_max(step, layout->size))));
    size_t reach = (op->tile - 1) * step;
    uintptr_t lowest = (uintptr_t)layout->low - (layout->extent < 0 ? reach : 0);
    /*
     * The origins are aligned, as the user's own are. Operations written in C assign whole structs,
     * padding included, so there is a margin on both sides.
     */
    size_t margin = zs_round_up(zs_min(step, USER_TILE_BYTES) + 1, ZS_CACHE_LINE);
    size_t lead = margin + lowest % ZS_CACHE_LINE;
    size_t bytes =
        zs_round_up(lead + reach + (size_t)(layout->high - layout->low) + margin, ZS_CACHE_LINE);

    op->scratch = aligned_alloc(ZS_CACHE_LINE, 2 * bytes);
    op->left = (uintptr_t)op->scratch + lead - lowest;
    op->right = op->left + bytes;
    return op->scratch != NULL;
}

void zs_user_op_cleanup(zs_user_op_t *op)
{
    free(op->scratch);
    op->scratch = NULL;
}

/* MPI's operations accumulate into their right operand, so rank order means folding from the end.
 */
static void apply_user_op(const zs_user_op_t *op, zs_buffer_t out, size_t offset,
                          const void *const *in, int inputs, size_t bytes)
{
    zs_layout_unpack(op->layout, op->right, 0, in[inputs - 1], bytes);
    for (int i = inputs - 2; i >= 0; i--) {
        zs_layout_unpack(op->layout, op->left, 0, in[i], bytes);
        op->apply(op, (void *)op->left, (void *)op->right, bytes / op->layout->size);
    }
    /* `offset` is a whole number of elements, so it can move the origin. */
    out.origin += out.layout ? offset / out.layout->size * (uintptr_t)out.layout->extent : offset;
    zs_buffer_copy(out, (zs_buffer_t){op->right, op->layout, NULL}, bytes, NULL);
}

/* Returns how many of the bytes it did. */
static size_t apply_kernel(const zs_reduction_t *reduction, zs_buffer_t out, size_t offset,
                           const void *const *in, int inputs, size_t bytes)
{
    zs_stage_t stage;
    void *packed = zs_stage_for(out, &stage, &bytes);
    size_t count = bytes / reduction->element_bytes;

    if (packed) {
        reduction->kernel(packed, in, inputs, count, false);
        zs_buffer_write(out, offset, packed, count * reduction->element_bytes, NULL);
    }
    return count * reduction->element_bytes;
}

void zs_reduce_indirectly(const zs_reduction_t *reduction, zs_buffer_t out, size_t offset,
                          const void **in, int inputs, size_t bytes)
{
    zs_queue_t *queue = reduction->queue;

    if (queue) {
        queue->memory->reduce(queue, reduction->type, reduction->op, zs_buffer_at(out, offset), in,
                              inputs, bytes / reduction->element_bytes);
        return;
    }
    for (size_t done = 0, now; done < bytes; done += now) {
        if (reduction->user) {
            now = zs_min(reduction->element_bytes * reduction->user->tile, bytes - done);
            apply_user_op(reduction->user, out, offset + done, in, inputs, now);
        } else {
            now = apply_kernel(reduction, out, offset + done, in, inputs, bytes - done);
        }
        for (int i = 0; i < inputs; i++) {
            in[i] = (const char *)in[i] + now;
        }
    }
}
