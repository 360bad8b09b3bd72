/* Runs ZSHARD_TEST_PROGRAMS random programs, with the seeds from ZSHARD_TEST_SEED on. */
#include "program.h"

#include <stdio.h>

enum { STEPS = 40, USUAL_PROGRAMS = 10 };

static const struct {
    const char *name;
    int weight;
    void (*take)(struct program *program);
} steps[] = {
    {"a collective", 24, step_collective},
    {"a restart", 4, step_restart},
    {"messages", 4, step_messages},
    {"a communicator", 2, step_communicator},
    {"an idup", 2, step_idup},
    {"an intercommunicator", 1, step_intercommunicator},
    {"an unserved call", 1, step_unserved},
    {"a file", 1, step_file},
    {"a window", 1, step_window},
};

static int draw_step(struct program *program)
{
    int total = 0;
    int step = 0;

    for (int i = 0; i < LENGTH(steps); i++) {
        total += steps[i].weight;
    }
    for (int left = draw(program, total); (left -= steps[step].weight) >= 0;) {
        step++;
    }
    return step;
}

static void run_program(int seed)
{
    struct program program = {.seed = seed, .idup = MPI_REQUEST_NULL};
    uint64_t state = (uint64_t)seed;

    program.comms[0] = MPI_COMM_WORLD;
    for (int i = 1; i < COMMS; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &program.comms[i]);
    }

    /* Some programs complete their requests soon, and others let them pile up. */
    int patience = 1 << random_below(&state, 6);

    for (; program.step < STEPS; program.step++) {
        program.shared = random_next(&state);
        program.own = program.shared ^ (uint64_t)(world_rank + 1) << 32;

        int step = draw_step(&program);

        case_detail(", ZSHARD_TEST_SEED=%d, step %d (%s)", seed, program.step, steps[step].name);
        if (draw_own(&program, 50) == 0) {
            lag();
        }
        steps[step].take(&program);
        if (draw_own(&program, patience) == 0) {
            pending_complete_some(&program);
        }
    }
    pending_complete_all(&program);
    idup_settle(&program);
    for (int i = 0; i < KEPT; i++) {
        kept_drop(&program, i);
    }
    for (int i = 1; i < COMMS; i++) {
        MPI_Comm_free(&program.comms[i]);
    }
}

CASE(random, programs_match_the_reference, ANYWHERE)
{
    int first = setting_or("ZSHARD_TEST_SEED", 0);
    int programs = setting_or("ZSHARD_TEST_PROGRAMS", USUAL_PROGRAMS);

    for (int i = 0; i < programs; i++) {
        /* So that the log of a job that hung or crashed ends with its seed. */
        if (world_rank == 0) {
            printf("ZSHARD_TEST_SEED=%d\n", first + i);
            fflush(stdout);
        }
        run_program(first + i);
        meet_in_progress();
    }
}
