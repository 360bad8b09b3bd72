/*
 * Moves bytes between a layout and their packed form. Addresses are unsigned integers, so that
 * negative offsets, strides and extents wrap to the right place.
 */
#include <string.h>

#include "memory/layout.h"

/* One walk serves both directions; inlining makes the direction and short lengths constants. */
#define ZS_INLINE static inline __attribute__((always_inline))

typedef enum { ZS_PACK, ZS_UNPACK } direction_t;

ZS_INLINE void move(direction_t direction, uintptr_t address, char *packed, size_t bytes)
{
    if (direction == ZS_PACK) {
        memcpy(packed, (const void *)address, bytes);
    } else {
        memcpy((void *)address, packed, bytes);
    }
}

ZS_INLINE void move_strided(direction_t direction, uintptr_t address, uintptr_t stride,
                            char *packed, size_t length, size_t count)
{
    for (; count > 0; count--, address += stride, packed += length) {
        move(direction, address, packed, length);
    }
}

ZS_INLINE void move_pieces(direction_t direction, uintptr_t address, uintptr_t stride, char *packed,
                           size_t length, size_t count)
{
#define ZS_CASE(bytes)                                                                             \
    case bytes:                                                                                    \
        move_strided(direction, address, stride, packed, bytes, count);                            \
        break

    switch (length) {
        ZS_CASE(1);
        ZS_CASE(2);
        ZS_CASE(4);
        ZS_CASE(8);
        ZS_CASE(12); /* MPI_DOUBLE_INT and MPI_LONG_INT */
        ZS_CASE(16);
        ZS_CASE(32);
        ZS_CASE(64);
    default:
        move_strided(direction, address, stride, packed, length, count);
        break;
    }
}

/* Packed bytes [skip, skip + bytes) of evenly spaced pieces; either end may be inside a piece. */
ZS_INLINE void move_part(direction_t direction, uintptr_t address, uintptr_t stride, char *packed,
                         size_t length, size_t skip, size_t bytes)
{
    address += skip / length * stride;
    skip %= length;
    if (skip > 0) {
        size_t head = bytes < length - skip ? bytes : length - skip;
        move(direction, address + skip, packed, head);
        address += stride;
        packed += head;
        bytes -= head;
    }
    size_t whole = bytes / length;
    move_pieces(direction, address, stride, packed, length, whole);
    if (bytes % length > 0) {
        move(direction, address + whole * stride, packed + whole * length, bytes % length);
    }
}

/* The run that holds an element's packed byte `offset`. */
static const zs_run_t *find_run(const zs_layout_t *layout, size_t offset)
{
    size_t low = 0;
    size_t high = layout->run_count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (layout->runs[middle].packed <= offset) {
            low = middle;
        } else {
            high = middle;
        }
    }
    return &layout->runs[low];
}

ZS_INLINE void walk(direction_t direction, const zs_layout_t *layout, uintptr_t origin,
                    size_t offset, char *packed, size_t bytes)
{
    if (bytes == 0 || layout->size == 0) {
        return;
    }
    const zs_run_t *first = layout->runs;
    const zs_run_t *end = first + layout->run_count;
    const uintptr_t extent = (uintptr_t)layout->extent;

    /* With one piece to an element, the elements themselves are a run. */
    if (first->length == layout->size) {
        move_part(direction, origin + (uintptr_t)first->offset, extent, packed, first->length,
                  offset, bytes);
        return;
    }

    origin += offset / layout->size * extent;
    offset %= layout->size;
    const zs_run_t *run = find_run(layout, offset);
    for (size_t skip = offset - run->packed; bytes > 0; skip = 0) {
        uintptr_t address = origin + (uintptr_t)run->offset;
        size_t step = run->length * run->count - skip;
        if (skip == 0 && step <= bytes) {
            /* Only the first and last runs pay for move_part()'s divisions. */
            move_pieces(direction, address, (uintptr_t)run->stride, packed, run->length,
                        run->count);
        } else {
            step = step < bytes ? step : bytes;
            move_part(direction, address, (uintptr_t)run->stride, packed, run->length, skip, step);
        }
        packed += step;
        bytes -= step;
        if (++run == end) {
            run = first;
            origin += extent;
        }
    }
}

void zs_layout_pack(const zs_layout_t *layout, uintptr_t origin, size_t offset, void *to,
                    size_t bytes)
{
    walk(ZS_PACK, layout, origin, offset, to, bytes);
}

void zs_layout_unpack(const zs_layout_t *layout, uintptr_t origin, size_t offset, const void *from,
                      size_t bytes)
{
    walk(ZS_UNPACK, layout, origin, offset, (char *)from, bytes);
}

size_t zs_layout_locate(const zs_layout_t *layout, uintptr_t origin, size_t offset,
                        uintptr_t *address)
{
    const zs_run_t *run = find_run(layout, offset % layout->size);
    size_t skip = offset % layout->size - run->packed;

    *address = origin + offset / layout->size * (uintptr_t)layout->extent + (uintptr_t)run->offset +
               skip / run->length * (uintptr_t)run->stride + skip % run->length;
    return run->length - skip % run->length;
}
