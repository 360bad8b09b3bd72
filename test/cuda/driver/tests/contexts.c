/* Devices, contexts and their stacks. */
#include <pthread.h>
#include <stdlib.h>

#include "test/cuda/driver/tests/rules.h"

static CUcontext current(void)
{
    CUcontext context;
    OK(cuCtxGetCurrent(&context));
    return context;
}

static void *current_of_thread(void *unused)
{
    (void)unused;
    return current();
}

START_TEST(stacks_are_per_thread)
{
    CUcontext inner = start_on(1), outer = start_on(0), popped;
    OK(cuCtxPushCurrent(inner));
    ck_assert_ptr_eq(current(), inner);

    pthread_t thread;
    void *theirs;
    ck_assert_int_eq(pthread_create(&thread, NULL, current_of_thread, NULL), 0);
    pthread_join(thread, &theirs);
    ck_assert_ptr_null(theirs);

    OK(cuCtxPopCurrent(&popped));
    ck_assert_ptr_eq(popped, inner);
    ck_assert_ptr_eq(current(), outer);
}
END_TEST

START_TEST(devices_that_had_a_context_are_remembered)
{
    int count;
    start_on(2);
    start_on(7);
    OK(cuDevicePrimaryCtxRelease(2));
    ck_assert_uint_eq(zs_stand_in()->counts().devices_with_context, 1U << 2 | 1U << 7);
    OK(cuDeviceGetCount(&count));
    ck_assert_int_eq(count, 8);
    FAILS(cuDeviceGet(&count, 8), INVALID_DEVICE);
}
END_TEST

START_TEST(the_last_release_ends_a_primary_context)
{
    unsigned flags;
    int active;
    start_on(0);
    start_on(0);
    for (int retains = 1; retains >= 0; retains--) {
        OK(cuDevicePrimaryCtxRelease(0));
        OK(cuDevicePrimaryCtxGetState(0, &flags, &active));
        ck_assert_int_eq(active, retains);
    }
    FAILS(cuDevicePrimaryCtxRelease(0), INVALID_CONTEXT);
    expect_violations(1);
}
END_TEST

START_TEST(a_reset_frees_all_and_keeps_the_handle)
{
    static char registered[BYTES];
    CUcontext context = start_on(0);
    CUstream stream = new_stream();
    CUdeviceptr address = pinned(0);
    unsigned long long id;
    on_device(0);
    new_event();
    load_kernel("zs_move");
    OK(cuMemHostRegister(registered, BYTES, 0));
    ck_assert_uint_eq(zs_stand_in()->counts().pinned_bytes, 2UL * BYTES);

    OK(cuDevicePrimaryCtxReset(0));
    ck_assert_uint_eq(zs_stand_in()->counts().live_objects, 0);
    ck_assert_uint_eq(zs_stand_in()->counts().pinned_bytes, 0);
    FAILS(cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, address), INVALID_VALUE);
    FAILS(cuMemAlloc(&address, 1), CONTEXT_IS_DESTROYED);

    ck_assert_ptr_eq(start_on(0), context);
    FAILS(cuStreamQuery(stream), INVALID_HANDLE);
    expect_violations(1);
}
END_TEST

START_TEST(a_destroyed_context_is_popped_and_its_handle_used_again)
{
    CUcontext primary = start_on(0), first, second;
    OK(cuCtxCreate(&first, NULL, 0, 1));
    on_device(0);
    OK(cuCtxDestroy(first));
    ck_assert_ptr_eq(current(), primary);
    ck_assert_uint_eq(zs_stand_in()->counts().live_objects, 0);
    FAILS(cuCtxPushCurrent(first), INVALID_CONTEXT);
    expect_violations(1);

    OK(cuCtxCreate(&second, NULL, 0, 2));
    ck_assert_ptr_eq(second, first);
    OK(cuCtxDestroy(second));
}
END_TEST

START_TEST(peer_access_can_be_denied)
{
    int can;
    setenv("ZS_STAND_IN_DENY_PEERS", "1", 1);
    CUcontext peer = start_on(1);
    start_on(0);
    OK(cuDeviceCanAccessPeer(&can, 0, 1));
    ck_assert(!can);
    FAILS(cuCtxEnablePeerAccess(peer, 0), PEER_ACCESS_UNSUPPORTED);
    zs_stand_in()->deny_peers(false);
    OK(cuCtxEnablePeerAccess(peer, 0));
    FAILS(cuCtxEnablePeerAccess(peer, 0), PEER_ACCESS_ALREADY_ENABLED);
}
END_TEST

START_TEST(sabotage_leaves_the_stack_alone)
{
    setenv("ZS_STAND_IN_SABOTAGE", "context-stack", 1);
    CUcontext other = start_on(1), context = start_on(0);
    OK(cuCtxPushCurrent(other));
    ck_assert_ptr_eq(current(), context);
    OK(cuCtxPopCurrent(NULL));
    ck_assert_ptr_eq(current(), context);
}
END_TEST

void add_context_tests(TCase *tests)
{
    tcase_add_test(tests, stacks_are_per_thread);
    tcase_add_test(tests, devices_that_had_a_context_are_remembered);
    tcase_add_test(tests, the_last_release_ends_a_primary_context);
    tcase_add_test(tests, a_reset_frees_all_and_keeps_the_handle);
    tcase_add_test(tests, a_destroyed_context_is_popped_and_its_handle_used_again);
    tcase_add_test(tests, peer_access_can_be_denied);
    tcase_add_test(tests, sabotage_leaves_the_stack_alone);
}
