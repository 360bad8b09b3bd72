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

dist_man_MANS += \
	mca/coll/zshard/api/man/MPIX_Zshard_allgather_coalesced.3 \
	mca/coll/zshard/api/man/MPIX_Zshard_bcast.3 \
	mca/coll/zshard/api/man/MPIX_Zshard_bcast_coalesced.3 \
	mca/coll/zshard/api/man/MPIX_Zshard_datatype.3 \
	mca/coll/zshard/api/man/MPIX_Zshard_guard_hold.3 \
	mca/coll/zshard/api/man/MPIX_Zshard_guard_release.3 \
	mca/coll/zshard/api/man/MPIX_Zshard_last_error.3 \
	mca/coll/zshard/api/man/MPIX_Zshard_op.3 \
	mca/coll/zshard/api/man/MPIX_Zshard_reduce_scatter_coalesced.3 \
	mca/coll/zshard/api/man/MPIX_Zshard_reducer_add.3 \
	mca/coll/zshard/api/man/MPIX_Zshard_reducer_create.3 \
	mca/coll/zshard/api/man/MPIX_Zshard_reducer_flush.3 \
	mca/coll/zshard/api/man/MPIX_Zshard_reducer_free.3 \
	mca/coll/zshard/api/man/MPIX_Zshard_serves.3 \
	mca/coll/zshard/api/man/MPIX_Zshard_set_stream.3 \
	mca/coll/zshard/api/man/MPIX_Zshard_set_type_tag.3 \
	mca/coll/zshard/api/man/MPIX_Zshard_wait_for.3 \
	mca/coll/zshard/api/man/zshard.3
