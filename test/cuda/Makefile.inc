# These add device memory, and cases of their own, to the program of test/mpi.
cuda_tests = \
	test/cuda/api.test \
	test/cuda/collectives.test \
	test/cuda/failures.test \
	test/cuda/fallbacks.test \
	test/cuda/halves.test \
	test/cuda/hosts.test \
	test/cuda/own_device.test \
	test/cuda/paths.test \
	test/cuda/promises.test \
	test/cuda/streams.test \
	test/cuda/teeth.test

EXTRA_DIST += $(cuda_tests) test/cuda/cases.sh test/cuda/common.sh test/cuda/ucx/mock.c

# Only gpu-check runs these.
EXTRA_DIST += contrib/gpu-check test/cuda/gpu/bench.test test/cuda/gpu/pytorch.test \
	test/cuda/gpu/sanitizer.test test/cuda/train.py

if HAVE_CUDA
test_mpi_suite_SOURCES += \
	test/cuda/harness/allocations.c \
	test/cuda/harness/devices.c \
	test/cuda/harness/devices.h \
	test/cuda/harness/driver.c \
	test/cuda/harness/driver.h \
	test/cuda/harness/holds.c \
	test/cuda/harness/holds.h \
	test/cuda/harness/watch.c \
	test/cuda/harness/watch.h \
	test/cuda/cases/bits.c \
	test/cuda/cases/buckets.c \
	test/cuda/cases/busy_streams.c \
	test/cuda/cases/failures.c \
	test/cuda/cases/fallbacks.c \
	test/cuda/cases/huge.c \
	test/cuda/cases/lifetimes.c \
	test/cuda/cases/network.c \
	test/cuda/cases/own_device.c \
	test/cuda/cases/paths.c \
	test/cuda/cases/spans.c \
	test/cuda/cases/streams.c \
	test/cuda/cases/waits.c \
	test/cuda/ucx/mock.h
test_mpi_suite_CFLAGS += $(CUDA_CFLAGS)

TESTS += $(cuda_tests)

check_SCRIPTS = test/cuda/ucx/libucp.so.0
CLEANFILES += test/cuda/ucx/libucp.so.0 test/cuda/ucx/real.so

.PHONY: gpu-check-programs
gpu-check-programs: plugin/mca_coll_zshard.so contrib/bench/zshard-bench test/mpi/suite \
	test/cuda/driver/lib/libcuda.so.1 test/cuda/ucx/libucp.so.0
endif

# The mock has the real library's soname, so it must depend on that by path. An empty library whose
# soname is the path makes the linker record it.
test/cuda/ucx/libucp.so.0: test/cuda/ucx/mock.c test/cuda/ucx/mock.h test/cuda/driver/stand_in.h
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && \
	$(CC) -shared -x c /dev/null -Wl,-soname,$(UCX_LIBDIR)/libucp.so.0 -o $(@D)/real.so && \
	$(CC) $(DEFS) $(UCX_CFLAGS) $(CUDA_CFLAGS) $(CPPFLAGS) $(AM_CFLAGS) $(CFLAGS) -fPIC -shared \
		$(srcdir)/test/cuda/ucx/mock.c $(LDFLAGS) -Wl,-soname,libucp.so.0 \
		-Wl,--no-as-needed $(@D)/real.so -ldl -o $@
