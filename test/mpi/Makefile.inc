# One program holds every case; the shell tests choose cases, ranks and parameters.
check_PROGRAMS += test/mpi/suite test/mpi/spawned

test_mpi_suite_SOURCES = \
	test/mpi/harness/buffer.c \
	test/mpi/harness/buffer.h \
	test/mpi/harness/call.c \
	test/mpi/harness/call.h \
	test/mpi/harness/datatypes.c \
	test/mpi/harness/datatypes.h \
	test/mpi/harness/elements.c \
	test/mpi/harness/errors.c \
	test/mpi/harness/errors.h \
	test/mpi/harness/footprint.c \
	test/mpi/harness/footprint.h \
	test/mpi/harness/foreign.c \
	test/mpi/harness/foreign.h \
	test/mpi/harness/harness.h \
	test/mpi/harness/main.c \
	test/mpi/harness/meet.c \
	test/mpi/harness/memory.c \
	test/mpi/harness/memory.h \
	test/mpi/harness/messages.c \
	test/mpi/harness/messages.h \
	test/mpi/harness/operations.c \
	test/mpi/harness/path.c \
	test/mpi/harness/path.h \
	test/mpi/harness/random.c \
	test/mpi/harness/reference.c \
	test/mpi/harness/reference.h \
	test/mpi/harness/served.c \
	test/mpi/harness/served.h \
	test/mpi/harness/shapes.c \
	test/mpi/harness/shapes.h \
	test/mpi/harness/trial.c \
	test/mpi/harness/trial.h \
	test/mpi/cases/buckets.c \
	test/mpi/cases/communicators.c \
	test/mpi/cases/empty.c \
	test/mpi/cases/growth.c \
	test/mpi/cases/guard.c \
	test/mpi/cases/halves.c \
	test/mpi/cases/huge.c \
	test/mpi/cases/layouts.c \
	test/mpi/cases/losses.c \
	test/mpi/cases/mismatches.c \
	test/mpi/cases/network.c \
	test/mpi/cases/process.c \
	test/mpi/cases/progress.c \
	test/mpi/cases/random/collectives.c \
	test/mpi/cases/random/communicators.c \
	test/mpi/cases/random/neighbours.c \
	test/mpi/cases/random/pending.c \
	test/mpi/cases/random/program.c \
	test/mpi/cases/random/program.h \
	test/mpi/cases/reductions.c \
	test/mpi/cases/repeats.c \
	test/mpi/cases/report.c \
	test/mpi/cases/requests.c \
	test/mpi/cases/revoked.c \
	test/mpi/cases/short_bcast.c \
	test/mpi/cases/sizes.c \
	test/mpi/cases/soak.c \
	test/mpi/cases/stalls.c \
	test/mpi/cases/trace.c \
	test/mpi/cases/tuning.c \
	test/mpi/cases/unserved.c
# The serial reference is much of a large case's time.
test_mpi_suite_CFLAGS = $(AM_CFLAGS) $(MPI_CFLAGS) $(UCX_CFLAGS) -ftree-vectorize
test_mpi_suite_LDADD = $(MPI_LIBS) -ldl

test_mpi_spawned_SOURCES = test/mpi/spawned.c
test_mpi_spawned_CFLAGS = $(AM_CFLAGS) $(MPI_CFLAGS)
test_mpi_spawned_LDADD = $(MPI_LIBS)

mpi_tests = \
	test/mpi/buckets.test \
	test/mpi/collectives.test \
	test/mpi/empty.test \
	test/mpi/fortran.test \
	test/mpi/growth.test \
	test/mpi/guard.test \
	test/mpi/halves.test \
	test/mpi/hosts.test \
	test/mpi/hosts_large.test \
	test/mpi/hosts_pml_ucx.test \
	test/mpi/hosts_promises.test \
	test/mpi/hosts_stalls.test \
	test/mpi/hpcc.test \
	test/mpi/huge.test \
	test/mpi/interfaces.test \
	test/mpi/isa.test \
	test/mpi/large.test \
	test/mpi/lifetimes.test \
	test/mpi/losses.test \
	test/mpi/mismatches.test \
	test/mpi/mpi4py.test \
	test/mpi/network.test \
	test/mpi/parameter_files.test \
	test/mpi/parameters.test \
	test/mpi/pml_ucx.test \
	test/mpi/random.test \
	test/mpi/random_hosts.test \
	test/mpi/repeats.test \
	test/mpi/report.test \
	test/mpi/revoked.test \
	test/mpi/selection.test \
	test/mpi/short_bcast.test \
	test/mpi/spawn.test \
	test/mpi/stalls.test \
	test/mpi/threads.test \
	test/mpi/trace.test \
	test/mpi/tuning.test \
	test/mpi/unmappable.test

TESTS += $(mpi_tests)
EXTRA_DIST += $(mpi_tests) test/mpi/common.sh test/mpi/check_trace.py test/mpi/matches_numpy.py \
	test/mpi/empty_batch.py test/mpi/fortran.F90 test/hosts/on-hosts
