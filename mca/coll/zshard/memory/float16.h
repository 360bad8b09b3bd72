/*
 * memory/ copies and reduces bytes. These convert IEEE binary16 with no help from the CPU or the
 * compiler, four at a time, in C and C++. Flush-to-zero modes change no result.
 */
#ifndef ZS_MEMORY_FLOAT16_H
#define ZS_MEMORY_FLOAT16_H

#include <stdint.h>

/* A half is in the low bits of its lane. */
typedef uint32_t zs_bits4_t __attribute__((vector_size(16)));
typedef int32_t zs_ints4_t __attribute__((vector_size(16)));
typedef float zs_floats4_t __attribute__((vector_size(16)));

/* Magnitudes as a float's bits, whose fraction has 13 more. */
#define ZS_FLOAT16_SHIFT 13
#define ZS_FLOAT16_REBIAS ((127 - 15) << 23)
#define ZS_FLOAT16_LEAST_NORMAL ((127 - 14) << 23)
#define ZS_FLOAT16_OUT_OF_RANGE ((127 + 16) << 23)
#define ZS_FLOAT_INFINITY (255 << 23)
/* From 0.5 to 1, floats are as far apart as subnormal halves. */
#define ZS_FLOAT_ONE_HALF (126 << 23)

static inline zs_ints4_t zs_select4(zs_ints4_t mask, zs_ints4_t then, zs_ints4_t otherwise)
{
    return (then & mask) | (otherwise & ~mask);
}

static inline zs_floats4_t zs_float16_widen4(zs_bits4_t halves)
{
    zs_ints4_t magnitude = (zs_ints4_t)halves & 0x7fff;
    zs_ints4_t normal = (magnitude << ZS_FLOAT16_SHIFT) + ZS_FLOAT16_REBIAS;
    zs_floats4_t tiny = (zs_floats4_t)(magnitude | ZS_FLOAT_ONE_HALF) - 0.5F;
    zs_ints4_t bits = zs_select4(magnitude < 0x400, (zs_ints4_t)tiny & INT32_MAX, normal);

    bits |= (magnitude > 0x7bff) & ZS_FLOAT_INFINITY;
    return (zs_floats4_t)((halves & 0x8000) << 16 | (zs_bits4_t)bits);
}

/* To the nearest, and ties to even. A NaN becomes quiet. */
static inline zs_bits4_t zs_float16_round4(zs_floats4_t floats)
{
    zs_ints4_t magnitude = (zs_ints4_t)floats & INT32_MAX;
    zs_ints4_t kept = magnitude >> ZS_FLOAT16_SHIFT;

    /* A carry out of the fraction raises the exponent, at the very top to infinity. */
    zs_ints4_t normal = (magnitude - ZS_FLOAT16_REBIAS + 0xfff + (kept & 1)) >> ZS_FLOAT16_SHIFT;

    /* The adder rounds subnormals. */
    zs_ints4_t is_tiny = magnitude < ZS_FLOAT16_LEAST_NORMAL;
    zs_ints4_t tiny = (zs_ints4_t)((zs_floats4_t)(magnitude & is_tiny) + 0.5F) - ZS_FLOAT_ONE_HALF;

    zs_ints4_t is_huge = magnitude >= ZS_FLOAT16_OUT_OF_RANGE;
    zs_ints4_t payload = (magnitude > ZS_FLOAT_INFINITY) & (0x200 | (kept & 0x3ff));
    zs_ints4_t bits = zs_select4(is_huge, 0x7c00 | payload, zs_select4(is_tiny, tiny, normal));

    return ((zs_bits4_t)floats >> 16 & 0x8000) | (zs_bits4_t)bits;
}

static inline float zs_float16_widen(uint16_t half)
{
    const zs_bits4_t halves = {half};
    return zs_float16_widen4(halves)[0];
}

static inline uint16_t zs_float16_round(float value)
{
    const zs_floats4_t floats = {value};
    return (uint16_t)zs_float16_round4(floats)[0];
}

#endif
