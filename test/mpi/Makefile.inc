# One program holds every case; the shell tests choose cases, ranks and parameters.
check_PROGRAMS += %D%/suite %D%/component/spawned

%C%_suite_SOURCES = \
	%D%/harness/blocks.c %D%/harness/blocks.h \
	%D%/harness/buffer.c %D%/harness/buffer.h \
	%D%/harness/call.c %D%/harness/call.h \
	%D%/harness/datatypes.c %D%/harness/datatypes.h \
	%D%/harness/elements.c %D%/harness/elements.h \
	%D%/harness/errors.c %D%/harness/errors.h \
	%D%/harness/footprint.c %D%/harness/footprint.h \
	%D%/harness/foreign.c %D%/harness/foreign.h \
	%D%/harness/harness.h \
	%D%/harness/inputs.c \
	%D%/harness/main.c \
	%D%/harness/meet.c \
	%D%/harness/memory.c %D%/harness/memory.h \
	%D%/harness/messages.c %D%/harness/messages.h \
	%D%/harness/operations.c \
	%D%/harness/path.c %D%/harness/path.h \
	%D%/harness/random.c \
	%D%/harness/served.c %D%/harness/served.h \
	%D%/harness/shapes.c %D%/harness/shapes.h \
	%D%/harness/trial.c %D%/harness/trial.h \
	%D%/harness/yield.c \
	%D%/algorithms/network.c \
	%D%/algorithms/tuning.c \
	%D%/component/empty.c \
	%D%/component/revoked.c \
	%D%/component/unserved.c \
	%D%/engine/following.c \
	%D%/engine/nonfinite.c \
	%D%/engine/replays.c \
	%D%/engine/report.c \
	%D%/engine/stragglers.c \
	%D%/engine/trace.c \
	%D%/engine/wireup.c \
	%D%/promises/blocks.c \
	%D%/promises/buckets.c \
	%D%/promises/growth.c \
	%D%/promises/guard.c \
	%D%/promises/halves.c \
	%D%/promises/losses.c \
	%D%/promises/mismatches.c \
	%D%/promises/repeats.c \
	%D%/promises/short_bcast.c \
	%D%/promises/soak.c \
	%D%/promises/stalls.c \
	%D%/results/blocks.c \
	%D%/results/single_copy.c \
	%D%/results/communicators.c \
	%D%/results/huge.c \
	%D%/results/layouts.c \
	%D%/results/process.c \
	%D%/results/progress.c \
	%D%/results/random/collectives.c \
	%D%/results/random/communicators.c \
	%D%/results/random/neighbours.c \
	%D%/results/random/pending.c \
	%D%/results/random/program.c %D%/results/random/program.h \
	%D%/results/reductions.c \
	%D%/results/requests.c \
	%D%/results/sizes.c
# Making inputs is much of a large case's time.
%C%_suite_CFLAGS = $(AM_CFLAGS) $(MPI_CFLAGS) $(UCX_CFLAGS) -ftree-vectorize
%C%_suite_LDADD = libzs_reference.la $(MPI_LIBS) -ldl

%C%_component_spawned_CFLAGS = $(AM_CFLAGS) $(MPI_CFLAGS)
%C%_component_spawned_LDADD = $(MPI_LIBS)

mpi_tests = \
	%D%/algorithms/network.test \
	%D%/algorithms/tuning.test \
	%D%/component/empty.test \
	%D%/component/parameter_files.test \
	%D%/component/parameters.test \
	%D%/component/revoked.test \
	%D%/component/selection.test \
	%D%/component/spawn.test \
	%D%/engine/journals.test \
	%D%/engine/nonfinite.test \
	%D%/engine/report.test \
	%D%/engine/shortcuts.test \
	%D%/engine/stragglers.test \
	%D%/engine/trace.test \
	%D%/engine/wireup.test \
	%D%/memory/isa.test \
	%D%/promises/blocks.test \
	%D%/promises/buckets.test \
	%D%/promises/growth.test \
	%D%/promises/guard.test \
	%D%/promises/halves.test \
	%D%/promises/hosts.test \
	%D%/promises/hosts_stalls.test \
	%D%/promises/losses.test \
	%D%/promises/mismatches.test \
	%D%/promises/repeats.test \
	%D%/promises/short_bcast.test \
	%D%/promises/stalls.test \
	%D%/results/collectives.test \
	%D%/results/fortran.test \
	%D%/results/hosts.test \
	%D%/results/hosts_large.test \
	%D%/results/hpcc.test \
	%D%/results/huge.test \
	%D%/results/large.test \
	%D%/results/lifetimes.test \
	%D%/results/mpi4py.test \
	%D%/results/random.test \
	%D%/results/random_hosts.test \
	%D%/results/threads.test \
	%D%/ucx_tl/full_sockets.test \
	%D%/ucx_tl/hosts_pml_ucx.test \
	%D%/ucx_tl/interfaces.test \
	%D%/ucx_tl/pml_ucx.test \
	%D%/ucx_tl/unmappable.test \
	%D%/ucx_tl/user_namespaces.test

TESTS += $(mpi_tests)
EXTRA_DIST += $(mpi_tests) test/hosts/on-hosts test/hosts/switch.c %D%/common.sh \
	%D%/component/empty_batch.py \
	%D%/engine/check_trace.py \
	%D%/results/matches_numpy.py \
	%D%/results/fortran.F90
