check_PROGRAMS += test/versions/plain
test_versions_plain_SOURCES = test/versions/plain.c
test_versions_plain_CFLAGS = $(AM_CFLAGS) $(MPI_CFLAGS)
test_versions_plain_LDADD = $(MPI_LIBS)

check_PROGRAMS += test/versions/sessions/sessions
test_versions_sessions_sessions_SOURCES = \
	test/versions/sessions/exercise.c \
	test/versions/sessions/exercise.h \
	test/versions/sessions/main.c
test_versions_sessions_sessions_CFLAGS = $(AM_CFLAGS) $(MPI_CFLAGS)
test_versions_sessions_sessions_LDADD = libzshard.la $(MPI_LIBS)
test_versions_sessions_sessions_LDFLAGS = -no-install

# Without -rpath, libtool makes no shared object of a library that is not installed.
check_LTLIBRARIES += test/versions/other_layout.la
test_versions_other_layout_la_SOURCES = test/versions/other_layout.c
test_versions_other_layout_la_CPPFLAGS = $(mca_coll_zshard_la_CPPFLAGS)
test_versions_other_layout_la_LDFLAGS = -module -avoid-version -rpath $(abs_builddir)
test_versions_other_layout_la_LIBADD = -ldl

check_LTLIBRARIES += test/versions/foreign_memory.la
test_versions_foreign_memory_la_SOURCES = test/versions/foreign_memory.c
test_versions_foreign_memory_la_CPPFLAGS = $(mca_coll_zshard_la_CPPFLAGS)
test_versions_foreign_memory_la_LDFLAGS = $(test_versions_other_layout_la_LDFLAGS)
test_versions_foreign_memory_la_LIBADD = -ldl

versions_tests = \
	test/versions/foreign_memory.test \
	test/versions/other_layout.test \
	test/versions/other_open_mpi.test \
	test/versions/other_plugin.test \
	test/versions/sessions.test \
	test/versions/sessions_hosts.test

TESTS += $(versions_tests)
EXTRA_DIST += $(versions_tests) test/versions/refusal.sh test/versions/sessions/common.sh

# configure's program, compiled here too so that warnings and the linter reach it.
check_LTLIBRARIES += libzs_ompi_layouts.la
libzs_ompi_layouts_la_SOURCES = m4/ompi_layouts.c
libzs_ompi_layouts_la_CPPFLAGS = $(mca_coll_zshard_la_CPPFLAGS)
