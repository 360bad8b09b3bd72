libzs_core_la_SOURCES += \
	%D%/bfloat16.h \
	%D%/buffer.c %D%/buffer.h \
	%D%/device.h \
	%D%/digest.c \
	%D%/element.c %D%/element.h \
	%D%/float16.h \
	%D%/layout.c %D%/layout.h \
	%D%/limit.h \
	%D%/location.c %D%/location.h \
	%D%/memory.h \
	%D%/nccl.h \
	%D%/order.h \
	%D%/pack.c \
	%D%/quad.h \
	%D%/rank_set.h \
	%D%/remote.c %D%/remote.h \
	%D%/scale.h \
	%D%/trap.c %D%/trap.h \
	%D%/host/avx2.c \
	%D%/host/avx512.c \
	%D%/host/choice.c \
	%D%/host/formats.h \
	%D%/host/integer_means.c \
	%D%/host/mean_kernels.h \
	%D%/host/mean_loops.h \
	%D%/host/neon.c \
	%D%/host/partial_loops.h \
	%D%/host/portable.c \
	%D%/host/refill_loops.h \
	%D%/host/scalar_kernels.c %D%/host/scalar_kernels.h \
	%D%/host/tables.h \
	%D%/host/vector.h \
	%D%/host/vector_kernels.h \
	%D%/host/vector_loops.h
