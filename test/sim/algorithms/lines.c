/*
 * The cache lines of shared memory that a rank reads and writes in a warm call on one host, beside
 * the least possible. It needs the build of .ci/thread-sanitizer: see world/accesses.c.
 */
#include <stdio.h>

#include "engine/match/publish.h"
#include "test/sim/world/caches.h"
#include "test/sim/world/trial.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

enum { KIB = 1 << 10, ELEMENT = 4, CHUNK = 16 * KIB, EAGER_SIZE = 32 * KIB, SWITCH = 8 * KIB };

typedef enum { HEADER, SLOT, EAGER, PIPE, BUCKET, PATHS } path_t;

typedef struct {
    double read, written;
} cost_t;

/* Some work is done once in a lap of the slots, so a small call's count is the mean of a lap. */
static const struct {
    const char *name;
    size_t input; /* bytes of each rank */
    int calls;
    zs_protocol_t protocol;
} paths[PATHS] = {[HEADER] = {"header", 16, ZS_SLOTS, ZS_IN_SLOT},
                  [SLOT] = {"slot", KIB, ZS_SLOTS, ZS_IN_SLOT},
                  [EAGER] = {"eager", (size_t)8 * KIB, 2, ZS_EAGER},
                  [PIPE] = {"pipe", (size_t)(ZS_PIPE_DEPTH + 1) * CHUNK, 1, ZS_BY_PIPE},
                  [BUCKET] = {"bucket", (size_t)(ZS_PIPE_DEPTH + 1) * CHUNK, 1, ZS_BY_PIPE}};

static const zs_collective_t collectives[] = {ZS_BARRIER,        ZS_BCAST,     ZS_ALLGATHER,
                                              ZS_REDUCE_SCATTER, ZS_ALLREDUCE, ZS_ALLTOALL};
static const int sizes[] = {8, ZS_SIM_MOST_CACHES};

static bool splits_input(zs_collective_t collective)
{
    return collective == ZS_REDUCE_SCATTER || collective == ZS_ALLTOALL;
}

/* A rank writes its header, and reads all others. Only whole lines of data must come on top. */
static cost_t least_of(const zs_sim_spec_t *spec, size_t ranks)
{
    size_t peers = ranks - 1;
    size_t bytes = spec->count * ELEMENT;
    size_t lines = bytes / ZS_CACHE_LINE;
    zs_sim_lines_t data = {0};

    if (spec->collective == ZS_BCAST) {
        data = (zs_sim_lines_t){lines, lines};
    } else if (spec->collective == ZS_ALLGATHER) {
        data = (zs_sim_lines_t){peers * lines, lines};
    } else if (splits_input(spec->collective)) {
        data = (zs_sim_lines_t){peers * lines, peers * bytes / ZS_CACHE_LINE};
    } else if (spec->collective == ZS_ALLREDUCE) {
        /* The mean rank's part of a reduce-scatter and an allgather. */
        data = (zs_sim_lines_t){2 * peers * lines / ranks, lines};
    }
    return (cost_t){(double)(peers + data.read), (double)(1 + data.written)};
}

static bool is_sharded(const zs_sim_spec_t *spec, size_t ranks)
{
    return spec->collective == ZS_ALLREDUCE &&
           spec->count * ELEMENT > zs_whole_limit((int)ranks, SWITCH);
}

/* The lines of data that the design moves beyond the least. */
static cost_t extra_data(const zs_sim_spec_t *spec, path_t path, size_t ranks)
{
    size_t bytes = spec->count * ELEMENT;
    size_t lines = bytes / ZS_CACHE_LINE;
    size_t input =
        zs_divide_up(bytes * (splits_input(spec->collective) ? ranks : 1), ZS_CACHE_LINE);
    zs_sim_lines_t extra = {0};

    if (splits_input(spec->collective) && lines == 0) {
        /* A short block misses the header's first line. */
        extra = (zs_sim_lines_t){ranks - 1, 1};
    } else if (splits_input(spec->collective) && path == BUCKET) {
        extra.written = lines; /* the rank's own block */
    } else if (is_sharded(spec, ranks)) {
        /* Slices are whole lines, and a whole input has the rank's own slice besides its sum. */
        extra.read = lines < ranks ? ranks - 1 : 0;
        extra.written = path == PIPE ? 0 : zs_divide_up(lines, ranks);
    } else if (spec->collective == ZS_ALLREDUCE) {
        extra.read = (ranks - 1) * lines - 2 * (ranks - 1) * lines / ranks; /* for one step fewer */
    }
    /* A post fills a bucket while it waits for the others, and may then not need it. */
    extra.written += path == PIPE && spec->form == ZS_NONBLOCKING ? input : 0;
    return (cost_t){(double)extra.read, (double)extra.written};
}

/* The lines of flags and counters that it may move. */
static cost_t extra_control(const zs_sim_spec_t *spec, path_t path, size_t ranks)
{
    double peers = (double)ranks - 1;
    double rounds = (double)zs_divide_up(paths[path].input, CHUNK);
    double stages = is_sharded(spec, ranks) ? 3 : 2;
    /* Now and then a rank that needs a slot asks how far all have read. */
    cost_t extra = {paths[path].protocol == ZS_IN_SLOT ? peers / 2 : 0, 0.5};

    /* Each block has a line of flags, which its readers set, and its owner checks and clears. */
    if (path == EAGER || path == BUCKET || (path != PIPE && is_sharded(spec, ranks))) {
        extra.read += 4;
        extra.written += 5 + (spec->collective == ZS_BCAST ? 0 : peers);
    }
    if (path != PIPE && !is_sharded(spec, ranks)) {
        return extra;
    }
    /* A pipe has such flags too. Others also read its chunk size, and whether its owner is posting.
     */
    extra.read += 4 + peers * (path == PIPE && spec->form == ZS_NONBLOCKING ? 2 : 1);
    extra.written += 12 + peers;
    if (spec->collective == ZS_ALLTOALL) {
        /* A block's label is set and cleared, in a line that it shares with three others. */
        extra.read += 3 * peers;
        extra.written += 2 * peers;
    } else {
        /* A stage waits for every peer's count of the one before, and a lap for the last's. */
        extra.read += peers * (rounds * (stages - 1) + (rounds > ZS_PIPE_DEPTH));
        extra.written += rounds * stages;
    }
    return extra;
}

/* Of any rank, for one call. */
static cost_t take_most(int ranks, int calls)
{
    zs_sim_lines_t most = {0};

    for (int rank = 0; rank < ranks; rank++) {
        zs_sim_lines_t lines = zs_sim_take_lines(rank);
        most.read = zs_max(most.read, lines.read);
        most.written = zs_max(most.written, lines.written);
    }
    return (cost_t){(double)most.read / calls, (double)most.written / calls};
}

static void judge(const zs_sim_spec_t *spec, path_t path, int ranks)
{
    cost_t cost = take_most(ranks, paths[path].calls);
    cost_t least = least_of(spec, (size_t)ranks);
    cost_t data = extra_data(spec, path, (size_t)ranks);
    cost_t control = extra_control(spec, path, (size_t)ranks);
    cost_t bound = {least.read + data.read + control.read,
                    least.written + data.written + control.written};
    char row[160];

    snprintf(row, sizeof row, "| %d | %s | %s | %s | %.1f | %.0f | %.1f | %.1f | %.0f | %.1f |",
             ranks, zs_collectives[spec->collective].name, spec->form == ZS_BLOCKING ? "yes" : "no",
             paths[path].name, cost.read, least.read, bound.read, cost.written, least.written,
             bound.written);
    puts(row);
    fflush(stdout);
    ZS_SIM_REQUIRE(cost.read >= least.read && cost.written >= least.written,
                   "accesses went unseen, as in any build but .ci/thread-sanitizer's: %s", row);
    ZS_SIM_REQUIRE(cost.read <= bound.read, "too many lines read: %s", row);
    ZS_SIM_REQUIRE(cost.written <= bound.written, "too many lines written: %s", row);
}

/* A post that finds no other rank posting copies its input to a bucket. */
static zs_sim_trial_t *post_in_turn(zs_sim_actor_t *self, const zs_sim_spec_t *spec)
{
    zs_sim_trial_t *trial = NULL;

    for (int rank = 0; rank < self->ranks; rank++) {
        trial = rank == self->rank ? zs_sim_post(self->world, spec) : trial;
        zs_sim_meet();
    }
    return trial;
}

static void call(zs_sim_actor_t *self, zs_sim_spec_t *spec, path_t path)
{
    for (int i = 0; i < paths[path].calls; i++) {
        spec->seed++;
        zs_sim_trial_t *trial =
            path == BUCKET ? post_in_turn(self, spec) : zs_sim_post(self->world, spec);

        zs_sim_trial_wait(trial);
        ZS_SIM_REQUIRE(is_sharded(spec, (size_t)self->ranks) ||
                           zs_call_plan(zs_sim_trial_call(trial)).protocol == paths[path].protocol,
                       "the size for the path '%s' takes another", paths[path].name);
        zs_sim_finish(trial);
        zs_sim_meet();
    }
}

static void measure(zs_sim_actor_t *self, zs_form_t form, path_t path)
{
    zs_collective_t collective = *(const zs_collective_t *)self->argument;
    size_t parts = splits_input(collective) ? (size_t)self->ranks : 1;
    zs_sim_spec_t spec = {.collective = collective,
                          .form = form,
                          .count = zs_divide_up(paths[path].input / ELEMENT, parts),
                          .element = ELEMENT,
                          .root = self->ranks / 2 + 1};

    call(self, &spec, path);
    /* Or a lap's search for free slots might be charged in full to one large call. */
    if (paths[path].calls < ZS_SLOTS) {
        zs_team_find_slots(self->world->team);
    }
    zs_sim_take_lines(self->rank);
    zs_sim_meet();
    call(self, &spec, path);
    if (self->rank == 0) {
        judge(&spec, path, self->ranks);
    }
    zs_sim_meet();
}

static void measure_all_paths(zs_sim_actor_t *self)
{
    zs_collective_t collective = *(const zs_collective_t *)self->argument;

    for (path_t path = HEADER; path <= (collective == ZS_BARRIER ? HEADER : BUCKET); path++) {
        if (path != BUCKET) {
            measure(self, ZS_BLOCKING, path);
        }
        /* A broadcast's post never feeds a pipe. */
        if (path != PIPE || collective != ZS_BCAST) {
            measure(self, ZS_NONBLOCKING, path);
        }
    }
}

static void tune(int rank, zs_settings_t *settings)
{
    (void)rank;
    settings->tuning.chunk_size = CHUNK;
    settings->tuning.eager_size = EAGER_SIZE;
    settings->tuning.allreduce_switch = SWITCH;
    settings->single_copy_size = 0; /* the kernel's copy would not be seen */
}

START_TEST(results_are_right_and_lines_stay_near_the_least)
{
    if (_i == 0) {
        puts("| Ranks | Call | Blocking | Path | Read | Least | Bound | Written | Least | Bound |\n"
             "|--:|---|---|---|--:|--:|--:|--:|--:|--:|");
    }
    zs_sim_run(&(zs_sim_config_t){.ranks = sizes[_i / COUNT(collectives)],
                                  .tune = tune,
                                  .maps_at_start = true,
                                  .is_calm = true,
                                  .has_cores = true,
                                  .argument = &collectives[_i % COUNT(collectives)]},
               measure_all_paths);
    zs_sim_caches_reset();
}
END_TEST

Suite *zs_test_suite(void)
{
    Suite *suite = suite_create("lines");
    TCase *tests = tcase_create("lines");

    tcase_add_loop_test(tests, results_are_right_and_lines_stay_near_the_least, 0,
                        COUNT(sizes) * COUNT(collectives));
    suite_add_tcase(suite, tests);
    return suite;
}
