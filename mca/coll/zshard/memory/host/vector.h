/*
 * memory/ copies and reduces bytes. These are the vectors of one instruction set, whose file first
 * defines ZS_VECTOR_BYTES and, if the set is not the compiler's baseline, ZS_TARGET.
 */
#ifndef ZS_MEMORY_HOST_VECTOR_H
#define ZS_MEMORY_HOST_VECTOR_H

#include <stdint.h>
#include <string.h>

#ifndef ZS_TARGET
#define ZS_TARGET
#endif

#define ZS_INLINE static inline __attribute__((always_inline)) ZS_TARGET

#define ZS_NARROW_BYTES 16

/* Untyped bits: an operation casts them to its own lanes, so the loops need not know the type. */
typedef uint64_t zs_wide_t __attribute__((vector_size(ZS_VECTOR_BYTES)));
typedef uint64_t zs_narrow_t __attribute__((vector_size(ZS_NARROW_BYTES)));
/* The 16-bit reals that make one zs_wide_t of floats. */
typedef uint64_t zs_halves_t __attribute__((vector_size(ZS_VECTOR_BYTES / 2)));
/* The bits of those floats, or the halves, each in the low bits of a lane. */
typedef uint32_t zs_words_t __attribute__((vector_size(ZS_VECTOR_BYTES)));

typedef zs_wide_t zs_unaligned_t __attribute__((aligned(1), may_alias));
typedef zs_halves_t zs_unaligned_halves_t __attribute__((aligned(1), may_alias));

ZS_INLINE zs_wide_t load_wide(const char *from)
{
    return *(const zs_unaligned_t *)from;
}

ZS_INLINE void store_wide(char *to, zs_wide_t value)
{
    *(zs_unaligned_t *)to = value;
}

/*
 * `bytes` is a constant power of two. The other lanes are zero, on which no operation raises an
 * exception. Copying straight into a zeroed vector would make GCC go through the stack.
 */
ZS_INLINE zs_narrow_t load_narrow(const char *from, size_t bytes)
{
    if (bytes == ZS_NARROW_BYTES) {
        zs_narrow_t value;
        memcpy(&value, from, sizeof(value));
        return value;
    }
    uint64_t low = 0;
    memcpy(&low, from, bytes < sizeof(low) ? bytes : sizeof(low));
    return (zs_narrow_t){low, 0};
}

ZS_INLINE void store_narrow(char *to, zs_narrow_t value, size_t bytes)
{
    if (bytes == ZS_NARROW_BYTES) {
        memcpy(to, &value, sizeof(value));
    } else {
        uint64_t low = value[0];
        memcpy(to, &low, bytes < sizeof(low) ? bytes : sizeof(low));
    }
}

#endif
