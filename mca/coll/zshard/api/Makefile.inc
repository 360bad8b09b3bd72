lib_LTLIBRARIES += libzshard.la
include_HEADERS = mca/coll/zshard/api/zshard.h

libzshard_la_SOURCES = \
	mca/coll/zshard/api/bridge.h \
	mca/coll/zshard/api/calls.c \
	mca/coll/zshard/api/checks.c \
	mca/coll/zshard/api/checks.h \
	mca/coll/zshard/api/connect.c \
	mca/coll/zshard/api/connect.h
libzshard_la_CFLAGS = $(AM_CFLAGS) $(MPI_CFLAGS)
libzshard_la_LDFLAGS = -version-info 1:0:0 -shared -Wl,--no-undefined \
	-Wl,--version-script=$(top_srcdir)/mca/coll/zshard/api/libzshard.map
libzshard_la_LIBADD = $(MPI_LIBS) -ldl
EXTRA_libzshard_la_DEPENDENCIES = mca/coll/zshard/api/libzshard.map
EXTRA_DIST += mca/coll/zshard/api/libzshard.map

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = zshard.pc
