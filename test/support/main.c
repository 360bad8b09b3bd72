/* Check's own variables apply: CK_RUN_CASE, CK_VERBOSITY, and CK_FORK=no for a debugger. */
#include <malloc.h>
#include <stdlib.h>

#include "test/support/unit.h"

int main(void)
{
    /* Check's four seconds are too few under a sanitizer, an emulator or a busy machine. */
    setenv("CK_DEFAULT_TIMEOUT", "120", 0);
    /* Faulting freed buffers in again would take a third of a simulated world's time. */
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 256 << 20);

    SRunner *runner = srunner_create(zs_test_suite());
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
