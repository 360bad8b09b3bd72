/*
 * memory/ copies and reduces bytes. These are the loops that all vector kernels share. Each is
 * inlined with a constant operation, so no indirect call remains. The instruction set's file
 * supplies stream_pair(), which stores two vectors at an address aligned to their joint size.
 */
#ifndef ZS_MEMORY_HOST_VECTOR_LOOPS_H
#define ZS_MEMORY_HOST_VECTOR_LOOPS_H

#include <stdbool.h>

#include "memory/host/vector.h"

/* Non-temporal stores are fast only when they fill whole cache lines. */
#define ZS_LINE_BYTES 64

/* Four independent accumulators hide an operation's latency, and fill at least a line. */
typedef struct {
    zs_wide_t a, b, c, d;
} zs_block_t;

typedef zs_wide_t zs_wide_fn(zs_wide_t left, zs_wide_t right);
typedef zs_narrow_t zs_narrow_fn(zs_narrow_t left, zs_narrow_t right);
typedef void zs_edge_fn(char *out, const void *const *in, int inputs, size_t at, size_t end);

ZS_INLINE size_t bytes_to_line(const char *address)
{
    return -(uintptr_t)address % ZS_LINE_BYTES;
}

ZS_INLINE zs_block_t load_block(const char *from)
{
    return (zs_block_t){load_wide(from), load_wide(from + sizeof(zs_wide_t)),
                        load_wide(from + 2 * sizeof(zs_wide_t)),
                        load_wide(from + 3 * sizeof(zs_wide_t))};
}

ZS_INLINE void store_block(char *to, zs_block_t block, bool stream)
{
    if (stream) {
        stream_pair(to, block.a, block.b);
        stream_pair(to + 2 * sizeof(zs_wide_t), block.c, block.d);
    } else {
        store_wide(to, block.a);
        store_wide(to + sizeof(zs_wide_t), block.b);
        store_wide(to + 2 * sizeof(zs_wide_t), block.c);
        store_wide(to + 3 * sizeof(zs_wide_t), block.d);
    }
}

ZS_INLINE zs_block_t combine_blocks(zs_block_t left, zs_block_t right, zs_wide_fn *op)
{
    return (zs_block_t){op(left.a, right.a), op(left.b, right.b), op(left.c, right.c),
                        op(left.d, right.d)};
}

ZS_INLINE void fold_narrow(char *out, const void *const *in, int inputs, size_t at, size_t bytes,
                           zs_narrow_fn *op)
{
    zs_narrow_t result = op(load_narrow((const char *)in[0] + at, bytes),
                            load_narrow((const char *)in[1] + at, bytes));
    for (int i = 2; i < inputs; i++) {
        result = op(result, load_narrow((const char *)in[i] + at, bytes));
    }
    store_narrow(out + at, result, bytes);
}

/* The piece of a remainder that one bit of its length stands for. Larger pieces come first. */
ZS_INLINE void fold_bit(char *out, const void *const *in, int inputs, size_t end, size_t rest,
                        size_t bit, size_t element, zs_narrow_fn *op)
{
    if (bit >= element && (rest & bit)) {
        fold_narrow(out, in, inputs, end - rest % (2 * bit), bit, op);
    }
}

/*
 * Bytes [at, end), a cache line at most. Exact narrow accesses serve here rather than masked ones:
 * they exist in every set, forward from store to load, and stay off a neighbour's cache line.
 */
ZS_INLINE void fold_edge(char *out, const void *const *in, int inputs, size_t at, size_t end,
                         size_t element, zs_narrow_fn *op)
{
    for (; end - at >= ZS_NARROW_BYTES; at += ZS_NARROW_BYTES) {
        fold_narrow(out, in, inputs, at, ZS_NARROW_BYTES, op);
    }
    size_t rest = end - at;
    fold_bit(out, in, inputs, end, rest, 8, element, op);
    fold_bit(out, in, inputs, end, rest, 4, element, op);
    fold_bit(out, in, inputs, end, rest, 2, element, op);
    fold_bit(out, in, inputs, end, rest, 1, element, op);
}

ZS_INLINE void fold_wide(char *out, const void *const *in, int inputs, size_t at, zs_wide_fn *op)
{
    zs_wide_t result = op(load_wide((const char *)in[0] + at), load_wide((const char *)in[1] + at));
    for (int i = 2; i < inputs; i++) {
        result = op(result, load_wide((const char *)in[i] + at));
    }
    store_wide(out + at, result);
}

/* Every input is read before the output is written, so they may be the same. */
ZS_INLINE void fold_bulk(char *out, const void *const *in, int inputs, size_t bytes, bool stream,
                         size_t element, zs_wide_fn *op, zs_edge_fn *edge)
{
    stream = stream && bytes >= sizeof(zs_block_t) && bytes_to_line(out) % element == 0;
    size_t at = stream ? bytes_to_line(out) : 0;
    size_t end = bytes - (bytes - at) % sizeof(zs_wide_t);

    /* Both edges go first: GCC omits VZEROUPPER before a local call that follows the wide loop. */
    if (at > 0) {
        edge(out, in, inputs, 0, at);
    }
    if (end < bytes) {
        edge(out, in, inputs, end, bytes);
    }

    /* A store might alias `in`, for all the compiler knows. */
    const char *first = in[0];
    const char *second = in[1];
    for (; end - at >= sizeof(zs_block_t); at += sizeof(zs_block_t)) {
        zs_block_t result = combine_blocks(load_block(first + at), load_block(second + at), op);
        for (int i = 2; i < inputs; i++) {
            result = combine_blocks(result, load_block((const char *)in[i] + at), op);
        }
        store_block(out + at, result, stream);
    }
    for (; at < end; at += sizeof(zs_wide_t)) {
        fold_wide(out, in, inputs, at, op);
    }
}

static ZS_TARGET void stream_copy(void *to, const void *from, size_t bytes, const void *ahead)
{
    char *out = to;
    const char *in = from;
    size_t head = bytes_to_line(out);

    if (bytes < head + sizeof(zs_block_t)) {
        if (bytes > 0) {
            memcpy(out, in, bytes);
        }
        return;
    }
    /* The edges take ordinary stores, last, when their lines have come from memory. */
    size_t end = bytes - (bytes - head) % sizeof(zs_block_t);
    if (head > 0) {
        __builtin_prefetch(out, 1);
    }
    for (size_t line = end; line < bytes; line += ZS_LINE_BYTES) {
        __builtin_prefetch(out + line, 1);
    }
    for (size_t at = head; at < end; at += sizeof(zs_block_t)) {
        for (size_t line = 0; ahead && line < sizeof(zs_block_t); line += ZS_LINE_BYTES) {
            __builtin_prefetch((const void *)((uintptr_t)ahead + at + line), 0, 2);
        }
        store_block(out + at, load_block(in + at), true);
    }
    memcpy(out, in, head);
    memcpy(out + end, in + end, bytes - end);
}

#endif
