# What several kinds of test share.
check_LTLIBRARIES += libzs_check.la libzs_reference.la

libzs_check_la_SOURCES = %D%/main.c %D%/unit.h
libzs_check_la_CFLAGS = $(check_cflags)
libzs_check_la_LIBADD = $(CHECK_LIBS)

# The reference is much of a large case's time.
libzs_reference_la_SOURCES = %D%/random.h %D%/reference.c %D%/reference.h
libzs_reference_la_CFLAGS = $(AM_CFLAGS) -ftree-vectorize

# The CUDA kernels need no Toolkit to run on the host. Nor do they need C++'s runtime.
if HAVE_CXX
check_LTLIBRARIES += libzs_grid.la
endif
libzs_grid_la_SOURCES = %D%/grid.cc %D%/grid.h
libzs_grid_la_CXXFLAGS = $(AM_CXXFLAGS) -O2 -fvisibility=hidden -fno-exceptions

# A Check program of one file needs only its name in a list: Automake takes NAME.c as its source,
# and links it with LDADD.
LDADD = libzs_check.la libzs_reference.la libzs_core.la
check_cflags = $(AM_CFLAGS) $(CHECK_CFLAGS)
check_objects = $(unit_tests:=.o) $(sim_tests:=.o)
$(check_objects): AM_CPPFLAGS += $(CHECK_CFLAGS)

.PHONY: gpu-check-programs list-tests test-programs

# For contrib/quickstart. In one make, and with the slow libraries first, no core waits for another.
test-programs: $(check_LTLIBRARIES) all $(check_PROGRAMS) $(check_SCRIPTS) $(check_DATA)

list-tests:
	@echo $(TESTS)

EXTRA_DIST += %D%/schedule.sh %D%/spare_time.sh
CLEANFILES += test/*.log test/computing.out
