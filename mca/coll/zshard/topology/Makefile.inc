libzs_core_la_SOURCES += \
	mca/coll/zshard/topology/cgroup.c \
	mca/coll/zshard/topology/cgroup.h \
	mca/coll/zshard/topology/free_memory.c \
	mca/coll/zshard/topology/free_memory.h \
	mca/coll/zshard/topology/kernel_files.c \
	mca/coll/zshard/topology/kernel_files.h \
	mca/coll/zshard/topology/topology.c \
	mca/coll/zshard/topology/topology.h
