/* Ranks that disagree all get an error, one of them says why, and the team lives on. */
#include <stdlib.h>

#include "test/sim/world/program.h"
#include "test/sim/world/step.h"

enum { RANKS = 4, ODD_RANK = 3, FORMS = 3, WORDS = 80000 };

typedef struct {
    zs_sim_step_t usual, odd;
    zs_type_t type; /* if set, these replace the odd rank's */
    zs_op_t op;
    zs_status_t fault, error;
    const char *message;
} mismatch_t;

#define STEP(kind, words)                                                                          \
    {                                                                                              \
        .collective = (kind), .count = (words), .input.start = WORDS / 2                           \
    }

static const mismatch_t mismatches[] = {
    {STEP(ZS_ALLREDUCE, 2), STEP(ZS_ALLREDUCE, 3), .error = ZS_ERR_COUNT,
     .message = "; rank 3: allreduce, 3 x "},
    {STEP(ZS_ALLREDUCE, 2), STEP(ZS_ALLREDUCE, 30000), .error = ZS_ERR_COUNT,
     .message = ": ranks 0-2: allreduce, 2 x "},
    {STEP(ZS_REDUCE_SCATTER, 9000), STEP(ZS_REDUCE_SCATTER, 300), .error = ZS_ERR_COUNT,
     .message = "; rank 3: reduce_scatter, 1200 x "},
    {STEP(ZS_ALLGATHER, 9000), STEP(ZS_ALLGATHER, 2000), .error = ZS_ERR_COUNT,
     .message = "ranks 0-2: allgather, 36000 bytes a rank; rank 3: allgather, 8000 bytes a rank"},
    {STEP(ZS_ALLGATHER, 8), STEP(ZS_ALLREDUCE, 8), .error = ZS_ERR_CALL,
     .message = "; rank 3: allreduce, 8 x "},
    {STEP(ZS_ALLREDUCE, 30000), STEP(ZS_BARRIER, 0), .error = ZS_ERR_CALL,
     .message = "; rank 3: barrier. "},
    {STEP(ZS_ALLREDUCE, 8), STEP(ZS_BCAST, 8), .error = ZS_ERR_CALL,
     .message = "; rank 3: bcast, 32 bytes, root 0"},
    {STEP(ZS_ALLREDUCE, 8), STEP(ZS_ALLREDUCE, 8), .type = ZS_TYPE_FLOAT, .error = ZS_ERR_TYPE,
     .message = "; rank 3: allreduce, 8 x MPI_FLOAT, MPI_SUM"},
    {STEP(ZS_ALLREDUCE, 5000), STEP(ZS_ALLREDUCE, 5000), .op = ZS_OP_PROD, .error = ZS_ERR_OP,
     .message = "MPI_PROD. "},
    {STEP(ZS_ALLGATHER, 8), STEP(ZS_ALLGATHER, 8), .fault = ZS_ERR_COUNT, .error = ZS_ERR_COUNT,
     .message = "but a send buffer of another size"}};

enum { MISMATCHES = sizeof mismatches / sizeof *mismatches };

static void require_one_message_and_a_working_team(zs_sim_actor_t *self, const char *message)
{
    zs_sim_call(self->world, &(zs_sim_spec_t){.collective = ZS_ALLREDUCE, .count = 3000});
    zs_sim_meet();
    ZS_SIM_REQUIRE(zs_sim_all_said("zshard: mismatch in ") == 1 && zs_sim_all_said(message) == 1,
                   "not one message with \"%s\"", message);
}

static void disagree(zs_sim_actor_t *self)
{
    int index = *(const int *)self->argument;
    const mismatch_t *mismatch = &mismatches[index % MISMATCHES];
    zs_sim_step_t step = self->rank == ODD_RANK ? mismatch->odd : mismatch->usual;
    uint32_t *heap = zs_sim_heap_create(self->rank, WORDS);

    /* Half meet the mismatch in their wire-up. */
    if (index / MISMATCHES >= FORMS) {
        zs_sim_call(self->world, &(zs_sim_spec_t){.collective = ZS_BARRIER});
    }
    step.form = index / MISMATCHES % FORMS;
    zs_sim_request_t *request = zs_sim_step_create(self->world, &step, heap);
    if (self->rank == ODD_RANK) {
        zs_reduction_t *reduction = &request->call.task.reduction;
        reduction->type = mismatch->type ? mismatch->type : reduction->type;
        reduction->op = mismatch->op ? mismatch->op : reduction->op;
        request->call.fault = mismatch->fault;
    }
    zs_sim_step_start(request);
    zs_sim_step_finish(request, mismatch->error);
    require_one_message_and_a_working_team(self, mismatch->message);
    for (size_t i = 0; i < WORDS; i++) {
        ZS_SIM_REQUIRE(heap[i] == zs_sim_first_word(self->rank, i), "word %zu was written", i);
    }
    free(heap);
}

static void run(int index, zs_sim_body_fn *body)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = RANKS,
                                  .seed = index,
                                  .tune = index % 3 == 0 ? zs_sim_random_settings : NULL,
                                  .may_say = "zshard: ",
                                  .argument = &index},
               body);
}

START_TEST(a_mismatch_is_an_error_on_every_rank)
{
    run(_i, disagree);
}
END_TEST

static void disagree_on_shards(zs_sim_actor_t *self)
{
    int index = *(const int *)self->argument;
    /* Each seed makes another rank's shard the largest. */
    zs_sim_trial_t *trial = zs_sim_post(
        self->world, &(zs_sim_spec_t){.collective = index % 2 ? ZS_ALLGATHER : ZS_REDUCE_SCATTER,
                                      .form = index % FORMS,
                                      .count = index < 2 * FORMS ? 20 : 9000,
                                      .ragged = true,
                                      .seed = self->rank == ODD_RANK});

    ZS_SIM_REQUIRE(zs_sim_trial_wait(trial) == ZS_ERR_COUNT, "no error");
    zs_sim_trial_destroy(trial);
    require_one_message_and_a_working_team(self, "ragged counts with hash");
}

START_TEST(ragged_counts_must_agree)
{
    run(_i, disagree_on_shards);
}
END_TEST

/* Two roots, or none. */
static void disagree_on_the_root(zs_sim_actor_t *self)
{
    int index = *(const int *)self->argument;
    zs_sim_trial_t *trial = zs_sim_post(
        self->world,
        &(zs_sim_spec_t){.collective = ZS_BCAST,
                         .form = index % FORMS,
                         .count = (const size_t[]){8, 9000, 90000}[index / FORMS % 3],
                         .root = index % 2 ? self->rank / 2 * 2 : (self->rank + 1) % RANKS});
    zs_status_t status = zs_sim_trial_wait(trial);

    ZS_SIM_REQUIRE(status == ZS_ERR_ROOT || (status == ZS_OK && index % 2), "status %d", status);
    zs_sim_trial_destroy(trial);
    require_one_message_and_a_working_team(self, ", root 2");
}

START_TEST(a_wrong_root_is_reported_even_if_ranks_leave_unaware)
{
    run(_i, disagree_on_the_root);
}
END_TEST

Suite *zs_test_suite(void)
{
    Suite *suite = suite_create("mismatches");
    TCase *tests = tcase_create("mismatches");
    TCase *across = zs_sim_across_hosts(suite);

    tcase_add_loop_test(tests, a_mismatch_is_an_error_on_every_rank, 0, 2 * FORMS * MISMATCHES);
    tcase_add_loop_test(tests, ragged_counts_must_agree, 0, 4 * FORMS);
    tcase_add_loop_test(tests, a_wrong_root_is_reported_even_if_ranks_leave_unaware, 0, 12 * FORMS);
    tcase_add_loop_test(across, a_mismatch_is_an_error_on_every_rank, 0, 2 * FORMS * MISMATCHES);
    tcase_add_loop_test(across, ragged_counts_must_agree, 0, 4 * FORMS);
    tcase_add_loop_test(across, a_wrong_root_is_reported_even_if_ranks_leave_unaware, 0,
                        12 * FORMS);
    suite_add_tcase(suite, tests);
    return suite;
}
