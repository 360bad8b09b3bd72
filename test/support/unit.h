/* What the Check programs share. Each defines zs_test_suite(), and main.c runs it. */
#ifndef ZS_TEST_UNIT_H
#define ZS_TEST_UNIT_H

#include <check.h>

#include "test/support/random.h"

Suite *zs_test_suite(void);

/* For hot loops: ck_assert_msg() makes a system call even when it passes. */
#define ZS_REQUIRE(condition, ...)                                                                 \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            ck_abort_msg(__VA_ARGS__);                                                             \
        }                                                                                          \
    } while (0)

#endif
