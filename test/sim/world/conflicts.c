/* Plays a script of conflicting calls in the midst of a program, whose other calls stay pending. */
#include <stdlib.h>

#include "engine/core/hold.h"
#include "test/sim/world/internal.h"
#include "test/sim/world/script.h"

/* A rank has only its own heap to show. */
static void check(const zs_script_t *script, uint32_t *heap)
{
    zs_script_outcome_t outcome = {0};
    uint32_t *models[ZS_SCRIPT_RANKS] = {0};
    int ranks = script->world.ranks;

    for (int rank = 0; rank < ranks; rank++) {
        outcome.heaps[rank] = models[rank] = zs_sim_heap_create(rank, script->words);
    }
    outcome.heaps[zs_sim_self()->rank] = heap;
    zs_script_check(script, &outcome, models);
    for (int rank = 0; rank < ranks; rank++) {
        free(models[rank]);
    }
}

/* Once it is granted, every earlier call has taken effect, with no wait. */
static zs_hold_t *hold_heap(const zs_script_t *script, const uint32_t *heap)
{
    zs_layout_t *ranges = zs_layout_create(0);

    ZS_SIM_REQUIRE(ranges &&
                       zs_layout_append(ranges, (ptrdiff_t)heap, script->words * sizeof *heap),
                   "no memory for a layout");
    zs_hold_t *hold = zs_hold_take(zs_sim_self()->process->engine, ranges);
    ZS_SIM_REQUIRE(hold, "no memory for a hold");
    zs_layout_release(ranges);
    return hold;
}

void zs_script_play(const zs_script_t *script, zs_sim_comm_t *const *comms)
{
    zs_sim_actor_t *self = zs_sim_self();
    uint32_t *heap = zs_sim_heap_create(self->rank, script->words);
    zs_sim_request_t *requests[ZS_SCRIPT_STEPS] = {0};
    bool holds = zs_test_random(&self->random) % 2;

    for (int i = 0; i < script->step_count; i++) {
        zs_sim_comm_t *comm = comms[script->steps[i].team];
        requests[i] = comm ? zs_sim_step_post(comm, &script->steps[i], heap) : NULL;
    }
    if (holds) {
        zs_hold_t *hold = hold_heap(script, heap);
        check(script, heap);
        zs_hold_release(hold);
    }
    for (int i = script->step_count - 1; i >= 0; i--) {
        if (requests[i]) {
            zs_sim_step_finish(requests[i], ZS_OK);
        }
    }
    if (!holds) {
        check(script, heap);
    }
    free(heap);
}
