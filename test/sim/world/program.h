/* Seeded random programs, and the settings to run them under. */
#ifndef ZS_SIM_PROGRAM_H
#define ZS_SIM_PROGRAM_H

#include "test/sim/world/trial.h"

/* What the engine says when a rank's settings leave it without a bucket. */
#define ZS_SIM_NO_BUCKET "no bucket"
#define ZS_SIM_MISMATCH "zshard: mismatch in "

/* Any call whose whole tensor has at most about `most_bytes`. */
zs_sim_spec_t zs_sim_random_spec(uint64_t *random, int ranks, size_t most_bytes);
/* edges.c: gives it a size within an element of one where some path changes. */
void zs_sim_move_to_edge(zs_sim_spec_t *spec, uint64_t *random, int ranks, size_t most_bytes);
/* For zs_sim_config_t: every rank draws its own settings. */
void zs_sim_random_settings(int rank, zs_settings_t *settings);
/*
 * Makes `steps` steps on three communicators of this thread's own. All ranks post in one order,
 * but for persistent requests; each waits when it likes, and in any order.
 */
void zs_sim_random_program(zs_sim_actor_t *self, int steps);
/*
 * The same with sizes at edges, and with calls that conflict or mismatch. A thread numbers its
 * programs from 0.
 */
void zs_sim_faulty_program(zs_sim_actor_t *self, int number, int steps, size_t most_bytes);

#endif
