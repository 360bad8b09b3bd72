# The engine and the algorithms with simulated ranks: see world/world.h.
sim_tests = \
	%D%/algorithms/across \
	%D%/algorithms/feeding \
	%D%/algorithms/lanes \
	%D%/algorithms/radix \
	%D%/algorithms/scale \
	%D%/algorithms/swaps \
	%D%/engine/allocations \
	%D%/engine/audits \
	%D%/engine/message \
	%D%/engine/revocation \
	%D%/engine/wire \
	%D%/engine/wireup \
	%D%/engine/wraps \
	%D%/promises/averages \
	%D%/promises/checksums \
	%D%/promises/guard_orders \
	%D%/promises/guard_waits \
	%D%/promises/losses \
	%D%/promises/mismatches \
	%D%/promises/repeats \
	%D%/promises/resources \
	%D%/promises/stalls \
	%D%/results/collectives \
	%D%/results/programs \
	%D%/results/progress \
	%D%/results/seeds \
	%D%/results/threads

check_PROGRAMS += $(sim_tests)
TESTS += $(sim_tests)

check_LTLIBRARIES += libzs_sim.la
libzs_sim_la_SOURCES = \
	%D%/world/conflicts.c \
	%D%/world/edges.c \
	%D%/world/host.c \
	%D%/world/internal.h \
	%D%/world/machines.c \
	%D%/world/model.c %D%/world/model.h \
	%D%/world/net.c %D%/world/net.h \
	%D%/world/program.c %D%/world/program.h \
	%D%/world/random_script.c \
	%D%/world/runtime.c \
	%D%/world/scheduler.c \
	%D%/world/script.c %D%/world/script.h \
	%D%/world/serial.c \
	%D%/world/step.c %D%/world/step.h \
	%D%/world/timing.c %D%/world/transport.c %D%/world/transport.h \
	%D%/world/trial.c %D%/world/trial.h \
	%D%/world/world.c %D%/world/world.h
libzs_sim_la_CFLAGS = $(check_cflags) -ftree-vectorize

# The world comes before the core, so that its topology stands in for the core's.
sim_libs = libzs_check.la libzs_sim.la libzs_reference.la libzs_core.la
sim_wraps = -Wl,--wrap=clock_gettime,--wrap=nanosleep,--wrap=sched_yield,--wrap=zs_guard_leave \
	-Wl,--wrap=zs_team_all_are_posting

# Automake has no flags for a list of programs, but GNU make does.
$(sim_tests): libzs_sim.la
$(sim_tests): private LDADD = $(sim_libs) $(sim_wraps)

%C%_engine_allocations_SOURCES = %D%/engine/allocations.c %D%/world/shortage.c %D%/world/shortage.h
%C%_engine_allocations_CFLAGS = $(check_cflags)
%C%_engine_allocations_LDFLAGS = -Wl,--wrap=malloc,--wrap=calloc,--wrap=aligned_alloc \
	-Wl,--wrap=reallocarray,--wrap=strndup,--wrap=free \
	-Wl,--wrap=zs_tl_segment_create,--wrap=zs_tl_connect,--wrap=zs_sim_allocate

# Only .ci/thread-sanitizer runs this: it counts through that build's hooks, in place of libtsan.
check_PROGRAMS += %D%/algorithms/lines
%C%_algorithms_lines_SOURCES = %D%/algorithms/lines.c %D%/world/accesses.c \
	%D%/world/caches.c %D%/world/caches.h
%C%_algorithms_lines_CFLAGS = $(check_cflags)
%C%_algorithms_lines_LDADD = $(sim_libs)
%C%_algorithms_lines_LDFLAGS = -fno-sanitize=thread $(sim_wraps) \
	-Wl,--wrap=memcpy,--wrap=memmove,--wrap=memset,--wrap=memcmp \
	-Wl,--wrap=zs_tl_segment_create,--wrap=zs_tl_take_base_part
$(%C%_algorithms_lines_OBJECTS): override CFLAGS += -fno-sanitize=all
