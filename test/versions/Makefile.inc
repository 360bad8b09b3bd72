check_PROGRAMS += %D%/plain
%C%_plain_CFLAGS = $(AM_CFLAGS) $(MPI_CFLAGS)
%C%_plain_LDADD = $(MPI_LIBS)

check_PROGRAMS += %D%/sessions/sessions
%C%_sessions_sessions_SOURCES = \
	%D%/sessions/exercise.c %D%/sessions/exercise.h \
	%D%/sessions/main.c
%C%_sessions_sessions_CFLAGS = $(AM_CFLAGS) $(MPI_CFLAGS)
%C%_sessions_sessions_LDADD = libzshard.la $(MPI_LIBS)
%C%_sessions_sessions_LDFLAGS = -no-install

# Without -rpath, libtool makes no shared object of a library that is not installed.
check_LTLIBRARIES += %D%/other_layout.la
%C%_other_layout_la_CPPFLAGS = $(mca_coll_zshard_la_CPPFLAGS)
%C%_other_layout_la_LDFLAGS = -module -avoid-version -rpath $(abs_builddir)
%C%_other_layout_la_LIBADD = -ldl

check_LTLIBRARIES += %D%/foreign_memory.la
%C%_foreign_memory_la_CPPFLAGS = $(mca_coll_zshard_la_CPPFLAGS)
%C%_foreign_memory_la_LDFLAGS = $(%C%_other_layout_la_LDFLAGS)
%C%_foreign_memory_la_LIBADD = -ldl

versions_tests = \
	%D%/foreign_memory.test \
	%D%/other_layout.test \
	%D%/other_open_mpi.test \
	%D%/other_plugin.test \
	%D%/sessions.test \
	%D%/sessions_hosts.test

TESTS += $(versions_tests)
EXTRA_DIST += $(versions_tests) %D%/refusal.sh %D%/sessions/common.sh

# configure's program, compiled here too so that warnings and the linter reach it.
check_LTLIBRARIES += libzs_ompi_layouts.la
libzs_ompi_layouts_la_SOURCES = m4/ompi_layouts.c
libzs_ompi_layouts_la_CPPFLAGS = $(mca_coll_zshard_la_CPPFLAGS)
