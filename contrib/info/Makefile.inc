bin_PROGRAMS += contrib/info/zshard-info
dist_man_MANS += contrib/info/zshard-info.1
contrib_info_zshard_info_SOURCES = \
	contrib/info/checks.h \
	contrib/info/child.c \
	contrib/info/child.h \
	contrib/info/component.c \
	contrib/info/cuda.c \
	contrib/info/installation.c \
	contrib/info/installation.h \
	contrib/info/main.c \
	contrib/info/open_mpi.c \
	contrib/info/open_mpi.h \
	contrib/info/report.c \
	contrib/info/report.h \
	contrib/info/search_path.c \
	contrib/info/search_path.h \
	contrib/info/shared_memory.c \
	contrib/info/start.c \
	contrib/info/ucx.c
contrib_info_zshard_info_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS) \
	-DZS_BINDIR=\"$(bindir)\" -DZS_COMPONENTDIR=\"$(componentdir)\" \
	-DZS_UCX_LIBDIR=\"$(UCX_LIBDIR)\" -DZS_CUDA_CODE=\"$(CUDA_CODE)\"
# It uses none of the core's hwloc, and must start where that is missing.
contrib_info_zshard_info_LDFLAGS = -Wl,--as-needed
contrib_info_zshard_info_LDADD = libzs_ucx_survey.la libzs_cuda_survey.la \
	libzs_ucx_tl.la libzs_cuda.la libzs_core.la

# They hold what configure chose.
$(contrib_info_zshard_info_OBJECTS): Makefile

# The parts that need UCX's or CUDA's headers lie in those rooms, but stay out of the component.
noinst_LTLIBRARIES += libzs_ucx_survey.la libzs_cuda_survey.la

libzs_ucx_survey_la_SOURCES = ucx_tl/survey.c ucx_tl/survey.h
libzs_ucx_survey_la_CPPFLAGS = $(libzs_ucx_tl_la_CPPFLAGS)

libzs_cuda_survey_la_SOURCES = mca/coll/zshard/memory/cuda/survey.h
libzs_cuda_survey_la_CPPFLAGS = $(libzs_cuda_la_CPPFLAGS)
if HAVE_CUDA
libzs_cuda_survey_la_SOURCES += mca/coll/zshard/memory/cuda/survey.c
else
libzs_cuda_survey_la_SOURCES += mca/coll/zshard/memory/cuda/survey_absent.c
endif
