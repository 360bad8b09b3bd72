unit_tests = test/unit/cgroup test/unit/kernels test/unit/layout test/unit/topology
unit_tests += test/unit/claims test/unit/halves test/unit/reduction test/unit/refills
unit_tests += test/unit/patch test/unit/stores
unit_tests += test/unit/interfaces
unit_main = test/unit/main.c test/unit/unit.h

check_PROGRAMS += $(unit_tests)
TESTS += $(unit_tests)

test_unit_cgroup_SOURCES = $(unit_main) test/unit/cgroup.c
test_unit_cgroup_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
test_unit_cgroup_LDADD = libzs_core.la $(CHECK_LIBS)

test_unit_claims_SOURCES = $(unit_main) test/unit/claims.c test/unit/claims_shared.h \
	test/unit/claims_cost.c test/unit/claims_exact.c
test_unit_claims_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
test_unit_claims_LDFLAGS = -Wl,--wrap=malloc,--wrap=calloc \
	-Wl,--wrap=zs_walk_next,--wrap=zs_range_skip_to,--wrap=zs_ranges_meet
test_unit_claims_LDADD = libzs_core.la $(CHECK_LIBS)

test_unit_halves_SOURCES = $(unit_main) test/unit/halves.c \
	test/unit/reference.c test/unit/reference.h
test_unit_halves_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
test_unit_halves_LDADD = libzs_core.la $(CHECK_LIBS)

test_unit_interfaces_SOURCES = $(unit_main) test/unit/interfaces.c
test_unit_interfaces_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
test_unit_interfaces_LDFLAGS = -Wl,--wrap=fopen,--wrap=access
test_unit_interfaces_LDADD = libzs_ucx_tl.la $(CHECK_LIBS)

test_unit_kernels_SOURCES = $(unit_main) test/unit/kernels.c \
	test/unit/reference.c test/unit/reference.h
test_unit_kernels_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
test_unit_kernels_LDADD = libzs_core.la $(CHECK_LIBS)

test_unit_layout_SOURCES = $(unit_main) test/unit/layout.c
test_unit_layout_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
test_unit_layout_LDADD = libzs_core.la $(CHECK_LIBS)

test_unit_patch_SOURCES = $(unit_main) test/unit/patch.c mca/coll/zshard/component/base/patch.c
test_unit_patch_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
test_unit_patch_LDADD = $(CHECK_LIBS)

test_unit_reduction_SOURCES = $(unit_main) test/unit/reduction.c
test_unit_reduction_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
test_unit_reduction_LDADD = libzs_core.la $(CHECK_LIBS)

test_unit_refills_SOURCES = $(unit_main) test/unit/refills.c \
	test/unit/reference.c test/unit/reference.h
test_unit_refills_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
test_unit_refills_LDADD = libzs_core.la $(CHECK_LIBS)

test_unit_stores_SOURCES = $(unit_main) test/unit/stores.c
test_unit_stores_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
test_unit_stores_LDFLAGS = -Wl,--wrap=clock_gettime
test_unit_stores_LDADD = libzs_core.la $(CHECK_LIBS)

test_unit_topology_SOURCES = $(unit_main) test/unit/topology.c
test_unit_topology_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
test_unit_topology_LDADD = libzs_core.la $(CHECK_LIBS)

# The kernels need no Toolkit to run on the host.
if HAVE_CXX
check_PROGRAMS += test/unit/device_kernels
TESTS += test/unit/device_kernels
endif
test_unit_device_kernels_SOURCES = $(unit_main) \
	test/unit/device_grid.cc \
	test/unit/device_grid.h \
	test/unit/device_kernels.c \
	test/unit/device_kernels.h \
	test/unit/device_moves.c \
	test/unit/device_reductions.c \
	test/unit/reference.c \
	test/unit/reference.h
test_unit_device_kernels_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
test_unit_device_kernels_CXXFLAGS = $(AM_CXXFLAGS) $(CHECK_CFLAGS)
# CFLAGS may name a sanitizer, whose runtime the C objects need.
test_unit_device_kernels_LDFLAGS = $(CFLAGS)
test_unit_device_kernels_LDADD = libzs_core.la $(CHECK_LIBS)
