libzs_core_la_SOURCES += \
	mca/coll/zshard/algorithms/algorithm.h \
	mca/coll/zshard/algorithms/allgather.c \
	mca/coll/zshard/algorithms/allreduce_sharded.c \
	mca/coll/zshard/algorithms/allreduce_whole.c \
	mca/coll/zshard/algorithms/barrier.c \
	mca/coll/zshard/algorithms/bcast.c \
	mca/coll/zshard/algorithms/doubling.c \
	mca/coll/zshard/algorithms/doubling.h \
	mca/coll/zshard/algorithms/hosts.c \
	mca/coll/zshard/algorithms/hosts.h \
	mca/coll/zshard/algorithms/lane.c \
	mca/coll/zshard/algorithms/lane.h \
	mca/coll/zshard/algorithms/large_elements.c \
	mca/coll/zshard/algorithms/pipeline.c \
	mca/coll/zshard/algorithms/pipeline.h \
	mca/coll/zshard/algorithms/reduce_scatter.c \
	mca/coll/zshard/algorithms/reduction.c \
	mca/coll/zshard/algorithms/reduction.h \
	mca/coll/zshard/algorithms/ring.c \
	mca/coll/zshard/algorithms/ring.h \
	mca/coll/zshard/algorithms/ring_plan.c \
	mca/coll/zshard/algorithms/shards.h \
	mca/coll/zshard/algorithms/stores.c \
	mca/coll/zshard/algorithms/stores.h \
	mca/coll/zshard/algorithms/task.h \
	mca/coll/zshard/algorithms/widened.c \
	mca/coll/zshard/algorithms/widened.h
