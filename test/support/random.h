/* A seeded linear congruential generator, so that a failure repeats on any machine. */
#ifndef ZS_TEST_RANDOM_H
#define ZS_TEST_RANDOM_H

#include <stddef.h>
#include <stdint.h>

static inline uint32_t zs_test_random(uint64_t *state)
{
    *state = *state * UINT64_C(6364136223846793005) + 1;
    return (uint32_t)(*state >> 32);
}

static inline void zs_test_random_bytes(uint64_t *state, void *to, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++) {
        ((unsigned char *)to)[i] = (unsigned char)zs_test_random(state);
    }
}

#endif
