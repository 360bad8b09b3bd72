# The cases of zshard.h are part of test/mpi/suite.
test_mpi_suite_SOURCES += \
	test/api/cases/coalesced.c \
	test/api/cases/counted_bcast.c \
	test/api/cases/halves.c \
	test/api/cases/handles.c \
	test/api/cases/holds.c \
	test/api/cases/misuse.c \
	test/api/cases/progress_thread.c \
	test/api/cases/reducer.c
test_mpi_suite_LDADD += libzshard.la
test_mpi_suite_LDFLAGS = -no-install

api_tests = \
	test/api/calls.test \
	test/api/calls_hosts.test \
	test/api/halves.test \
	test/api/library.test \
	test/api/progress_thread.test \
	test/api/progress_thread_hosts.test

TESTS += $(api_tests)
EXTRA_DIST += $(api_tests) test/api/from_cxx.cc
