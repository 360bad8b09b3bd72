libzs_core_la_SOURCES += \
	mca/coll/zshard/topology/cgroup.c \
	mca/coll/zshard/topology/cgroup.h \
	mca/coll/zshard/topology/topology.c \
	mca/coll/zshard/topology/topology.h
