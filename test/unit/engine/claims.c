/* The guard's table. The linker sends its allocations and its steps through these wrappers. */
#include "test/unit/engine/claims_shared.h"

#include "engine/base/claims/footprint.h"

zs_test_probe_t zs_test_probe;

void *__real_malloc(size_t bytes);
void *__real_calloc(size_t count, size_t size);
bool __real_zs_walk_next(zs_walk_t *walk, zs_range_t *range);
bool __real_zs_range_skip_to(zs_range_t *range, uintptr_t address);
bool __real_zs_ranges_meet(const zs_range_t *a, const zs_range_t *b);

void *__wrap_malloc(size_t bytes)
{
    zs_test_probe.allocations++;
    return zs_test_probe.refuse_memory ? NULL : __real_malloc(bytes);
}

void *__wrap_calloc(size_t count, size_t size)
{
    zs_test_probe.allocations++;
    return zs_test_probe.refuse_memory ? NULL : __real_calloc(count, size);
}

bool __wrap_zs_walk_next(zs_walk_t *walk, zs_range_t *range)
{
    zs_test_probe.steps++;
    return __real_zs_walk_next(walk, range);
}

bool __wrap_zs_range_skip_to(zs_range_t *range, uintptr_t address)
{
    zs_test_probe.steps++;
    return __real_zs_range_skip_to(range, address);
}

bool __wrap_zs_ranges_meet(const zs_range_t *a, const zs_range_t *b)
{
    zs_test_probe.steps++;
    return __real_zs_ranges_meet(a, b);
}

Suite *zs_test_suite(void)
{
    Suite *suite = suite_create("claims");

    suite_add_tcase(suite, zs_test_claims_exact());
    suite_add_tcase(suite, zs_test_claims_cost());
    return suite;
}
