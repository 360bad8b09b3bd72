/* Promise 1: a gather that repeats a pending one writes no block again unless its bytes changed. */
#include "test/mpi/harness/datatypes.h"
#include "test/mpi/harness/served.h"
#include "test/mpi/harness/trial.h"

enum { NOBODY = -1, PROMISE = NEEDS_PEERS | NEEDS_ZSHARD };

/* Runs a story as both gathers, from each form that can be pending, small and large. */
static void for_each_gather(void (*story)(struct trial *), struct plan plan)
{
    static const int counts[] = {1, 24, 1025, 40009};

    for (int nth = 0; nth < 4 * LENGTH(counts); nth++) {
        plan.kind = nth % 2 ? ALLGATHERV : ALLGATHER;
        plan.form = nth / 2 % 2 ? PERSISTENT : NONBLOCKING;
        plan.count = counts[nth / 4];
        plan.seed = nth;

        struct trial *trial = trial_create(plan);

        trial_post(trial);
        story(trial);
        trial_finish(trial);
    }
}

static struct call post_again(const struct trial *trial, enum form form, int expected_repeats)
{
    uint64_t before = counter_read(REPEATED_GATHERS);
    struct call call = trial->call;

    call.form = form;
    call.has_request = false;
    CHECK(call_post(&call) == MPI_SUCCESS);
    CHECK(expected_repeats < 0 ||
          counter_read(REPEATED_GATHERS) - before == (uint64_t)expected_repeats);
    return call;
}

static struct call post_repeat(const struct trial *trial)
{
    return post_again(trial, trial->plan.form, 1);
}

static void finish(struct call *call)
{
    CHECK(call_wait(call) == MPI_SUCCESS);
    call_free(call);
}

static void release_all_but(struct trial *trial, int kept_rank)
{
    for (int rank = 0; rank < world_size; rank++) {
        if (rank != kept_rank) {
            trial_release_block(trial, rank);
        }
    }
}

/* In place, a rank's own block is still the repeat's input. */
static void reuse_after_the_first(struct trial *trial)
{
    CHECK(call_wait(&trial->call) == MPI_SUCCESS);
    trial_check(trial);
    release_all_but(trial, trial->plan.placement == SEPARATE ? NOBODY : world_rank);
}

/* Rank 0 posts its repeat only after the others have reused their outputs. */
static void late_unchanged_repeat(struct trial *trial)
{
    uint64_t whole = call_bytes(&trial->call);
    uint64_t own = (uint64_t)trial->counts[world_rank] * (uint64_t)trial->output.element_bytes;
    uint64_t before = counter_read(UNWRITTEN_BYTES);

    if (world_rank == 0) {
        meet_in_progress();
    }

    struct call repeat = post_repeat(trial);

    reuse_after_the_first(trial);
    if (world_rank != 0) {
        meet_in_progress();
    }
    finish(&repeat);

    uint64_t unwritten = counter_read(UNWRITTEN_BYTES) - before;

    CHECK(whole - own <= unwritten && unwritten <= whole);
}

CASE(repeats, unchanged_repeat_writes_nothing, PROMISE)
{
    for_each_gather(late_unchanged_repeat, (struct plan){0});
}

CASE(repeats, in_place_repeat_writes_nothing, PROMISE)
{
    for_each_gather(late_unchanged_repeat, (struct plan){.placement = IN_PLACE});
    for_each_gather(late_unchanged_repeat, (struct plan){.placement = OWN_BLOCK});
}

CASE(repeats, repeat_into_a_strided_output_writes_nothing, PROMISE)
{
    MPI_Datatype type = type_strided(MPI_SHORT, 2);

    for_each_gather(late_unchanged_repeat, (struct plan){.type = type, .send_type = MPI_SHORT});
    MPI_Type_free(&type);
}

static void several_repeats(struct trial *trial)
{
    struct call second = post_repeat(trial);
    struct call third = post_repeat(trial);

    reuse_after_the_first(trial);
    finish(&third);
    finish(&second);
}

CASE(repeats, third_gather_writes_nothing_either, PROMISE)
{
    for_each_gather(several_repeats, (struct plan){0});
}

static void one_byte_changed(struct trial *trial)
{
    int changed_rank = trial->plan.seed / 2 % world_size;

    if (trial->plan.seed % 3 == 0) {
        call_await_status(&trial->call);
    }
    trial_alter_input(trial, changed_rank);

    struct call repeat = post_repeat(trial);

    CHECK(call_wait(&trial->call) == MPI_SUCCESS);
    release_all_but(trial, changed_rank);
    finish(&repeat);
}

CASE(repeats, only_the_changed_block_is_written, PROMISE)
{
    for_each_gather(one_byte_changed, (struct plan){0});
}

/* The third gather equals the first, but not what the second left. */
static void changed_and_restored(struct trial *trial)
{
    trial_alter_input(trial, trial->plan.seed / 2 % world_size);

    struct call second = post_repeat(trial);

    trial_alter_input(trial, NOBODY);

    struct call third = post_repeat(trial);

    finish(&third);
    finish(&second);
}

CASE(repeats, the_last_gather_wins, PROMISE)
{
    for_each_gather(changed_and_restored, (struct plan){0});
}

/* For that rank the second gather is a new one, although its peers see a repeat. */
static void one_rank_already_waited(struct trial *trial)
{
    struct call second;

    if (world_rank == trial->plan.seed / 2 % world_size) {
        CHECK(call_wait(&trial->call) == MPI_SUCCESS);
        for (int rank = 0; rank < world_size; rank++) {
            trial_spoil_block(trial, rank, true);
        }
        second = post_again(trial, trial->plan.form, 0);
    } else {
        second = post_repeat(trial);
        reuse_after_the_first(trial);
    }
    finish(&second);
}

CASE(repeats, rank_that_already_waited_gets_every_block, PROMISE)
{
    for_each_gather(one_rank_already_waited, (struct plan){0});
}

/* A legal program: it has seen the first gather end, but zshard cannot know that. */
static void reuse_after_get_status(struct trial *trial)
{
    call_await_status(&trial->call);
    trial_check(trial);
    trial_spoil_block(trial, (world_rank + trial->plan.seed / 2) % world_size,
                      trial->plan.seed % 3 == 0);

    struct call second = post_again(trial, trial->plan.form, -1);

    finish(&second);
}

CASE(repeats, output_reused_after_get_status_is_written_again, NEEDS_PEERS)
{
    for_each_gather(reuse_after_get_status, (struct plan){0});
}

static void blocking_repeat(struct trial *trial)
{
    trial_alter_input(trial, trial->plan.seed % 3 == 0 ? NOBODY : world_size - 1);
    post_again(trial, BLOCKING, 1);
    trial_check(trial);
    release_all_but(trial, NOBODY);
}

CASE(repeats, blocking_repeat_leaves_nothing_for_the_first_to_write, PROMISE)
{
    for_each_gather(blocking_repeat, (struct plan){0});
}

static void same_input_to_another_output(struct trial *trial)
{
    struct trial *other = trial_create(trial->plan);
    uint64_t before = counter_read(REPEATED_GATHERS);

    other->call.send = trial->call.send;
    trial_post(other);
    trial_finish(other);
    CHECK(counter_read(REPEATED_GATHERS) == before);
}

CASE(repeats, another_output_is_no_repeat, ANYWHERE)
{
    for_each_gather(same_input_to_another_output, (struct plan){0});
}
