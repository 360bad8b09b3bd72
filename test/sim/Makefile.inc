# The engine and the algorithms with simulated ranks: see world/world.h.
sim_tests = test/sim/collectives test/sim/message test/sim/programs test/sim/progress \
	test/sim/repeats test/sim/resources test/sim/threads test/sim/arena test/sim/shards \
	test/sim/table test/sim/guard_orders test/sim/guard_waits test/sim/mismatches test/sim/stalls \
	test/sim/hosts test/sim/across test/sim/averages test/sim/losses test/sim/scale \
	test/sim/seeds test/sim/allocations test/sim/wraps test/sim/wire test/sim/feeding \
	test/sim/swaps test/sim/checksums test/sim/revocation

check_PROGRAMS += $(sim_tests)
TESTS += $(sim_tests)
check_LTLIBRARIES += libzs_sim.la

libzs_sim_la_SOURCES = test/unit/reference.c test/sim/world/internal.h \
	test/sim/world/host.c test/sim/world/runtime.c test/sim/world/scheduler.c \
	test/sim/world/conflicts.c test/sim/world/edges.c \
	test/sim/world/machines.c test/sim/world/net.c test/sim/world/net.h \
	test/sim/world/model.c test/sim/world/model.h \
	test/sim/world/program.c test/sim/world/program.h \
	test/sim/world/random_script.c test/sim/world/script.c test/sim/world/script.h \
	test/sim/world/serial.c test/sim/world/step.c test/sim/world/step.h \
	test/sim/world/transport.c test/sim/world/transport.h \
	test/sim/world/trial.c test/sim/world/trial.h \
	test/sim/world/world.c test/sim/world/world.h
libzs_sim_la_CFLAGS = $(sim_cflags) -ftree-vectorize

sim_cflags = $(AM_CFLAGS) $(CHECK_CFLAGS)
# The world comes first, so that its topology stands in for the core's.
sim_libs = libzs_sim.la libzs_core.la $(CHECK_LIBS)
sim_wraps = -Wl,--wrap=clock_gettime,--wrap=nanosleep,--wrap=sched_yield,--wrap=zs_guard_leave \
	-Wl,--wrap=zs_team_all_are_posting
shortage_wraps = -Wl,--wrap=malloc,--wrap=calloc,--wrap=aligned_alloc,--wrap=reallocarray \
	-Wl,--wrap=strndup,--wrap=free,--wrap=zs_tl_segment_create,--wrap=zs_tl_connect \
	-Wl,--wrap=zs_sim_allocate

test_sim_collectives_SOURCES = $(unit_main) test/sim/collectives.c
test_sim_collectives_CFLAGS = $(sim_cflags)
test_sim_collectives_LDADD = $(sim_libs)
test_sim_collectives_LDFLAGS = $(sim_wraps)

test_sim_guard_orders_SOURCES = $(unit_main) test/sim/guard_orders.c
test_sim_guard_orders_CFLAGS = $(sim_cflags)
test_sim_guard_orders_LDADD = $(sim_libs)
test_sim_guard_orders_LDFLAGS = $(sim_wraps)

test_sim_guard_waits_SOURCES = $(unit_main) test/sim/guard_waits.c
test_sim_guard_waits_CFLAGS = $(sim_cflags)
test_sim_guard_waits_LDADD = $(sim_libs)
test_sim_guard_waits_LDFLAGS = $(sim_wraps)

test_sim_mismatches_SOURCES = $(unit_main) test/sim/mismatches.c
test_sim_mismatches_CFLAGS = $(sim_cflags)
test_sim_mismatches_LDADD = $(sim_libs)
test_sim_mismatches_LDFLAGS = $(sim_wraps)

test_sim_stalls_SOURCES = $(unit_main) test/sim/stalls.c
test_sim_stalls_CFLAGS = $(sim_cflags)
test_sim_stalls_LDADD = $(sim_libs)
test_sim_stalls_LDFLAGS = $(sim_wraps)

test_sim_message_SOURCES = $(unit_main) test/sim/message.c
test_sim_message_CFLAGS = $(sim_cflags)
test_sim_message_LDADD = $(sim_libs)
test_sim_message_LDFLAGS = $(sim_wraps)

test_sim_programs_SOURCES = $(unit_main) test/sim/programs.c
test_sim_programs_CFLAGS = $(sim_cflags)
test_sim_programs_LDADD = $(sim_libs)
test_sim_programs_LDFLAGS = $(sim_wraps)

test_sim_progress_SOURCES = $(unit_main) test/sim/progress.c
test_sim_progress_CFLAGS = $(sim_cflags)
test_sim_progress_LDADD = $(sim_libs)
test_sim_progress_LDFLAGS = $(sim_wraps)

test_sim_repeats_SOURCES = $(unit_main) test/sim/repeats.c
test_sim_repeats_CFLAGS = $(sim_cflags)
test_sim_repeats_LDADD = $(sim_libs)
test_sim_repeats_LDFLAGS = $(sim_wraps)

test_sim_resources_SOURCES = $(unit_main) test/sim/resources.c
test_sim_resources_CFLAGS = $(sim_cflags)
test_sim_resources_LDADD = $(sim_libs)
test_sim_resources_LDFLAGS = $(sim_wraps)

test_sim_threads_SOURCES = $(unit_main) test/sim/threads.c
test_sim_threads_CFLAGS = $(sim_cflags)
test_sim_threads_LDADD = $(sim_libs)
test_sim_threads_LDFLAGS = $(sim_wraps)

test_sim_arena_SOURCES = $(unit_main) test/sim/arena.c
test_sim_arena_CFLAGS = $(sim_cflags)
test_sim_arena_LDADD = $(sim_libs)

test_sim_shards_SOURCES = $(unit_main) test/sim/shards.c
test_sim_shards_CFLAGS = $(sim_cflags)
test_sim_shards_LDADD = $(sim_libs)

test_sim_table_SOURCES = $(unit_main) test/sim/table.c
test_sim_table_CFLAGS = $(sim_cflags)
test_sim_table_LDADD = $(sim_libs)

test_sim_hosts_SOURCES = $(unit_main) test/sim/hosts.c
test_sim_hosts_CFLAGS = $(sim_cflags)
test_sim_hosts_LDADD = $(sim_libs)

test_sim_across_SOURCES = $(unit_main) test/sim/across.c
test_sim_across_CFLAGS = $(sim_cflags)
test_sim_across_LDADD = $(sim_libs)
test_sim_across_LDFLAGS = $(sim_wraps)

test_sim_averages_SOURCES = $(unit_main) test/sim/averages.c
test_sim_averages_CFLAGS = $(sim_cflags)
test_sim_averages_LDADD = $(sim_libs)
test_sim_averages_LDFLAGS = $(sim_wraps)

test_sim_revocation_SOURCES = $(unit_main) test/sim/revocation.c
test_sim_revocation_CFLAGS = $(sim_cflags)
test_sim_revocation_LDADD = $(sim_libs)
test_sim_revocation_LDFLAGS = $(sim_wraps)

test_sim_losses_SOURCES = $(unit_main) test/sim/losses.c
test_sim_losses_CFLAGS = $(sim_cflags)
test_sim_losses_LDADD = $(sim_libs)
test_sim_losses_LDFLAGS = $(sim_wraps)

test_sim_scale_SOURCES = $(unit_main) test/sim/scale.c
test_sim_scale_CFLAGS = $(sim_cflags)
test_sim_scale_LDADD = $(sim_libs)
test_sim_scale_LDFLAGS = $(sim_wraps)

test_sim_seeds_SOURCES = $(unit_main) test/sim/seeds.c
test_sim_seeds_CFLAGS = $(sim_cflags)
test_sim_seeds_LDADD = $(sim_libs)
test_sim_seeds_LDFLAGS = $(sim_wraps)

test_sim_allocations_SOURCES = $(unit_main) test/sim/allocations.c test/sim/world/shortage.c \
	test/sim/world/shortage.h
test_sim_allocations_CFLAGS = $(sim_cflags)
test_sim_allocations_LDADD = $(sim_libs)
test_sim_allocations_LDFLAGS = $(sim_wraps) $(shortage_wraps)

test_sim_wraps_SOURCES = $(unit_main) test/sim/wraps.c
test_sim_wraps_CFLAGS = $(sim_cflags)
test_sim_wraps_LDADD = $(sim_libs)
test_sim_wraps_LDFLAGS = $(sim_wraps)

test_sim_wire_SOURCES = $(unit_main) test/sim/wire.c
test_sim_wire_CFLAGS = $(sim_cflags)
test_sim_wire_LDADD = $(sim_libs)
test_sim_wire_LDFLAGS = $(sim_wraps)

test_sim_checksums_SOURCES = $(unit_main) test/sim/checksums.c
test_sim_checksums_CFLAGS = $(sim_cflags)
test_sim_checksums_LDADD = $(sim_libs)
test_sim_checksums_LDFLAGS = $(sim_wraps)

test_sim_feeding_SOURCES = $(unit_main) test/sim/feeding.c
test_sim_feeding_CFLAGS = $(sim_cflags)
test_sim_feeding_LDADD = $(sim_libs)
test_sim_feeding_LDFLAGS = $(sim_wraps)

test_sim_swaps_SOURCES = $(unit_main) test/sim/swaps.c
test_sim_swaps_CFLAGS = $(sim_cflags)
test_sim_swaps_LDADD = $(sim_libs)
test_sim_swaps_LDFLAGS = $(sim_wraps)
