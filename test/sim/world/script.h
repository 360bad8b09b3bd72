/*
 * A script is steps that may conflict, on several teams, and the order in which each rank posts
 * them. script.c runs it, and serial.c checks it against running the steps one after the other.
 */
#ifndef ZS_SIM_SCRIPT_H
#define ZS_SIM_SCRIPT_H

#include "test/sim/world/step.h"

enum { ZS_SCRIPT_RANKS = 5, ZS_SCRIPT_TEAMS = 4, ZS_SCRIPT_STEPS = 96, ZS_SCRIPT_ROUNDS = 2 };

typedef enum {
    /* All ranks post in the order of the steps, which must then be the result's. */
    ZS_SCRIPT_ONE_ORDER,
    /* Any orders. No input that a post can copy is ever written, so some one order is the result's.
     */
    ZS_SCRIPT_FIXED_INPUTS,
    /* The same, because there are no buckets and no input fits a slot. */
    ZS_SCRIPT_NO_COPIES,
    /* Any orders and inputs, and broadcasts. Only the order of other calls' writes is checked. */
    ZS_SCRIPT_ANYTHING,
    ZS_SCRIPT_KINDS
} zs_script_kind_t;

typedef struct {
    int ranks;
    int members[ZS_SCRIPT_RANKS];
} zs_script_team_t;

typedef struct {
    zs_script_kind_t kind;
    /* With several threads a rank, each posts the steps of the team that has its number. */
    zs_sim_config_t world;
    size_t words;
    int team_count, step_count;
    zs_script_team_t teams[ZS_SCRIPT_TEAMS];
    zs_sim_step_t steps[ZS_SCRIPT_STEPS];
    int orders[ZS_SCRIPT_RANKS][ZS_SCRIPT_STEPS]; /* a rank skips the steps of other teams */
} zs_script_t;

/* What one round of a script left on each rank. */
typedef struct {
    uint32_t *heaps[ZS_SCRIPT_RANKS];
    uint64_t leave_numbers[ZS_SCRIPT_RANKS][ZS_SCRIPT_STEPS];
} zs_script_outcome_t;

/* A process's rank in a team, or -1. */
static inline int zs_script_rank_in(const zs_script_team_t *team, int process)
{
    int rank = team->ranks - 1;

    while (rank >= 0 && team->members[rank] != process) {
        rank--;
    }
    return rank;
}

/* Runs and checks it. Without threads it runs twice, so that persistent requests start again. */
void zs_script_run(const zs_script_t *script);
/* serial.c: takes the model's `heaps` through one round, and compares. */
void zs_script_check(const zs_script_t *script, const zs_script_outcome_t *outcome,
                     uint32_t *const *heaps);
/* random_script.c: all of it follows from the seed, which ZSHARD_SIM_SEED replaces. */
void zs_script_draw(zs_script_t *script, zs_script_kind_t kind, uint64_t seed, bool threads);
/* Only the steps, for a script that has its kind, ranks and teams. */
void zs_script_draw_steps(zs_script_t *script, uint64_t seed, size_t most_bytes);
/* Turns about half of the steps that can be lists into lists. */
void zs_script_draw_lists(zs_script_t *script, uint64_t seed);
/* conflicts.c: a rank's part in a script of one order. It passes NULL for teams that it is not in.
 */
void zs_script_play(const zs_script_t *script, zs_sim_comm_t *const *comms);

#endif
