/* A send buffer that got no bucket, and is refilled, gives the right result or an error on all. */
#include <stdlib.h>

#include "test/sim/world/program.h"
#include "test/sim/world/step.h"

enum { MOST_RANKS = 4, CALLS = 24, SIZES = 3 };

#define REFILLED "changed after the post"

static const zs_sim_spec_t barrier = {.collective = ZS_BARRIER};

static bool passes(zs_checksum_t *checksum, uint64_t *random)
{
    char *copy = malloc(checksum->bytes);

    for (size_t end = checksum->bytes, step; end > 0; end -= step) {
        step = zs_min(end, 1 + zs_test_random(random) % 700);
        zs_buffer_read(zs_checksum_buffer(checksum), end - step, copy + end - step, step, NULL);
    }
    ZS_REQUIRE(memcmp(copy, zs_buffer_at(checksum->input, 0), checksum->bytes) == 0, "a bad copy");
    free(copy);
    bool holds = zs_checksum_holds(checksum);
    checksum->has_changed = false;
    return holds;
}

START_TEST(a_checksum_sees_any_bit_however_the_input_is_cut)
{
    unsigned char input[1501];
    uint64_t random = 1;
    zs_checksum_t checksum;

    zs_test_random_bytes(&random, input, sizeof input);
    zs_checksum_init(&checksum, zs_buffer_of(input), sizeof input);
    zs_checksum_add(&checksum, 333, sizeof input);
    zs_checksum_add(&checksum, 0, 333);
    for (size_t bit = 0; bit < 8 * sizeof input; bit++) {
        input[bit / 8] ^= 1 << bit % 8;
        ZS_REQUIRE(!passes(&checksum, &random), "bit %zu went unseen", bit);
        input[bit / 8] ^= 1 << bit % 8;
        ZS_REQUIRE(passes(&checksum, &random), "a false alarm after bit %zu", bit);
    }
}
END_TEST

/* Both would leave a plain sum as it was. */
START_TEST(a_checksum_sees_values_that_move_and_pairs_of_signs)
{
    enum { WORDS = 100 };
    uint64_t input[WORDS] = {0};
    uint64_t random = 2;
    zs_checksum_t checksum;

    for (int first = 0; first < WORDS; first++) {
        input[first] = UINT64_C(1) << 63;
        zs_checksum_init(&checksum, zs_buffer_of(input), sizeof input);
        zs_checksum_add(&checksum, 0, sizeof input);
        input[first] = 0;
        for (int other = 0; other < WORDS; other++) {
            input[other] = UINT64_C(1) << 63;
            ZS_REQUIRE(passes(&checksum, &random) == (other == first), "%d, %d", first, other);
            input[other] = 0;
        }
    }
}
END_TEST

/* The others have buckets, or not, as the seed has it. */
static void leave_rank_0_no_bucket(int rank, zs_settings_t *settings)
{
    zs_sim_random_settings(rank, settings);
    settings->bucket_limit = rank == 0 ? 0 : settings->bucket_limit;
}

static void run(int seed, int ranks, zs_sim_body_fn *body)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = ranks,
                                  .seed = seed,
                                  .has_cores = seed % 2,
                                  .tune = leave_rank_0_no_bucket,
                                  .may_say = ZS_SIM_NO_BUCKET},
               body);
}

static void flip(const zs_call_t *call, size_t offset)
{
    unsigned char byte;

    zs_buffer_read(call->task.input, offset, &byte, 1, NULL);
    byte ^= 0x10;
    zs_buffer_write(call->task.input, offset, &byte, 1, NULL);
}

static zs_sim_spec_t draw_request(uint64_t *random, int ranks)
{
    zs_sim_spec_t spec = zs_sim_random_spec(random, ranks, 300 << 10);

    spec.collective = spec.collective == ZS_BARRIER ? ZS_REDUCE_SCATTER : spec.collective;
    spec.form = spec.form == ZS_BLOCKING ? ZS_PERSISTENT : spec.form;
    spec.count = zs_min(spec.count, (300 << 10) / zs_sim_model_element(&spec));
    spec.in_place = false;
    spec.root = 0;
    return spec;
}

static zs_status_t end_alike(zs_sim_actor_t *self, zs_sim_trial_t *trial)
{
    static zs_status_t statuses[MOST_RANKS];
    zs_status_t status = statuses[self->rank] = zs_sim_trial_wait(trial);

    zs_sim_meet();
    ZS_SIM_REQUIRE(status == statuses[0], "status %d, but rank 0 has %d", status, statuses[0]);
    zs_sim_meet();
    if (status == ZS_ERR_REFILL) {
        zs_sim_trial_check_margins(trial);
    } else {
        zs_sim_trial_check(trial);
    }
    return status;
}

/* Rank 0 changes one byte before the others post. It may undo that, and redo it, at every poll. */
static void refill_one_byte(zs_sim_actor_t *self, bool undoes)
{
    uint64_t random = zs_sim_seed();
    int errors = 0;

    for (int i = 0; i < CALLS; i++) {
        zs_sim_spec_t spec = draw_request(&random, self->ranks);
        zs_sim_trial_t *trial = zs_sim_trial_create(self->world, &spec);
        const zs_call_t *call = zs_sim_trial_call(trial);
        size_t bytes = self->rank == 0 ? zs_task_input_bytes(&call->task, 0) : 0;
        size_t offset = zs_test_random(&self->random) % zs_max(bytes, 1);

        if (self->rank == 0) {
            zs_sim_trial_start(trial);
        }
        if (bytes > 0) {
            flip(call, offset);
        }
        zs_sim_meet();
        if (self->rank != 0) {
            zs_sim_trial_start(trial);
        }
        while (undoes && bytes > 0 && !zs_sim_trial_is_complete(trial)) {
            zs_sim_progress();
            flip(call, offset);
        }
        errors += end_alike(self, trial) == ZS_ERR_REFILL;
        if (spec.form == ZS_PERSISTENT) {
            zs_sim_trial_start(trial);
            ZS_SIM_REQUIRE(end_alike(self, trial) == ZS_OK, "the next start failed too");
        }
        zs_sim_trial_destroy(trial);
    }
    ZS_SIM_REQUIRE(undoes || errors > 0, "no call read its send buffer late");
    ZS_SIM_REQUIRE(zs_sim_all_said(REFILLED) == errors, "not one message for each error");
}

static void refill_for_good(zs_sim_actor_t *self)
{
    refill_one_byte(self, false);
}

static void refill_and_undo(zs_sim_actor_t *self)
{
    refill_one_byte(self, true);
}

START_TEST(a_refill_gives_the_right_result_or_an_error_on_all_ranks)
{
    run(_i, 2 + _i % 3, refill_for_good);
}
END_TEST

START_TEST(so_does_one_that_is_undone_before_the_call_ends)
{
    run(_i, 2 + _i % 3, refill_and_undo);
}
END_TEST

static size_t count_of_seed(void)
{
    return (const size_t[SIZES]){4, 1100, 30000}[zs_sim_seed() % SIZES];
}

static zs_sim_step_t sum_of(size_t input, size_t output, size_t count)
{
    return (zs_sim_step_t){.collective = ZS_ALLREDUCE,
                           .form = ZS_NONBLOCKING,
                           .count = count,
                           .in_place = input == output,
                           .input.start = input,
                           .output.start = output};
}

/* A writer of the send buffer's first half is pending, and its second is a list's other tensor. */
static void refill_the_free_tensor(zs_sim_actor_t *self)
{
    size_t count = count_of_seed();
    bool refills = zs_sim_seed() / SIZES % 2;
    uint32_t *heap = zs_sim_heap_create(self->rank, 4 * count);
    zs_sim_step_t writer = sum_of(0, 0, count);
    zs_sim_step_t list = sum_of(0, 2 * count, 2 * count);

    list.is_list = true;
    if (self->rank != 0) {
        zs_sim_meet();
    }
    zs_sim_request_t *first = zs_sim_step_post(self->world, &writer, heap);
    zs_sim_request_t *second = zs_sim_step_post(self->world, &list, heap);
    if (self->rank == 0) {
        heap[count] += refills;
        zs_sim_meet();
    }
    zs_sim_step_finish(first, ZS_OK);
    zs_sim_step_finish(second, refills ? ZS_ERR_REFILL : ZS_OK);
    free(heap);
}

START_TEST(a_list_is_checked_from_its_post_and_its_late_tensors_from_their_writers_end)
{
    run(_i, 2, refill_the_free_tensor);
}
END_TEST

/* The ranks post in opposite orders, so in some worlds the writer passes rank 0's reader. */
static void refill_before_a_writer(zs_sim_actor_t *self)
{
    size_t count = 1100;
    bool refills = zs_sim_seed() / 2 % 2;
    uint32_t *heap = zs_sim_heap_create(self->rank, 4 * count);
    zs_sim_comm_t *comms[] = {self->world, zs_sim_comm_open(1, NULL, self->ranks)};
    zs_sim_step_t steps[] = {sum_of(0, 2 * count, 2 * count), sum_of(0, 0, count)};
    zs_sim_request_t *requests[2];

    steps[0].is_list = zs_sim_seed() / 4 % 2;
    for (int i = 0; i < 2; i++) {
        int which = (i + self->rank) % 2;
        requests[which] =
            zs_sim_step_post(comms[(which + zs_sim_seed() / 16) % 2], &steps[which], heap);
        if (self->rank == 0 && which == 0) {
            heap[zs_sim_seed() / 8 % 2 * count] += refills;
        }
        zs_sim_meet();
    }
    zs_sim_step_finish(requests[0], refills ? ZS_ERR_REFILL : ZS_OK);
    zs_sim_step_finish(requests[1], ZS_OK);
    zs_sim_comm_close(comms[1]);
    free(heap);
}

START_TEST(a_writer_that_goes_first_is_no_refill_and_hides_none)
{
    run(_i, 2, refill_before_a_writer);
}
END_TEST

/* The buffer is back to what the first gather sent, so the repeat would find nothing to do. */
static void refill_a_repeat(zs_sim_actor_t *self)
{
    size_t count = count_of_seed();
    uint32_t *heap = zs_sim_heap_create(self->rank, 4 * count);
    zs_sim_step_t gather = {.collective = ZS_ALLGATHER,
                            .form = ZS_NONBLOCKING,
                            .count = count,
                            .input.start = 2 * count};

    memcpy(heap + 3 * count, heap + 2 * count, count * sizeof *heap);
    if (self->rank != 0) {
        zs_sim_meet();
    }
    zs_sim_request_t *first = zs_sim_step_post(self->world, &gather, heap);
    gather.input.start = 3 * count;
    heap[3 * count] += self->rank == 0;
    zs_sim_request_t *second = zs_sim_step_post(self->world, &gather, heap);
    if (self->rank == 0) {
        heap[3 * count]--;
        zs_sim_meet();
    }
    zs_sim_step_finish(second, ZS_ERR_REFILL);
    zs_sim_step_finish(first, ZS_OK);
    free(heap);
}

START_TEST(a_refilled_repeat_is_not_taken_for_an_unchanged_one)
{
    run(_i, 2, refill_a_repeat);
}
END_TEST

/* A call of one rank is pending only while the guard holds it, here for its output. */
static void refill_alone(zs_sim_actor_t *self)
{
    size_t count = count_of_seed();
    bool refills = zs_sim_seed() / SIZES % 2;
    uint32_t *heap = zs_sim_heap_create(self->rank, 2 * count);
    zs_sim_comm_t *alone = zs_sim_comm_open(1, NULL, 1);
    zs_sim_step_t shared = sum_of(0, 0, count);
    zs_sim_step_t own = sum_of(count, 0, count);

    zs_sim_call(self->world, &barrier);
    if (!alone) {
        zs_sim_meet();
    }
    zs_sim_request_t *first = zs_sim_step_post(self->world, &shared, heap);
    if (alone) {
        zs_sim_request_t *second = zs_sim_step_post(alone, &own, heap);
        heap[count] += refills;
        zs_sim_meet();
        zs_sim_step_finish(second, refills ? ZS_ERR_REFILL : ZS_OK);
        ZS_SIM_REQUIRE(refills || memcmp(heap, heap + count, count * sizeof *heap) == 0, "no copy");
        zs_sim_comm_close(alone);
    }
    zs_sim_step_finish(first, ZS_OK);
    free(heap);
}

START_TEST(a_call_of_one_rank_is_checked_too)
{
    run(_i, 2, refill_alone);
}
END_TEST

Suite *zs_test_suite(void)
{
    Suite *suite = suite_create("checksums");
    TCase *sums = tcase_create("sums");
    TCase *places[] = {tcase_create("one host"), zs_sim_across_hosts(suite)};

    tcase_add_test(sums, a_checksum_sees_any_bit_however_the_input_is_cut);
    tcase_add_test(sums, a_checksum_sees_values_that_move_and_pairs_of_signs);
    for (int i = 0; i < 2; i++) {
        tcase_add_loop_test(places[i], a_refill_gives_the_right_result_or_an_error_on_all_ranks, 0,
                            12);
        tcase_add_loop_test(places[i], so_does_one_that_is_undone_before_the_call_ends, 0, 12);
        tcase_add_loop_test(
            places[i], a_list_is_checked_from_its_post_and_its_late_tensors_from_their_writers_end,
            0, 2 * SIZES);
        tcase_add_loop_test(places[i], a_writer_that_goes_first_is_no_refill_and_hides_none, 0, 32);
        tcase_add_loop_test(places[i], a_refilled_repeat_is_not_taken_for_an_unchanged_one, 0,
                            SIZES);
    }
    tcase_add_loop_test(places[0], a_call_of_one_rank_is_checked_too, 0, 2 * SIZES);
    suite_add_tcase(suite, sums);
    suite_add_tcase(suite, places[0]);
    return suite;
}
