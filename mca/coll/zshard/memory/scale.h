/* memory/ copies and reduces bytes. This is what makes a sum an average, or a step towards one. */
#ifndef ZS_MEMORY_SCALE_H
#define ZS_MEMORY_SCALE_H

#include <stdbool.h>
#include <stdint.h>

/*
 * A partial sum of integers may be too large for their type. It then has more limbs, each as wide
 * as an element, in two's complement. The lowest lies where the element would, so a sum can be
 * continued, or divided, in place. All zeroes says that there is no such sum.
 */
typedef struct {
    uint32_t spacing; /* bytes from one limb to the next higher */
    uint8_t extra_limbs;
    uint8_t inputs; /* so many of the first have them */
    bool is_output; /* then nothing is divided */
} zs_partial_t;

/*
 * A sum of reals that is not finite is taken again, of its terms times this, and so cannot
 * overflow. The divisor shrinks alike. All other sums keep their bits, and tiny terms their digits.
 */
#define ZS_SHRINK 0x1p-32F

typedef struct {
    int weight;  /* a power of two, which integers ignore */
    int divisor; /* positive */
    zs_partial_t partial;
} zs_scale_t;

#endif
