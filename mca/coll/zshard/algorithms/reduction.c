/* Reductions that no single pass of a kernel can do: user operations, and outputs with holes. */
#include "algorithms/reduction.h"

#include <stdlib.h>

#include "algorithms/shards.h"

enum { USER_TILE_BYTES = 32 << 10, KERNEL_TILE_BYTES = 4 << 10 };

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
    zs_buffer_copy(out, (zs_buffer_t){op->right, op->layout}, bytes, NULL);
}

static void apply_kernel(const zs_reduction_t *reduction, zs_buffer_t out, size_t offset,
                         const void *const *in, int inputs, size_t bytes)
{
    char packed[KERNEL_TILE_BYTES];

    reduction->kernel(packed, in, inputs, bytes / reduction->element_bytes, false);
    zs_buffer_write(out, offset, packed, bytes, NULL);
}

void zs_reduce_in_tiles(const zs_reduction_t *reduction, zs_buffer_t out, size_t offset,
                        const void **in, int inputs, size_t bytes)
{
    size_t element = reduction->element_bytes;
    size_t tile = element * (reduction->user ? reduction->user->tile : KERNEL_TILE_BYTES / element);

    for (size_t done = 0; done < bytes; done += tile) {
        size_t now = zs_min(tile, bytes - done);
        if (reduction->user) {
            apply_user_op(reduction->user, out, offset + done, in, inputs, now);
        } else {
            apply_kernel(reduction, out, offset + done, in, inputs, now);
        }
        for (int i = 0; i < inputs; i++) {
            in[i] = (const char *)in[i] + now;
        }
    }
}
