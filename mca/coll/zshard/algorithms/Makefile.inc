libzs_core_la_SOURCES += \
	%D%/algorithm.h \
	%D%/allgather.c \
	%D%/allreduce_sharded.c \
	%D%/allreduce_whole.c \
	%D%/barrier.c \
	%D%/bcast.c \
	%D%/collective.h \
	%D%/doubling.c %D%/doubling.h \
	%D%/lane.c %D%/lane.h \
	%D%/large_elements.c \
	%D%/partial_sums.h \
	%D%/patterns/hosts.c %D%/patterns/hosts.h \
	%D%/patterns/shards.h \
	%D%/pipe.h \
	%D%/pipeline.c %D%/pipeline.h \
	%D%/plan.h \
	%D%/reduce_scatter.c \
	%D%/reduction.c %D%/reduction.h \
	%D%/ring.c %D%/ring.h \
	%D%/ring_phase.c \
	%D%/stores.c %D%/stores.h \
	%D%/swap.c \
	%D%/task.h \
	%D%/widened.c %D%/widened.h
