libzs_ucx_tl_la_SOURCES += \
	ucx_tl/internal.h \
	ucx_tl/library.c \
	ucx_tl/library.h \
	ucx_tl/peer.c \
	ucx_tl/segment.c \
	ucx_tl/ucx_tl.h \
	ucx_tl/worker.c
