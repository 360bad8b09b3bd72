libzs_core_la_SOURCES += \
	%D%/cgroup.c %D%/cgroup.h \
	%D%/free_memory.c %D%/free_memory.h \
	%D%/topology.c %D%/topology.h
