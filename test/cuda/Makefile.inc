# These add device memory, and cases of their own, to the program of test/mpi.
cuda_tests = \
	%D%/api.test \
	%D%/collectives.test \
	%D%/failures.test \
	%D%/fallbacks.test \
	%D%/halves.test \
	%D%/hosts.test \
	%D%/nccl.test \
	%D%/nonfinite.test \
	%D%/own_device.test \
	%D%/paths.test \
	%D%/promises.test \
	%D%/stream_waits.test \
	%D%/streams.test \
	%D%/teeth.test

EXTRA_DIST += $(cuda_tests) %D%/cases.sh %D%/common.sh %D%/ucx/mock.c

# Only gpu-check runs these.
EXTRA_DIST += contrib/gpu-check %D%/gpu/bench.test %D%/gpu/pytorch.test \
	%D%/gpu/sanitizer.test %D%/train.py

if HAVE_CUDA
test_mpi_suite_SOURCES += \
	%D%/harness/allocations.c \
	%D%/harness/devices.c %D%/harness/devices.h \
	%D%/harness/driver.c %D%/harness/driver.h \
	%D%/harness/holds.c %D%/harness/holds.h \
	%D%/harness/streams.c %D%/harness/streams.h \
	%D%/harness/watch.c %D%/harness/watch.h \
	%D%/cases/bits.c \
	%D%/cases/buckets.c \
	%D%/cases/busy_streams.c \
	%D%/cases/captures.c \
	%D%/cases/failures.c \
	%D%/cases/fallbacks.c \
	%D%/cases/huge.c \
	%D%/cases/late_failures.c \
	%D%/cases/lifetimes.c \
	%D%/cases/nccl.c \
	%D%/cases/network.c \
	%D%/cases/own_device.c \
	%D%/cases/paths.c \
	%D%/cases/spans.c \
	%D%/cases/stream_waits.c \
	%D%/cases/streams.c \
	%D%/cases/waits.c \
	%D%/ucx/mock.h
test_mpi_suite_CFLAGS += $(CUDA_CFLAGS)

TESTS += $(cuda_tests)

check_SCRIPTS = %D%/ucx/libucp.so.0
CLEANFILES += %D%/ucx/libucp.so.0 %D%/ucx/real.so

gpu-check-programs: plugin/mca_coll_zshard.so contrib/bench/zshard-bench test/mpi/suite \
	%D%/driver/lib/libcuda.so.1 %D%/ucx/libucp.so.0
endif

# The mock has the real library's soname, so it must depend on that by path. An empty library whose
# soname is the path makes the linker record it.
%D%/ucx/libucp.so.0: %D%/ucx/mock.c %D%/ucx/mock.h %D%/driver/stand_in.h
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && \
	$(CC) -shared -x c /dev/null -Wl,-soname,$(UCX_LIBDIR)/libucp.so.0 -o $(@D)/real.so && \
	$(CC) $(DEFS) $(UCX_CFLAGS) $(CUDA_CFLAGS) $(CPPFLAGS) $(AM_CFLAGS) $(CFLAGS) -fPIC -shared \
		$(srcdir)/%D%/ucx/mock.c $(LDFLAGS) -Wl,-soname,libucp.so.0 \
		-Wl,--no-as-needed $(@D)/real.so -ldl -o $@
