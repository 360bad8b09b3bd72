/* What holds for every call, and for the process as a whole. */
#include <cudaTypedefs.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/cuda/driver/tests/rules.h"

START_TEST(calls_fail_before_init)
{
    CUcontext context;
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_CONTEXT;
    const char *name;
    FAILS(cuCtxGetCurrent(&context), NOT_INITIALIZED);
    FAILS(cuPointerGetAttributes(1, &attribute, (void *[]){&context}, 1), NOT_INITIALIZED);
    OK(cuGetErrorName(CUDA_ERROR_NOT_READY, &name));
    ck_assert_str_eq(name, "CUDA_ERROR_NOT_READY");
}
END_TEST

START_TEST(calls_fail_without_a_context)
{
    CUdeviceptr address;
    CUdevice device;
    OK(cuInit(0));
    FAILS(cuMemAlloc(&address, 1), INVALID_CONTEXT);
    FAILS(cuCtxGetDevice(&device), INVALID_CONTEXT);
    FAILS(cuCtxPopCurrent(NULL), INVALID_CONTEXT);
}
END_TEST

START_TEST(a_forked_child_can_do_nothing_and_reports_nothing)
{
    start_on(0);
    CUdeviceptr address = on_device(0);
    pid_t child = fork();
    if (child == 0) {
        exit(cuInit(0) != CUDA_ERROR_NOT_INITIALIZED ||
             cuMemFree(address) != CUDA_ERROR_NOT_INITIALIZED);
    }
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
}
END_TEST

static void *look_up(const char *name, int version, CUdriverProcAddressQueryResult expected)
{
    void *function;
    CUdriverProcAddressQueryResult status;
    OK(cuGetProcAddress(name, &function, version, 0, &status));
    ck_assert_int_eq(status, expected);
    return function;
}

START_TEST(the_version_chooses_the_signature)
{
    const CUdriverProcAddressQueryResult found = CU_GET_PROC_ADDRESS_SUCCESS;
    ck_assert(look_up("cuCtxGetDevice", 12000, found) == (void *)cuCtxGetDevice);
    ck_assert(look_up("cuCtxGetDevice", 13000, found) == (void *)cuCtxGetDevice_v2);
    ck_assert(look_up("cuCtxSynchronize", 12000, found) == (void *)cuCtxSynchronize);
    ck_assert(look_up("cuCtxSynchronize", 13000, found) == (void *)cuCtxSynchronize_v2);
    ck_assert(!look_up("cuMemAllocAsync", 11000, CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT));
    ck_assert(!look_up("cuMemAlloc_v2", 12000, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND));

    CUcontext context;
    CUdevice device;
    OK(cuInit(0));
    OK(((PFN_cuCtxCreate_v11040)look_up("cuCtxCreate", 12000, found))(&context, NULL, 0, 0, 3));
    OK(cuCtxGetDevice(&device));
    ck_assert_int_eq(device, 3);
    OK(cuCtxDestroy(context));
}
END_TEST

START_TEST(the_nth_call_of_a_function_fails_once)
{
    CUdeviceptr address;
    start_on(0);
    zs_stand_in()->fail("cuMemAlloc", 2, CUDA_ERROR_UNKNOWN);
    OK(cuMemAlloc(&address, 1));
    new_event();
    ck_assert_ptr_null(zs_stand_in()->failed());
    FAILS(cuMemAlloc(&address, 1), UNKNOWN);
    OK(cuMemAlloc(&address, 1));
    ck_assert_str_eq(zs_stand_in()->failed(), "cuMemAlloc");
    ck_assert_uint_eq(zs_stand_in()->calls("cuMemAlloc"), 3);
    ck_assert_uint_eq(zs_stand_in()->counts().creations, 3);
}
END_TEST

START_TEST(any_call_can_fail_and_a_failed_free_frees)
{
    const char *name;
    start_on(0);
    zs_stand_in()->fail(NULL, 2, CUDA_ERROR_UNKNOWN);
    CUdeviceptr address = on_device(0);
    OK(cuGetErrorName(CUDA_SUCCESS, &name));
    FAILS(cuMemFree(address), UNKNOWN);
    ck_assert_str_eq(zs_stand_in()->failed(), "cuMemFree");
    ck_assert_uint_eq(zs_stand_in()->counts().live_objects, 0);
}
END_TEST

START_TEST(a_stale_handle_is_a_violation)
{
    start_on(0);
    CUevent stale = new_event();
    OK(cuEventDestroy(stale));
    new_event();
    FAILS(cuEventQuery(stale), INVALID_HANDLE);
    expect_violations(1);
}
END_TEST

static void call_cuda(void *result)
{
    int count;
    *(CUresult *)result = cuDeviceGetCount(&count);
}

START_TEST(a_host_callback_may_not_call_cuda)
{
    CUresult result = CUDA_SUCCESS;
    start_on(0);
    OK(cuLaunchHostFunc(NULL, call_cuda, &result));
    OK(cuStreamSynchronize(NULL));
    FAILS(result, NOT_PERMITTED);
    expect_violations(1);
}
END_TEST

static void *churn(void *context)
{
    OK(cuCtxSetCurrent(context));
    CUstream stream = new_stream();
    for (int round = 0; round < 200; round++) {
        CUdeviceptr address = on_device(0);
        OK(cuMemsetD8Async(address, round, BYTES, stream));
        OK(cuStreamSynchronize(stream));
        ck_assert_int_eq(peek(address + BYTES - 1), round);
        OK(cuMemFree(address));
    }
    return NULL;
}

START_TEST(threads_may_call_at_once)
{
    CUcontext context = start_on(0);
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) {
        ck_assert_int_eq(pthread_create(&threads[i], NULL, churn, context), 0);
    }
    for (int i = 0; i < 4; i++) {
        pthread_join(threads[i], NULL);
    }
    ck_assert_uint_eq(zs_stand_in()->counts().live_objects, 4);
}
END_TEST

void add_call_tests(TCase *tests)
{
    tcase_add_test(tests, calls_fail_before_init);
    tcase_add_test(tests, calls_fail_without_a_context);
    tcase_add_test(tests, a_forked_child_can_do_nothing_and_reports_nothing);
    tcase_add_test(tests, the_version_chooses_the_signature);
    tcase_add_test(tests, the_nth_call_of_a_function_fails_once);
    tcase_add_test(tests, any_call_can_fail_and_a_failed_free_frees);
    tcase_add_test(tests, a_stale_handle_is_a_violation);
    tcase_add_test(tests, a_host_callback_may_not_call_cuda);
    tcase_add_test(tests, threads_may_call_at_once);
}

START_TEST(a_leak_fails_the_process)
{
    start_on(0);
    new_stream();
}
END_TEST

START_TEST(a_leaked_context_fails_the_process)
{
    CUcontext context;
    OK(cuInit(0));
    OK(cuCtxCreate(&context, NULL, 0, 0));
}
END_TEST

START_TEST(a_violation_fails_the_process)
{
    start_on(0);
    CUdeviceptr address = on_device(0);
    OK(cuMemFree(address));
    FAILS(cuMemFree(address), INVALID_VALUE);
}
END_TEST

START_TEST(a_retained_primary_context_is_no_leak)
{
    start_on(0);
}
END_TEST

START_TEST(a_failing_process_keeps_its_status)
{
    start_on(0);
    new_stream();
    exit(77);
}
END_TEST

void add_exit_tests(TCase *tests)
{
    tcase_add_exit_test(tests, a_leak_fails_the_process, ZS_STAND_IN_EXIT_STATUS);
    tcase_add_exit_test(tests, a_leaked_context_fails_the_process, ZS_STAND_IN_EXIT_STATUS);
    tcase_add_exit_test(tests, a_violation_fails_the_process, ZS_STAND_IN_EXIT_STATUS);
    tcase_add_test(tests, a_retained_primary_context_is_no_leak);
    tcase_add_exit_test(tests, a_failing_process_keeps_its_status, 77);
}
