libzs_core_la_SOURCES += \
	mca/coll/zshard/memory/bfloat16.h \
	mca/coll/zshard/memory/buffer.c \
	mca/coll/zshard/memory/buffer.h \
	mca/coll/zshard/memory/device.h \
	mca/coll/zshard/memory/element.c \
	mca/coll/zshard/memory/element.h \
	mca/coll/zshard/memory/float16.h \
	mca/coll/zshard/memory/half_loops.h \
	mca/coll/zshard/memory/host.c \
	mca/coll/zshard/memory/host.h \
	mca/coll/zshard/memory/host_avx2.c \
	mca/coll/zshard/memory/host_avx512.c \
	mca/coll/zshard/memory/host_neon.c \
	mca/coll/zshard/memory/host_portable.c \
	mca/coll/zshard/memory/layout.c \
	mca/coll/zshard/memory/layout.h \
	mca/coll/zshard/memory/mean_kernels.h \
	mca/coll/zshard/memory/mean_loops.h \
	mca/coll/zshard/memory/memory.h \
	mca/coll/zshard/memory/order.h \
	mca/coll/zshard/memory/pack.c \
	mca/coll/zshard/memory/refill_loops.h \
	mca/coll/zshard/memory/scalar_kernels.c \
	mca/coll/zshard/memory/scalar_kernels.h \
	mca/coll/zshard/memory/vector.h \
	mca/coll/zshard/memory/vector_kernels.h \
	mca/coll/zshard/memory/vector_loops.h
