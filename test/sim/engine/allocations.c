/*
 * Each allocation and each new segment fails in turn: once, and for a while. A call then gives the
 * right result or an error. The ranks agree on which, unless they lose the team, and then all do.
 */
#include <stdio.h>
#include <stdlib.h>

#include "engine/state/call.h"
#include "test/sim/world/program.h"
#include "test/sim/world/shortage.h"
#include "test/sim/world/step.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

enum { RANKS = 3, TEAMS = 2, MOST_CALLS = 48, LONG_SHORTAGE = 40 };

typedef struct {
    zs_sim_comm_t *comms[TEAMS];
    zs_sim_trial_t *trials[MOST_CALLS];
    bool is_persistent[MOST_CALLS];
    int trial_count;
    /* These last beyond the world. */
    uint64_t outcomes; /* a hash of all that the ranks must agree on */
    bool has_lost[TEAMS];
} rank_t;

static rank_t ranks[RANKS];
static bool any_error;

static void note(rank_t *own, zs_status_t status, zs_status_t expected)
{
    ZS_SIM_REQUIRE(status == expected || status == ZS_ERR_MEMORY || status == ZS_ERR_UNREACHABLE,
                   "status %d", status);
    own->outcomes = zs_sim_mix(own->outcomes, status);
    any_error |= status != expected;
}

/* Trials are kept to the end, since the network may still use a failed call's buffers. */
static zs_sim_trial_t *start(rank_t *own, zs_sim_trial_t *trial)
{
    own->trials[own->trial_count++] = trial;
    zs_sim_shortage_expose(true);
    zs_sim_trial_start(trial);
    return trial;
}

static zs_sim_trial_t *post(rank_t *own, zs_sim_spec_t spec)
{
    zs_sim_shortage_expose(false);
    spec.seed = (uint64_t)own->trial_count;
    own->is_persistent[own->trial_count] = spec.form == ZS_PERSISTENT;
    return start(own, zs_sim_trial_create(own->comms[0], &spec));
}

static void finish(rank_t *own, zs_sim_trial_t *trial)
{
    zs_status_t status = zs_sim_trial_wait(trial);

    note(own, status, ZS_OK);
    if (status == ZS_OK) {
        zs_sim_trial_check(trial);
    }
    zs_sim_trial_check_margins(trial);
}

static void call_in_form(rank_t *own, zs_form_t form)
{
    for (int i = 0; i < ZS_COLLECTIVE_COUNT; i++) {
        zs_sim_spec_t spec = {.collective = i, .form = form, .element = 4, .ragged = true};
        spec.count = (i + form) % 2 ? 50 : 1100;
        finish(own, post(own, spec));
    }
}

static void block(rank_t *own)
{
    call_in_form(own, ZS_BLOCKING);
}

static void start_persistent(rank_t *own)
{
    call_in_form(own, ZS_PERSISTENT);
}

/* In place, so that no bucket is taken before the header. */
static void stage_persistent(rank_t *own)
{
    finish(own, post(own, (zs_sim_spec_t){.collective = ZS_ALLREDUCE,
                                          .form = ZS_PERSISTENT,
                                          .count = 8000,
                                          .in_place = true}));
}

static void stream(rank_t *own)
{
    finish(own, post(own, (zs_sim_spec_t){.collective = ZS_BCAST, .count = 70000}));
    finish(own, post(own, (zs_sim_spec_t){.collective = ZS_REDUCE_SCATTER,
                                          .form = ZS_PERSISTENT,
                                          .op = ZS_SIM_COMPOSE,
                                          .element = 24000,
                                          .count = 1}));
}

static void repeat_gathers(rank_t *own)
{
    zs_sim_trial_t *first = post(
        own, (zs_sim_spec_t){.collective = ZS_ALLGATHER, .form = ZS_NONBLOCKING, .count = 5000});

    zs_sim_shortage_expose(false);
    zs_sim_trial_t *second = start(own, zs_sim_trial_repeat(first, ZS_NONBLOCKING, 2));
    note(own, zs_sim_trial_wait(first), ZS_OK);
    finish(own, second);
}

/* Enough for the tables to grow. */
static void post_many(rank_t *own)
{
    for (int i = 0; i < 18; i++) {
        post(own, (zs_sim_spec_t){.collective = ZS_ALLGATHER, .form = ZS_NONBLOCKING, .count = 8});
    }
    for (int i = 0; i < own->trial_count; i++) {
        finish(own, own->trials[i]);
    }
}

static void mismatch(rank_t *own)
{
    size_t count = 50 + (own == ranks);
    zs_sim_trial_t *trial = post(own, (zs_sim_spec_t){.collective = ZS_ALLREDUCE, .count = count});

    note(own, zs_sim_trial_wait(trial), ZS_ERR_COUNT);
}

/* Long enough for the watchdog. */
static void stall(rank_t *own)
{
    block(own);
    for (int poll = 0; own == ranks + 1 && poll < 100; poll++) {
        zs_sim_pass_time(1);
        zs_sim_progress();
    }
    finish(own, post(own, (zs_sim_spec_t){.collective = ZS_BARRIER}));
}

enum { WORDS = 30, SPAN = 2 * WORDS };

/* Which of the heap's spans has been summed into its first, or -1. */
static int find_sum(const uint32_t *heap)
{
    for (size_t span = 1; span <= TEAMS; span++) {
        bool is_there = true;
        for (size_t i = 0; i < WORDS; i++) {
            uint32_t sum = 0;
            for (int rank = 0; rank < RANKS; rank++) {
                sum += zs_sim_first_word(rank, span * SPAN + i);
            }
            is_there &= heap[2 * i] == sum;
        }
        if (is_there) {
            return (int)span - 1;
        }
    }
    return -1;
}

static void sum_in_a_cycle(rank_t *own, zs_sim_request_t *const *requests, const uint32_t *heap)
{
    int successes = 0;

    for (int i = 0; i < TEAMS; i++) {
        zs_sim_step_start(requests[(i + (own == ranks)) % TEAMS]);
    }
    for (int i = 0; i < TEAMS; i++) {
        while (!requests[i]->is_complete) {
            zs_sim_progress();
        }
        note(own, requests[i]->call.status, ZS_OK);
        successes += requests[i]->call.status == ZS_OK;
    }
    int last = find_sum(heap);
    ZS_SIM_REQUIRE(successes == 0 || (last >= 0 && requests[last]->call.status == ZS_OK),
                   "the output holds sum %d", last);
    own->outcomes = zs_sim_mix(own->outcomes, (uint64_t)last);
}

static void meet_with_memory(void)
{
    zs_sim_shortage_expose(false);
    zs_sim_meet();
}

static void post_in_opposite_orders(rank_t *own)
{
    zs_sim_request_t *requests[TEAMS];
    uint32_t *heap = zs_sim_heap_create(zs_sim_self()->rank, (size_t)(TEAMS + 1) * SPAN);

    for (size_t i = 0; i < TEAMS; i++) {
        zs_sim_step_t step = {.collective = ZS_ALLREDUCE,
                              .form = ZS_PERSISTENT,
                              .count = WORDS,
                              .input.start = (i + 1) * SPAN,
                              .output.stride = 2};
        requests[i] = zs_sim_step_create(own->comms[i], &step, heap);
    }
    zs_sim_shortage_expose(true);
    sum_in_a_cycle(own, requests, heap);
    /* After wire-up, a header holds the only copy of an input. */
    sum_in_a_cycle(own, requests, heap);
    meet_with_memory();
    sum_in_a_cycle(own, requests, heap);
    for (int i = 0; i < TEAMS; i++) {
        ZS_SIM_REQUIRE(requests[i]->call.status != ZS_ERR_MEMORY, "request %d still fails", i);
        zs_sim_step_destroy(requests[i]);
    }
    free(heap);
}

static void (*const works[])(rank_t *) = {
    block, start_persistent,       stage_persistent, stream, repeat_gathers, post_many, mismatch,
    stall, post_in_opposite_orders};
static void (*work)(rank_t *);

/* With memory again, a team that is not lost works, and so do its requests. */
static void recover(rank_t *own)
{
    for (int i = 0; i < TEAMS; i++) {
        zs_sim_trial_t *barrier =
            zs_sim_post(own->comms[i], &(zs_sim_spec_t){.collective = ZS_BARRIER});
        zs_status_t status = zs_sim_trial_wait(barrier);
        ZS_SIM_REQUIRE(status == ZS_OK || status == ZS_ERR_UNREACHABLE, "a later status %d",
                       status);
        own->has_lost[i] = status != ZS_OK;
        /* See loss.c. */
        if (own->has_lost[i] && own->comms[i]->team->terms.hosts) {
            zs_sim_allow_leaks();
        }
        zs_sim_trial_destroy(barrier);
    }
    for (int i = 0; i < own->trial_count && !own->has_lost[0]; i++) {
        if (own->is_persistent[i]) {
            zs_sim_trial_start(own->trials[i]);
            ZS_SIM_REQUIRE(zs_sim_trial_wait(own->trials[i]) == ZS_OK, "request %d still fails", i);
            zs_sim_trial_check(own->trials[i]);
        }
    }
}

static void work_and_recover(zs_sim_actor_t *self)
{
    rank_t *own = &ranks[self->rank];

    *own = (rank_t){.comms = {self->world, zs_sim_comm_open(1, NULL, RANKS)}};
    work(own);
    meet_with_memory();
    ZS_SIM_REQUIRE(!any_error || zs_sim_all_said("memory") > 0, "no message gives the reason");
    ZS_SIM_REQUIRE(work != mismatch || any_error || zs_sim_all_said("mismatch") == 1,
                   "no single message tells of the mismatch");
    recover(own);
    zs_sim_meet();
    while (own->trial_count > 0) {
        zs_sim_trial_destroy(own->trials[--own->trial_count]);
    }
    zs_sim_comm_close(own->comms[1]);
}

static void check_world(void)
{
    bool has_lost = ranks[0].has_lost[0] || ranks[0].has_lost[1];

    for (int rank = 1; rank < RANKS; rank++) {
        ZS_SIM_REQUIRE(memcmp(ranks[rank].has_lost, ranks[0].has_lost, sizeof ranks->has_lost) ==
                               0 &&
                           (has_lost || ranks[rank].outcomes == ranks[0].outcomes),
                       "rank %d differs from rank 0", rank);
    }
    ZS_SIM_REQUIRE(zs_sim_allows_leaks() || zs_sim_shortage_unfreed() == 0, "%ld blocks leaked",
                   zs_sim_shortage_unfreed());
}

static void with_staging(int rank, zs_settings_t *settings)
{
    (void)rank;
    settings->warn_after = work == stall ? 20 : 0;
}

static void without_staging(int rank, zs_settings_t *settings)
{
    with_staging(rank, settings);
    settings->staging_size = 0;
}

static const zs_sim_config_t worlds[] = {{.tune = with_staging},
                                         {.tune = with_staging, .placement.machines = "aab"},
                                         {.tune = without_staging, .placement.containers = "abb"}};

static void fail_each_allocation(int index, int failures)
{
    zs_sim_config_t world = worlds[index / COUNT(works)];
    long allocation = 0;
    char name[48];

    work = works[index % COUNT(works)];
    world.ranks = RANKS;
    world.seed = (uint64_t)index + (uint64_t)failures;
    world.tick = 1e-3;
    world.may_say = "zshard: ";
    world.name = name;
    for (; allocation == 0 || zs_sim_shortage_has_struck(); allocation++) {
        (void)snprintf(name, sizeof name, "allocation %ld, ", allocation);
        any_error = false;
        zs_sim_shortage_plan(allocation, failures);
        zs_sim_run(&world, work_and_recover);
        check_world();
    }
    ck_assert(allocation > RANKS && !any_error);
}

START_TEST(any_one_allocation_may_fail)
{
    fail_each_allocation(_i, 1);
}
END_TEST

START_TEST(a_rank_may_run_out_of_memory_for_a_while)
{
    fail_each_allocation(_i, LONG_SHORTAGE);
}
END_TEST

Suite *zs_test_suite(void)
{
    Suite *suite = suite_create("allocations");
    TCase *once = tcase_create("once");
    TCase *lasting = tcase_create("lasting");

    tcase_add_loop_test(once, any_one_allocation_may_fail, 0, COUNT(worlds) * COUNT(works));
    tcase_add_loop_test(lasting, a_rank_may_run_out_of_memory_for_a_while, 0,
                        COUNT(worlds) * COUNT(works));
    suite_add_tcase(suite, once);
    suite_add_tcase(suite, lasting);
    return suite;
}
