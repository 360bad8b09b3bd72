mca_coll_zshard_la_SOURCES += \
	%D%/args/arguments.c %D%/args/arguments.h \
	%D%/args/blocks.c %D%/args/blocks.h \
	%D%/args/callbacks.c %D%/args/callbacks.h \
	%D%/args/datatype.c %D%/args/datatype.h \
	%D%/args/handles.c %D%/args/handles.h \
	%D%/args/match_size.c %D%/args/match_size.h \
	%D%/args/type_signature.c %D%/args/type_signature.h \
	%D%/base/patch.c %D%/base/patch.h \
	%D%/base/process.c %D%/base/process.h \
	%D%/base/quantities.c %D%/base/quantities.h \
	%D%/base/rebind.c %D%/base/rebind.h \
	%D%/base/version_4_1.h \
	%D%/base/version_5_0.h \
	%D%/base/versions.h \
	%D%/component.c \
	%D%/mpix/bridge.c \
	%D%/mpix/extensions.c %D%/mpix/extensions.h \
	%D%/mpix/reducer.c %D%/mpix/reducer.h \
	%D%/mpix/tensors.c %D%/mpix/tensors.h \
	%D%/ompi/accelerator.c %D%/ompi/accelerator.h \
	%D%/ompi/collectives.c \
	%D%/ompi/counters.c \
	%D%/ompi/directory.c \
	%D%/ompi/empty_calls.c %D%/ompi/empty_calls.h \
	%D%/ompi/exchange.c \
	%D%/ompi/fit.c \
	%D%/ompi/flag.c %D%/ompi/flag.h \
	%D%/ompi/module.c %D%/ompi/module.h \
	%D%/ompi/parameter_files.c %D%/ompi/parameter_files.h \
	%D%/ompi/parameters.c %D%/ompi/parameters.h \
	%D%/ompi/recent.h \
	%D%/ompi/request.c %D%/ompi/request.h \
	%D%/ompi/runtime.c %D%/ompi/runtime.h \
	%D%/ompi/selection.c %D%/ompi/selection.h \
	%D%/ompi/transport.c %D%/ompi/transport.h \
	%D%/ompi/wireup.h \
	%D%/stand-ins/ompi/mpi/fortran/base/fint_2_int.h \
	%D%/stand-ins/opal/mca/threads/pthreads/threads_pthreads_mutex.h \
	%D%/stand-ins/opal/mca/threads/pthreads/threads_pthreads_threads.h \
	%D%/stand-ins/opal/mca/threads/pthreads/threads_pthreads_tsd.h
