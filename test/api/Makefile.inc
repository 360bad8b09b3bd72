# The cases of zshard.h are part of test/mpi/suite.
test_mpi_suite_SOURCES += \
	test/api/cases/coalesced.c \
	test/api/cases/counted_bcast.c \
	test/api/cases/halves.c \
	test/api/cases/handles.c \
	test/api/cases/holds.c \
	test/api/cases/misuse.c \
	test/api/cases/nans.c \
	test/api/cases/progress_thread.c \
	test/api/cases/reducer.c \
	test/api/cases/type_tags.c
test_mpi_suite_LDADD += libzshard.la -lm
test_mpi_suite_LDFLAGS = -no-install

api_tests = \
	test/api/calls.test \
	test/api/calls_hosts.test \
	test/api/halves.test \
	test/api/library.test \
	test/api/progress_thread.test \
	test/api/progress_thread_hosts.test

TESTS += $(api_tests)
EXTRA_DIST += $(api_tests)

# library.test builds this as a user would. Here warnings and the linter reach it.
check_LTLIBRARIES += libzs_from_cxx.la
libzs_from_cxx_la_SOURCES = test/api/from_cxx.cc
libzs_from_cxx_la_CPPFLAGS = -I$(top_srcdir)/mca/coll/zshard/api $(MPI_CFLAGS) -DOMPI_SKIP_MPICXX
