EXTRA_DIST += test/cuda/driver/.clang-tidy

if HAVE_CUDA
check_LTLIBRARIES += test/cuda/driver/libcuda.la

test_cuda_driver_libcuda_la_SOURCES = \
	test/cuda/driver/arena.c \
	test/cuda/driver/arena.h \
	test/cuda/driver/contexts.c \
	test/cuda/driver/control.c \
	test/cuda/driver/copies.c \
	test/cuda/driver/device_memory.c \
	test/cuda/driver/devices.c \
	test/cuda/driver/driver.h \
	test/cuda/driver/entry.c \
	test/cuda/driver/entry_points.def \
	test/cuda/driver/errors.c \
	test/cuda/driver/events.c \
	test/cuda/driver/grid.cc \
	test/cuda/driver/grid.h \
	test/cuda/driver/ipc_memory.c \
	test/cuda/driver/launches.c \
	test/cuda/driver/objects.c \
	test/cuda/driver/pinned_memory.c \
	test/cuda/driver/pointers.c \
	test/cuda/driver/process.c \
	test/cuda/driver/ranges.c \
	test/cuda/driver/ranges.h \
	test/cuda/driver/shared_events.c \
	test/cuda/driver/shared_events.h \
	test/cuda/driver/stand_in.h \
	test/cuda/driver/streams.c \
	test/cuda/driver/virtual_memory.c \
	test/cuda/driver/work.c \
	test/cuda/driver/work.h
test_cuda_driver_libcuda_la_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CFLAGS)
test_cuda_driver_libcuda_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden
test_cuda_driver_libcuda_la_CXXFLAGS = $(AM_CXXFLAGS) -O2 -fvisibility=hidden -fno-exceptions
# Only -rpath makes libtool build a shared library. Its state must outlast a dlclose.
test_cuda_driver_libcuda_la_LDFLAGS = -rpath /nowhere -version-info 1 \
	-Wl,-z,nodelete,-Bsymbolic-functions
test_cuda_driver_libcuda_la_LIBADD = -lpthread

check_DATA += test/cuda/driver/lib/libcuda.so.1
CLEANFILES += test/cuda/driver/lib/libcuda.so.1

check_PROGRAMS += test/cuda/driver/tests/rules
TESTS += test/cuda/driver/tests/rules

test_cuda_driver_tests_rules_SOURCES = $(unit_main) \
	test/cuda/driver/tests/calls.c \
	test/cuda/driver/tests/contexts.c \
	test/cuda/driver/tests/ipc.c \
	test/cuda/driver/tests/kernels.c \
	test/cuda/driver/tests/memory.c \
	test/cuda/driver/tests/order.c \
	test/cuda/driver/tests/rules.c \
	test/cuda/driver/tests/rules.h
test_cuda_driver_tests_rules_CFLAGS = $(AM_CFLAGS) $(CUDA_CFLAGS) $(CHECK_CFLAGS)
test_cuda_driver_tests_rules_LDFLAGS = -no-install
test_cuda_driver_tests_rules_LDADD = test/cuda/driver/libcuda.la $(CHECK_LIBS)

# A folder to itself, for LD_LIBRARY_PATH.
test/cuda/driver/lib/libcuda.so.1: test/cuda/driver/libcuda.la
	$(AM_V_GEN)$(MKDIR_P) $(@D) && ln -sf ../.libs/libcuda.so.1 $@
endif
