libzs_ucx_tl_la_SOURCES += \
	ucx_tl/access.c \
	ucx_tl/access.h \
	ucx_tl/defaults.c \
	ucx_tl/interfaces.c \
	ucx_tl/interfaces.h \
	ucx_tl/internal.h \
	ucx_tl/library.c \
	ucx_tl/library.h \
	ucx_tl/link.c \
	ucx_tl/net.c \
	ucx_tl/net.h \
	ucx_tl/net_internal.h \
	ucx_tl/peer.c \
	ucx_tl/room.c \
	ucx_tl/ports.c \
	ucx_tl/segment.c \
	ucx_tl/survey.c \
	ucx_tl/survey.h \
	ucx_tl/transfer.c \
	ucx_tl/ucx_tl.h \
	ucx_tl/unmaps.c \
	ucx_tl/worker.c
