/* The CUDA kernels must give the host's bytes, and touch nothing else. */
#include "test/unit/memory/device_kernels.h"

Suite *zs_test_suite(void)
{
    Suite *suite = suite_create("device kernels");
    suite_add_tcase(suite, zs_device_reductions());
    suite_add_tcase(suite, zs_device_moves());
    return suite;
}
