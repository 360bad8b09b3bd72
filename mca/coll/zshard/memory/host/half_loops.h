/*
 * memory/ copies and reduces bytes. These are the loops for 16-bit reals, which are folded as
 * floats and rounded once. A format is a pair of conversions. The instruction set's file supplies
 * binary16's, and join_halves(), extend_halves() and narrow_words().
 */
#ifndef ZS_MEMORY_HOST_HALF_LOOPS_H
#define ZS_MEMORY_HOST_HALF_LOOPS_H

#include "memory/bfloat16.h"
#include "memory/host/vector_loops.h"

typedef zs_wide_t zs_widen_fn(zs_halves_t halves);
typedef zs_halves_t zs_round_fn(zs_wide_t floats);

ZS_INLINE zs_wide_t widen_BFLOAT16(zs_halves_t halves)
{
    return (zs_wide_t)(extend_halves(halves) << 16);
}

ZS_INLINE zs_halves_t round_BFLOAT16(zs_wide_t floats)
{
    zs_words_t bits = (zs_words_t)floats;
    zs_words_t is_nan = (zs_words_t)ZS_FLOAT_IS_NAN(bits);

    return narrow_words((is_nan & ZS_BFLOAT16_OF_NAN(bits)) |
                        (~is_nan & ZS_BFLOAT16_OF_NUMBER(bits)));
}

/* A block of floats comes from this many bytes. */
#define ZS_HALF_BLOCK_BYTES (4 * sizeof(zs_halves_t))

/* `bytes` is a constant: those of a zs_halves_t, or a power of two up to 8. */
ZS_INLINE zs_halves_t load_halves(const char *from, size_t bytes)
{
    if (bytes == sizeof(zs_halves_t)) {
        return *(const zs_unaligned_halves_t *)from;
    }
    return (zs_halves_t){load_narrow(from, bytes)[0]};
}

ZS_INLINE void store_halves(char *to, zs_halves_t value, size_t bytes)
{
    if (bytes == sizeof(zs_halves_t)) {
        *(zs_unaligned_halves_t *)to = value;
    } else {
        store_narrow(to, (zs_narrow_t){value[0], 0}, bytes);
    }
}

ZS_INLINE zs_block_t widen_block(const char *from, zs_widen_fn *widen)
{
    const size_t step = sizeof(zs_halves_t);
    return (zs_block_t){widen(load_halves(from, step)), widen(load_halves(from + step, step)),
                        widen(load_halves(from + 2 * step, step)),
                        widen(load_halves(from + 3 * step, step))};
}

ZS_INLINE void round_block(char *to, zs_block_t block, bool stream, zs_round_fn *round)
{
    zs_wide_t first = join_halves(round(block.a), round(block.b));
    zs_wide_t second = join_halves(round(block.c), round(block.d));
    if (stream) {
        stream_pair(to, first, second);
    } else {
        store_wide(to, first);
        store_wide(to + sizeof(zs_wide_t), second);
    }
}

/* Takes pieces of `bytes` from [at, end) while they fit, and returns where it stopped. */
ZS_INLINE size_t fold_half_pieces(char *out, const void *const *in, int inputs, size_t at,
                                  size_t end, size_t bytes, zs_widen_fn *widen, zs_wide_fn *op,
                                  zs_round_fn *round)
{
    for (; end - at >= bytes; at += bytes) {
        zs_wide_t result = widen(load_halves((const char *)in[0] + at, bytes));
        for (int i = 1; i < inputs; i++) {
            result = op(result, widen(load_halves((const char *)in[i] + at, bytes)));
        }
        store_halves(out + at, round(result), bytes);
    }
    return at;
}

ZS_INLINE void fold_half_edge(char *out, const void *const *in, int inputs, size_t at, size_t end,
                              zs_widen_fn *widen, zs_wide_fn *op, zs_round_fn *round)
{
    at = fold_half_pieces(out, in, inputs, at, end, sizeof(zs_halves_t), widen, op, round);
    at = fold_half_pieces(out, in, inputs, at, end, 8, widen, op, round);
    at = fold_half_pieces(out, in, inputs, at, end, 4, widen, op, round);
    fold_half_pieces(out, in, inputs, at, end, 2, widen, op, round);
}

/* As fold_bulk(), whose reasons hold here too. */
ZS_INLINE void fold_half_bulk(char *out, const void *const *in, int inputs, size_t bytes,
                              bool stream, zs_widen_fn *widen, zs_wide_fn *op, zs_round_fn *round,
                              zs_edge_fn *edge)
{
    stream = stream && bytes >= sizeof(zs_block_t) && bytes_to_line(out) % sizeof(uint16_t) == 0;
    size_t at = stream ? bytes_to_line(out) : 0;
    size_t end = bytes - (bytes - at) % ZS_HALF_BLOCK_BYTES;

    if (at > 0) {
        edge(out, in, inputs, 0, at);
    }
    if (end < bytes) {
        edge(out, in, inputs, end, bytes);
    }

    const char *first = in[0];
    const char *second = in[1];
    for (; at < end; at += ZS_HALF_BLOCK_BYTES) {
        zs_block_t result =
            combine_blocks(widen_block(first + at, widen), widen_block(second + at, widen), op);
        for (int i = 2; i < inputs; i++) {
            result = combine_blocks(result, widen_block((const char *)in[i] + at, widen), op);
        }
        round_block(out + at, result, stream, round);
    }
}

#endif
