#include "test/sim/world/script.h"

#include <stdlib.h>

#include "test/sim/world/internal.h"

static uint32_t *heaps[ZS_SCRIPT_RANKS];
static zs_script_outcome_t outcomes[ZS_SCRIPT_ROUNDS];

static int rounds_of(const zs_script_t *script)
{
    return script->world.threads > 1 ? 1 : ZS_SCRIPT_ROUNDS;
}

static void dawdle(zs_sim_actor_t *self)
{
    static const int turns[] = {0, 0, 0, 0, 0, 1, 4, 40};

    for (int left = turns[zs_test_random(&self->random) % 8]; left > 0; left--) {
        if (zs_test_random(&self->random) % 2) {
            zs_sim_progress();
        } else {
            zs_sim_yield();
        }
    }
}

static void run_round(zs_sim_actor_t *self, zs_sim_request_t **requests, uint64_t *leave_numbers)
{
    const zs_script_t *script = self->argument;
    const int *order = script->orders[self->rank];

    for (int i = 0; i < script->step_count; i++) {
        if (requests[order[i]]) {
            zs_sim_step_start(requests[order[i]]);
            dawdle(self);
        }
        /* Under other orders, a wait before the last post may deadlock by the program's fault. */
        uint32_t earlier = zs_test_random(&self->random) % (8 * (unsigned)script->step_count);
        if (script->kind == ZS_SCRIPT_ONE_ORDER && earlier <= (uint32_t)i && requests[earlier]) {
            zs_sim_step_wait(requests[earlier], ZS_OK);
        }
    }
    for (int i = 0; i < script->step_count; i++) {
        if (requests[i]) {
            zs_sim_step_wait(requests[i], ZS_OK);
            leave_numbers[i] = requests[i]->leave_number;
        }
    }
}

static void keep_heap(const zs_script_t *script, int round, int rank)
{
    size_t bytes = script->words * sizeof(uint32_t);

    outcomes[round].heaps[rank] = memcpy(zs_sim_allocate(bytes), heaps[rank], bytes);
}

static void perform(zs_sim_actor_t *self)
{
    const zs_script_t *script = self->argument;
    zs_sim_comm_t *comms[ZS_SCRIPT_TEAMS] = {0};
    zs_sim_request_t *requests[ZS_SCRIPT_STEPS] = {0};

    for (int i = 0; i < script->team_count; i++) {
        if (script->world.threads <= 1 || i == self->thread) {
            comms[i] = zs_sim_comm_open(1 + i, script->teams[i].members, script->teams[i].ranks);
        }
    }
    for (int i = 0; i < script->step_count; i++) {
        zs_sim_comm_t *comm = comms[script->steps[i].team];
        requests[i] = comm ? zs_sim_step_create(comm, &script->steps[i], heaps[self->rank]) : NULL;
    }
    for (int round = 0; round < rounds_of(script); round++) {
        if (round > 0) {
            keep_heap(script, round - 1, self->rank);
        }
        run_round(self, requests, outcomes[round].leave_numbers[self->rank]);
    }
    for (int i = 0; i < script->step_count; i++) {
        if (requests[i]) {
            zs_sim_step_destroy(requests[i]);
        }
    }
    for (int i = 0; i < script->team_count; i++) {
        zs_sim_comm_close(comms[i]);
    }
}

void zs_script_run(const zs_script_t *script)
{
    zs_sim_config_t world = script->world;
    uint32_t *models[ZS_SCRIPT_RANKS] = {0};
    int ranks = world.ranks;

    world.argument = script;
    for (int rank = 0; rank < ranks; rank++) {
        heaps[rank] = zs_sim_heap_create(rank, script->words);
        models[rank] = zs_sim_heap_create(rank, script->words);
    }
    zs_sim_run(&world, perform);
    for (int rank = 0; rank < ranks; rank++) {
        outcomes[rounds_of(script) - 1].heaps[rank] = heaps[rank];
    }
    for (int round = 0; round < rounds_of(script); round++) {
        zs_script_check(script, &outcomes[round], models);
        for (int rank = 0; rank < ranks; rank++) {
            free(outcomes[round].heaps[rank]);
        }
    }
    for (int rank = 0; rank < ranks; rank++) {
        free(models[rank]);
    }
}
