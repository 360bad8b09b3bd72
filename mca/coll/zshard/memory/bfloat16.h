/*
 * memory/ copies and reduces bytes. A bfloat16 is the upper half of a float. These convert it with
 * integers alone, since the CPUs' own instructions flush subnormals to zero.
 */
#ifndef ZS_MEMORY_BFLOAT16_H
#define ZS_MEMORY_BFLOAT16_H

#include <stdint.h>
#include <string.h>

/*
 * On a float's bits, or a vector of them. To the nearest, and ties to even: a carry out of the
 * fraction raises the exponent, at the very top to infinity. It could turn a NaN into a number, so
 * that is cut short instead, and made quiet.
 */
#define ZS_BFLOAT16_OF_NUMBER(bits) (((bits) + 0x7fff + ((bits) >> 16 & 1)) >> 16)
#define ZS_BFLOAT16_OF_NAN(bits) ((bits) >> 16 | 0x40)
#define ZS_FLOAT_IS_NAN(bits) (((bits)&0x7fffffff) > 0x7f800000)

static inline float zs_bfloat16_widen(uint16_t half)
{
    uint32_t bits = (uint32_t)half << 16;
    float value;

    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint16_t zs_bfloat16_round(float value)
{
    uint32_t bits;

    memcpy(&bits, &value, sizeof bits);
    return (uint16_t)(ZS_FLOAT_IS_NAN(bits) ? ZS_BFLOAT16_OF_NAN(bits)
                                            : ZS_BFLOAT16_OF_NUMBER(bits));
}

#endif
