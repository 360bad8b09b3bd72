/*
 * Each candidate value gets a communicator, and they take turns at every size, so that a slow spell
 * of the machine falls on all alike. Rank 0 has the times, and tells the others what it chose.
 */
#include "tune.h"

#include "measure.h"
#include "tune_network.h"
#include "tuning_file.h"
#include "variables.h"

#include <math.h>
#include <stdint.h>
#include <stdlib.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define NEVER ((size_t)1 << 40)
#define AS_SET SIZE_MAX
#define SET(collective) (1u << (collective))

/* Across hosts a pipe has eight chunks at once, so that by default the later candidates are alike.
 */
enum { MOST_CANDIDATES = 7, CANDIDATES_ACROSS_HOSTS = 4, TURNS = 5 };

/* A path must be faster by about this much to count as faster. */
static const double NOISE = 0.02;

typedef struct {
    const char *name;
    /* With two candidates, it is a switch point: they force the paths below and above it. */
    int candidate_count;
    size_t candidates[MOST_CANDIDATES];
    unsigned collectives;
    size_t least, most, factor; /* of the sizes to try */
    bool measures_inputs;       /* and so not a gather's whole tensor */
    bool needs_one_host;
} knob_t;

enum { CHUNK_SIZE, EAGER_SIZE, ALLREDUCE_SWITCH, STREAM_THRESHOLD, KNOBS };

static const knob_t knobs[KNOBS] = {
    [CHUNK_SIZE] = {.name = "coll_zshard_chunk_size",
                    .candidate_count = MOST_CANDIDATES,
                    .candidates = {AS_SET, 16 * KIB, 32 * KIB, 64 * KIB, 128 * KIB, 256 * KIB,
                                   512 * KIB},
                    .collectives =
                        SET(ALLGATHER) | SET(REDUCE_SCATTER_BLOCK) | SET(ALLREDUCE) | SET(BCAST),
                    .least = MIB,
                    .most = 16 * MIB,
                    .factor = 4},
    [EAGER_SIZE] = {.name = "coll_zshard_eager_size",
                    .candidate_count = 2,
                    .candidates = {MIB, 4 * KIB},
                    .collectives = SET(ALLGATHER) | SET(REDUCE_SCATTER_BLOCK) | SET(ALLREDUCE),
                    .least = 8 * KIB,
                    .most = MIB,
                    .factor = 2,
                    .measures_inputs = true,
                    .needs_one_host = true},
    [ALLREDUCE_SWITCH] = {.name = "coll_zshard_allreduce_switch",
                          .candidate_count = 2,
                          .candidates = {NEVER, 0},
                          .collectives = SET(ALLREDUCE),
                          .least = 256,
                          .most = MIB,
                          .factor = 2,
                          .needs_one_host = true},
    [STREAM_THRESHOLD] = {.name = "coll_zshard_stream_threshold",
                          .candidate_count = 2,
                          .candidates = {NEVER, 0},
                          .collectives = SET(ALLGATHER) | SET(ALLREDUCE) | SET(BCAST),
                          .least = MIB,
                          .most = NEVER,
                          .factor = 2},
};

typedef struct {
    const options_t *options;
    call_t *call;
    MPI_Comm comms[MOST_CANDIDATES];
    long long wrong;
} trial_t;

/* Leaves the logarithm of each candidate's time, as a mean over the collectives. */
static void time_candidates(trial_t *trial, const knob_t *knob, size_t bytes, double *costs)
{
    call_t *call = trial->call;
    int collectives = 0;

    for (call->collective = 0; call->collective < COLLECTIVES; call->collective++) {
        size_t shards =
            knob->measures_inputs && gathers(call->collective) ? (size_t)call->ranks : 1;
        double best[MOST_CANDIDATES] = {0};

        if (!is_chosen(knob->collectives, call->collective) ||
            bytes * shards > trial->options->max_bytes) {
            continue;
        }
        call_resize(call, bytes * shards);
        for (int turn = 0; turn < TURNS; turn++) {
            for (int i = 0; i < knob->candidate_count; i++) {
                call->comm = trial->comms[i];
                result_t result = measure(call, &trial->options->sampling);
                best[i] = turn == 0 ? result.seconds : fmin(best[i], result.seconds);
                trial->wrong += result.wrong;
            }
        }
        collectives++;
        for (int i = 0; i < knob->candidate_count && call->rank == 0; i++) {
            costs[i] += (log(fmax(best[i], MPI_Wtick())) - costs[i]) / collectives;
        }
    }
}

static void show_progress(const knob_t *knob, size_t bytes, const double *costs)
{
    printf("  at %5s, us:", size_text(bytes).text);
    for (int i = 0; i < knob->candidate_count; i++) {
        value_text_t candidate = size_text(knob->candidates[i]);
        const char *path = i == 0 ? "below" : "above";
        const char *value = i == 0 ? "now" : candidate.text;
        printf("  %s %.2f", knob->candidate_count == 2 ? path : value, exp(costs[i]) * 1e6);
    }
    printf("\n");
    fflush(stdout);
}

/*
 * The best candidate, or for a switch point the largest size that should take the path below.
 * AS_SET if no candidate is clearly better, or if --max-bytes came before the switch.
 */
static size_t sweep(trial_t *trial, const knob_t *knob)
{
    double totals[MOST_CANDIDATES] = {0};
    double best_gain = 0;
    size_t last_below = knob->least / knob->factor;
    size_t bytes = knob->least;
    int best = 0;

    for (; bytes <= knob->most && bytes <= trial->options->max_bytes; bytes *= knob->factor) {
        double costs[MOST_CANDIDATES] = {0};

        time_candidates(trial, knob, bytes, costs);
        if (trial->call->rank == 0) {
            show_progress(knob, bytes, costs);
        }
        for (int i = 0; i < knob->candidate_count; i++) {
            totals[i] += costs[i] + (i > 0 ? NOISE : 0);
        }
        double gain_below = totals[1] - totals[0];
        if (gain_below > best_gain) {
            best_gain = gain_below;
            last_below = bytes;
        }
    }
    if (knob->candidate_count == 2) {
        return last_below * knob->factor == bytes && bytes <= knob->most ? AS_SET : last_below;
    }
    for (int i = 1; i < knob->candidate_count; i++) {
        best = totals[i] < totals[best] ? i : best;
    }
    return knob->candidates[best];
}

/* The parameter keeps that value, so that the later ones are measured with it. */
static setting_t find_setting(trial_t *trial, int which, int hosts)
{
    knob_t knob = knobs[which];
    char *as_set = variable_read(knob.name);

    if (which == CHUNK_SIZE && hosts > 1) {
        knob.candidate_count = CANDIDATES_ACROSS_HOSTS;
    }
    for (int i = 0; i < knob.candidate_count; i++) {
        value_text_t value = size_text(knob.candidates[i]);
        variable_write(knob.name, knob.candidates[i] == AS_SET ? as_set : value.text);
        MPI_Comm_dup(MPI_COMM_WORLD, &trial->comms[i]);
    }
    setting_t setting = {.name = knob.name};
    size_t bytes = sweep(trial, &knob);
    for (int i = 0; i < knob.candidate_count; i++) {
        MPI_Comm_free(&trial->comms[i]);
    }
    MPI_Bcast(&bytes, sizeof bytes, MPI_BYTE, 0, MPI_COMM_WORLD);
    if (bytes == AS_SET) {
        setting.why_unset = which == CHUNK_SIZE ? "no other value is clearly faster"
                                                : "there is no switch up to --max-bytes";
    } else if (which == STREAM_THRESHOLD) {
        bytes *= knob.factor;
    } else if (which == ALLREDUCE_SWITCH) {
        bytes *= (size_t)trial->call->ranks - 2;
    }
    setting.value = size_text(bytes);
    variable_write(knob.name, setting.why_unset ? as_set : setting.value.text);
    free(as_set);
    return setting;
}

static const char *why_not(const knob_t *knob, const tuning_t *tuning, const options_t *options)
{
    if (knob->needs_one_host && tuning->hosts > 1) {
        return "it only applies to ranks of one host";
    }
    if (knob == &knobs[ALLREDUCE_SWITCH] && tuning->ranks == 2) {
        return "it only applies to three ranks or more";
    }
    return options->max_bytes < knob->least * knob->factor
               ? "--max-bytes is too small to measure it"
               : NULL;
}

static void show_step(const call_t *call, int step, const char *name)
{
    if (call->rank == 0) {
        printf("[%d/%d] %s\n", step, 1 + KNOBS, name);
        fflush(stdout);
    }
}

static int conclude(const char *path, const tuning_t *tuning, long long wrong)
{
    if (wrong > 0) {
        fprintf(stderr, "zshard-bench: %lld elements were wrong, so no file is written\n", wrong);
        return EXIT_WRONG;
    }
    if (!tuning_file_write(path, tuning)) {
        return EXIT_USAGE;
    }
    bool sets_any = false;
    for (int i = 0; i < tuning->count; i++) {
        sets_any |= !tuning->settings[i].why_unset;
    }
    printf("\nWrote '%s'. %s\n", path,
           sets_any ? "To use it, append it to ~/.openmpi/mca-params.conf on every host."
                    : "It sets nothing, for the reasons above.");
    if (!tuning->settings[NET_LATENCY].why_unset) {
        puts("The network's values choose the algorithms across hosts, and so can change the last "
             "bits of a sum.");
    }
    return EXIT_SUCCESS;
}

int tune(const options_t *options, call_t *call)
{
    setting_t settings[NET_SETTINGS + KNOBS];
    placement_t placement = placement_find();
    tuning_t tuning = {call->ranks, placement.hosts, NET_SETTINGS + KNOBS, settings};
    trial_t trial = {.options = options, .call = call};
    int can_write = call->rank == 0 && tuning_file_can_be_made(options->tuning_file);

    MPI_Bcast(&can_write, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (!can_write) {
        return EXIT_USAGE;
    }
    call->type = FLOAT;
    show_step(call, 1, "the network");
    trial.wrong = tune_network(options, call, placement, settings);
    for (int i = 0; i < NET_SETTINGS && call->rank == 0; i++) {
        setting_print(stdout, &settings[i]);
    }
    for (int i = 0; i < KNOBS; i++) {
        setting_t *setting = &settings[NET_SETTINGS + i];

        *setting = (setting_t){knobs[i].name, .why_unset = why_not(&knobs[i], &tuning, options)};
        show_step(call, 2 + i, knobs[i].name);
        if (!setting->why_unset) {
            *setting = find_setting(&trial, i, tuning.hosts);
        }
        if (call->rank == 0) {
            setting_print(stdout, setting);
        }
    }
    return call->rank == 0 ? conclude(options->tuning_file, &tuning, trial.wrong) : EXIT_SUCCESS;
}
