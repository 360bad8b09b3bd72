/* What the Check programs share. Each defines zs_test_suite(), and main.c runs it. */
#ifndef ZS_TEST_UNIT_H
#define ZS_TEST_UNIT_H

#include <check.h>
#include <stddef.h>
#include <stdint.h>

Suite *zs_test_suite(void);

/* A seeded linear congruential generator, so that a failure repeats on any machine. */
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

/* For hot loops: ck_assert_msg() makes a system call even when it passes. */
#define ZS_REQUIRE(condition, ...)                                                                 \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            ck_abort_msg(__VA_ARGS__);                                                             \
        }                                                                                          \
    } while (0)

#endif
