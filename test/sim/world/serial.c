/* The serial model of a script. It shares no code with the guard's table. */
#include <stdlib.h>

#include "test/sim/world/internal.h"
#include "test/sim/world/script.h"

typedef struct {
    zs_sim_span_t read, written[2];
} touch_t;

typedef bool precedes_t[ZS_SCRIPT_STEPS][ZS_SCRIPT_STEPS];

/* With strides of at most 2, the first two words that both have reached decide. */
static bool spans_meet(zs_sim_span_t a, zs_sim_span_t b)
{
    size_t first = zs_max(a.start, b.start);

    for (size_t word = first; word < first + 2; word++) {
        if (word < a.start + a.count * a.stride && (word - a.start) % a.stride == 0 &&
            word < b.start + b.count * b.stride && (word - b.start) % b.stride == 0) {
            return true;
        }
    }
    return false;
}

/* The words by which a step must be ordered on a process. */
static touch_t touch_of(const zs_script_t *script, int index, int process)
{
    const zs_sim_step_t *step = &script->steps[index];
    const zs_script_team_t *team = &script->teams[step->team];
    int rank = zs_script_rank_in(team, process);
    touch_t touch = {0};

    if (rank < 0 || step->collective == ZS_BCAST) {
        return touch;
    }
    zs_sim_span_t input = zs_sim_step_input(step, rank, team->ranks);
    touch.written[0] = zs_sim_step_output(step, team->ranks);
    if (step->collective == ZS_ALLGATHER && step->in_place) {
        touch.written[0].count = (size_t)rank * input.count;
        touch.written[1] = (zs_sim_span_t){input.start + input.count * input.stride, input.stride,
                                           (size_t)(team->ranks - 1 - rank) * input.count};
    }
    if (script->kind != ZS_SCRIPT_ANYTHING) {
        touch.read = input;
    }
    return touch;
}

static bool writes(const touch_t *touch, zs_sim_span_t span)
{
    return spans_meet(touch->written[0], span) || spans_meet(touch->written[1], span);
}

static bool conflict(const zs_script_t *script, int first, int second, int process)
{
    touch_t a = touch_of(script, first, process);
    touch_t b = touch_of(script, second, process);

    return writes(&a, b.read) || writes(&b, a.read) || writes(&a, b.written[0]) ||
           writes(&a, b.written[1]);
}

static bool posts_before(const zs_script_t *script, int first, int second, int process)
{
    const int *next = script->orders[process];

    while (*next != first && *next != second) {
        next++;
    }
    return *next == first;
}

/* Pairs that only some ranks see can form a cycle, and then one of them has to give way. */
static bool is_posted_alike(const zs_script_t *script, int first, int second)
{
    bool alike =
        script->world.threads <= 1 || script->steps[first].team == script->steps[second].team;

    for (int process = 0; alike && process < script->world.ranks; process++) {
        alike = conflict(script, first, second, process) &&
                posts_before(script, first, second, process);
    }
    return alike;
}

static void observe(const zs_script_t *script, const zs_script_outcome_t *outcome,
                    precedes_t precedes)
{
    for (int a = 0; a < script->step_count; a++) {
        for (int b = 0; b < script->step_count; b++) {
            for (int process = 0; process < script->world.ranks; process++) {
                const uint64_t *leave_numbers = outcome->leave_numbers[process];
                precedes[a][b] |=
                    leave_numbers[a] < leave_numbers[b] && conflict(script, a, b, process);
            }
            ZS_SIM_REQUIRE(!precedes[a][b] || !is_posted_alike(script, b, a),
                           "step %d passed step %d, which all ranks posted first", a, b);
        }
    }
}

/* The first step that no other of those left precedes. */
static int next_step(int count, precedes_t precedes, const bool *done)
{
    for (int step = 0; step < count; step++) {
        bool is_free = !done[step];
        for (int other = 0; is_free && other < count; other++) {
            is_free = done[other] || !precedes[other][step];
        }
        if (is_free) {
            return step;
        }
    }
    zs_sim_fail("the ranks agree on no one order");
}

static void apply(const zs_script_t *script, const zs_sim_step_t *step, uint32_t *const *heaps)
{
    const zs_script_team_t *team = &script->teams[step->team];
    uint32_t *tensor = zs_sim_allocate(step->count * (size_t)team->ranks * sizeof *tensor);
    zs_sim_span_t output = zs_sim_step_output(step, team->ranks);

    for (int rank = 0; rank < team->ranks; rank++) {
        zs_sim_span_t input = zs_sim_step_input(step, rank, team->ranks);
        uint32_t *to = tensor + (step->collective == ZS_ALLGATHER ? rank * step->count : 0);
        for (size_t i = 0; i < input.count; i++) {
            to[i] += heaps[team->members[rank]][input.start + i * input.stride];
        }
    }
    for (int rank = 0; rank < team->ranks; rank++) {
        uint32_t *from = tensor + (step->collective == ZS_REDUCE_SCATTER ? rank * step->count : 0);
        for (size_t i = 0; i < output.count; i++) {
            heaps[team->members[rank]][output.start + i * output.stride] = from[i];
        }
    }
    free(tensor);
}

void zs_script_check(const zs_script_t *script, const zs_script_outcome_t *outcome,
                     uint32_t *const *heaps)
{
    precedes_t precedes = {0};
    bool done[ZS_SCRIPT_STEPS] = {0};

    if (script->kind != ZS_SCRIPT_ONE_ORDER) {
        observe(script, outcome, precedes);
    }
    for (int i = 0; i < script->step_count; i++) {
        int step = next_step(script->step_count, precedes, done);
        apply(script, &script->steps[step], heaps);
        done[step] = true;
    }
    for (int rank = 0; script->kind != ZS_SCRIPT_ANYTHING && rank < script->world.ranks; rank++) {
        for (size_t i = 0; i < script->words; i++) {
            ZS_SIM_REQUIRE(outcome->heaps[rank][i] == heaps[rank][i],
                           "word %zu of rank %d is not the serial result", i, rank);
        }
    }
}
