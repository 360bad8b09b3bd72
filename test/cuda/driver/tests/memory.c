/* Each kind of memory, and what the driver tells about it. */
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "test/cuda/driver/tests/rules.h"

typedef struct {
    unsigned type, is_managed;
    CUcontext context;
    int device;
    unsigned long long id;
} attributes_t;

static attributes_t attributes_of(CUdeviceptr address)
{
    CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_IS_MANAGED, CU_POINTER_ATTRIBUTE_CONTEXT,
                                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                   CU_POINTER_ATTRIBUTE_BUFFER_ID};
    attributes_t told;
    memset(&told, 0xff, sizeof told);
    void *values[] = {&told.type, &told.is_managed, &told.context, &told.device, &told.id};
    OK(cuPointerGetAttributes(5, asked, values, address));
    return told;
}

static void expect_device_without_context(CUdeviceptr address, CUdevice device)
{
    CUipcMemHandle handle;
    attributes_t told = attributes_of(address);
    ck_assert_uint_eq(told.type, CU_MEMORYTYPE_DEVICE);
    ck_assert_int_eq(told.device, device);
    ck_assert_ptr_null(told.context);
    FAILS(cuIpcGetMemHandle(&handle, address), INVALID_VALUE);
}

START_TEST(the_host_cannot_touch_device_memory)
{
    start_on(0);
    signal(SIGSEGV, SIG_DFL); /* a sanitizer would catch it */
    (void)*(volatile char *)on_device(0);
}
END_TEST

START_TEST(only_the_single_query_fails_on_an_unknown_pointer)
{
    unsigned type;
    OK(cuInit(0));
    attributes_t told = attributes_of((uintptr_t)&type);
    ck_assert(!told.type && !told.is_managed && !told.context && !told.device && !told.id);
    FAILS(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (uintptr_t)&type),
          INVALID_VALUE);
}
END_TEST

START_TEST(attributes_need_no_current_context)
{
    CUcontext context = start_on(3);
    CUdeviceptr device = on_device(0), host = pinned(0), managed;
    OK(cuMemAllocManaged(&managed, BYTES, CU_MEM_ATTACH_GLOBAL));
    *(char *)managed = 1;
    OK(cuCtxSetCurrent(NULL));

    attributes_t told = attributes_of(device + BYTES - 1);
    ck_assert(told.type == CU_MEMORYTYPE_DEVICE && told.context == context && told.device == 3);
    ck_assert(!told.is_managed && attributes_of(managed).is_managed);
    told = attributes_of(host);
    ck_assert(told.type == CU_MEMORYTYPE_HOST && told.context == context && told.id != 0);
    ck_assert_uint_eq(attributes_of(device + BYTES).type, 0);
}
END_TEST

START_TEST(addresses_are_used_again_and_ids_are_not)
{
    start_on(0);
    CUdeviceptr first = on_device(0), second;
    unsigned long long id = attributes_of(first).id;
    OK(cuMemFree(first));
    OK(cuMemAlloc(&second, BYTES));
    ck_assert_uint_eq(second, first);
    ck_assert_uint_ne(attributes_of(second).id, id);
    ck_assert_int_ne(peek(second), 0);
    ck_assert_uint_eq(zs_stand_in()->counts().device_synchronisations, 1);
}
END_TEST

START_TEST(a_device_runs_out_of_memory)
{
    size_t available, total;
    CUdeviceptr address;
    zs_stand_in()->limit_memory(0, BYTES + 1);
    start_on(0);
    on_device(0);
    OK(cuMemGetInfo(&available, &total));
    ck_assert(available == 1 && total == BYTES + 1);
    FAILS(cuMemAlloc(&address, 2), OUT_OF_MEMORY);
    OK(cuMemAlloc(&address, 1));
}
END_TEST

START_TEST(pool_memory_has_no_context_and_outlives_one)
{
    CUdeviceptr address;
    start_on(2);
    OK(cuMemAllocAsync(&address, BYTES, NULL));
    expect_device_without_context(address, 2);
    OK(cuDevicePrimaryCtxReset(2));
    start_on(2);
    OK(cuMemsetD8Async(address, 1, BYTES, NULL));
    OK(cuMemFreeAsync(address, NULL));
    ck_assert_uint_eq(attributes_of(address).type, 0);
    OK(cuStreamSynchronize(NULL));
    ck_assert_uint_eq(zs_stand_in()->counts().device_bytes[2], 0);
}
END_TEST

START_TEST(pool_memory_exists_only_in_stream_order)
{
    CUdeviceptr address;
    start_on(0);
    CUstream allocating = new_stream(), other = new_stream();
    OK(cuMemAllocAsync(&address, BYTES, allocating));
    OK(cuMemsetD8Async(address, 1, BYTES, other));
    OK(cuMemFreeAsync(address, allocating));
    if (_i == 1) {
        OK(cuStreamSynchronize(allocating));
    }
    FAILS(cuStreamSynchronize(other), ILLEGAL_ADDRESS);
    expect_violations(1);
}
END_TEST

START_TEST(virtual_memory_has_no_context_and_needs_a_grant)
{
    const CUmemLocation location = {CU_MEM_LOCATION_TYPE_DEVICE, 1};
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
    size_t granule;
    CUdeviceptr base;
    start_on(1);
    OK(cuMemGetAllocationGranularity(&granule, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    OK(cuMemAddressReserve(&base, 2 * granule, 0, 0, 0));
    for (size_t i = 0; i < 2; i++) {
        CUmemGenericAllocationHandle handle;
        OK(cuMemCreate(&handle, granule, &properties, 0));
        OK(cuMemMap(base + i * granule, granule, 0, handle, 0));
        FAILS(cuMemMap(base, granule, 0, handle, 0), INVALID_VALUE);
        OK(cuMemRelease(handle));
    }
    expect_device_without_context(base, 1);
    FAILS(cuMemsetD8(base, 1, 1), INVALID_VALUE);

    OK(cuMemSetAccess(base, 2 * granule,
                      &(CUmemAccessDesc){location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE}, 1));
    CUdeviceptr across = base + granule - BYTES / 2, back = pinned(0);
    OK(cuMemcpy(across, pinned(7), BYTES));
    OK(copy_by_kernel(back, across, BYTES));
    ck_assert(peek(back) == 7 && peek(back + BYTES - 1) == 7);

    FAILS(cuMemUnmap(base, granule / 2), INVALID_VALUE);
    FAILS(cuMemAddressFree(base, 2 * granule), INVALID_VALUE);
    OK(cuMemUnmap(base, 2 * granule));
    OK(cuMemAddressFree(base, 2 * granule));
    ck_assert_uint_eq(zs_stand_in()->counts().device_bytes[1], 0);
}
END_TEST

START_TEST(registrations_may_not_overlap)
{
    int segment = shmget(IPC_PRIVATE, 2UL * BYTES, 0600);
    char *memory = shmat(segment, NULL, 0);
    shmctl(segment, IPC_RMID, NULL);
    start_on(0);
    OK(cuMemHostRegister(memory + BYTES, BYTES, CU_MEMHOSTREGISTER_PORTABLE));
    FAILS(cuMemHostRegister(memory, BYTES + 1, 0), HOST_MEMORY_ALREADY_REGISTERED);
    OK(cuMemHostRegister(memory, BYTES, 0));
    OK(copy_by_kernel((uintptr_t)memory, on_device(9), BYTES));
    ck_assert_int_eq(memory[BYTES - 1], 9);
    FAILS(cuMemHostUnregister(memory + 1), HOST_MEMORY_NOT_REGISTERED);
    OK(cuMemHostUnregister(memory));
}
END_TEST

START_TEST(registered_memory_must_stay_mapped)
{
    start_on(0);
    void *memory = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    OK(cuMemHostRegister(memory, BYTES, 0));
    munmap(memory, BYTES);
    OK(cuMemHostUnregister(memory));
    expect_violations(1);
}
END_TEST

START_TEST(copies_keep_to_their_bounds_and_direction)
{
    start_on(0);
    CUdeviceptr device = on_device(0), host = pinned(0);
    FAILS(cuMemcpyAsync(device + 1, host, BYTES, NULL), INVALID_VALUE);
    FAILS(cuMemcpyAsync(device, host + 1, BYTES, NULL), INVALID_VALUE);
    FAILS(cuMemcpyAsync(device, device + 1, 2, NULL), INVALID_VALUE);
    expect_violations(3);
    FAILS(cuMemcpyHtoDAsync(host, (void *)device, 1, NULL), INVALID_VALUE);
    ck_assert_ptr_null(zs_stand_in()->translate(device + 1, BYTES));
}
END_TEST

void add_memory_tests(TCase *tests)
{
    tcase_add_test_raise_signal(tests, the_host_cannot_touch_device_memory, SIGSEGV);
    tcase_add_test(tests, only_the_single_query_fails_on_an_unknown_pointer);
    tcase_add_test(tests, attributes_need_no_current_context);
    tcase_add_test(tests, addresses_are_used_again_and_ids_are_not);
    tcase_add_test(tests, a_device_runs_out_of_memory);
    tcase_add_test(tests, pool_memory_has_no_context_and_outlives_one);
    tcase_add_loop_test(tests, pool_memory_exists_only_in_stream_order, 0, 2);
    tcase_add_test(tests, virtual_memory_has_no_context_and_needs_a_grant);
    tcase_add_test(tests, registrations_may_not_overlap);
    tcase_add_test(tests, registered_memory_must_stay_mapped);
    tcase_add_test(tests, copies_keep_to_their_bounds_and_direction);
}
