mca_coll_zshard_la_SOURCES += \
	mca/coll/zshard/component/arguments.c \
	mca/coll/zshard/component/arguments.h \
	mca/coll/zshard/component/collectives.c \
	mca/coll/zshard/component/component.c \
	mca/coll/zshard/component/component.h \
	mca/coll/zshard/component/counters.c \
	mca/coll/zshard/component/datatype.c \
	mca/coll/zshard/component/datatype.h \
	mca/coll/zshard/component/directory.c \
	mca/coll/zshard/component/empty_calls.c \
	mca/coll/zshard/component/empty_calls.h \
	mca/coll/zshard/component/exchange.c \
	mca/coll/zshard/component/flag.c \
	mca/coll/zshard/component/flag.h \
	mca/coll/zshard/component/module.c \
	mca/coll/zshard/component/parameters.c \
	mca/coll/zshard/component/request.c \
	mca/coll/zshard/component/request.h \
	mca/coll/zshard/component/runtime.c \
	mca/coll/zshard/component/selection.c \
	mca/coll/zshard/component/stand-ins/ompi/mpi/fortran/base/fint_2_int.h \
	mca/coll/zshard/component/versions.h
