/* A heap has a few zones. A step's input and output lie in different ones, near their starts. */
#include "engine/state/control.h"
#include "test/sim/world/internal.h"
#include "test/sim/world/program.h"
#include "test/sim/world/script.h"

enum { WRITTEN_ZONES = 2, MOST_STEPS = 14, SIZES = 4, FIRST_SIZE_PAST_A_SLOT = 2 };

static const size_t counts[SIZES] = {3, 200, 1100, 8500};

typedef struct {
    zs_script_t *script;
    uint64_t random;
    size_t least_size, most_size, zone_words;
} author_t;

static size_t draw(author_t *author, size_t choices)
{
    return zs_test_random(&author->random) % choices;
}

static void shuffle(author_t *author, int *order, int count)
{
    for (int i = 0; i < count; i++) {
        size_t other = draw(author, (size_t)i + 1);
        order[i] = order[other];
        order[other] = i;
    }
}

static zs_sim_place_t draw_place(author_t *author, size_t zone, size_t count)
{
    const size_t offsets[] = {0, 0, 0, 1, count, draw(author, count)};

    return (zs_sim_place_t){zone * author->zone_words + offsets[draw(author, 6)],
                            1 + (draw(author, 4) == 0)};
}

/*
 * Ranks that block in different orders deadlock by their own fault, but not in the last step. Nor
 * do threads, unless a broadcast lets its root post the next call while a receiver is still held.
 */
static zs_form_t draw_form(author_t *author, int index)
{
    const zs_script_t *script = author->script;
    bool may_block = script->kind == ZS_SCRIPT_ONE_ORDER ||
                     (script->world.threads > 1 && script->kind != ZS_SCRIPT_ANYTHING) ||
                     index == script->step_count - 1;

    if (may_block && draw(author, 5) == 0) {
        return ZS_BLOCKING;
    }
    return draw(author, 3) == 0 ? ZS_PERSISTENT : ZS_NONBLOCKING;
}

static zs_sim_step_t draw_step(author_t *author, int index)
{
    const zs_script_t *script = author->script;
    bool any_inputs = script->kind == ZS_SCRIPT_ONE_ORDER || script->kind == ZS_SCRIPT_ANYTHING;
    size_t size = author->least_size + draw(author, author->most_size - author->least_size + 1);
    size_t zone = draw(author, WRITTEN_ZONES);
    zs_sim_step_t step = {.count = counts[size]};

    step.collective = draw(author, any_inputs ? ZS_BCAST + 1 : ZS_BCAST);
    step.team = (int)draw(author, (size_t)script->team_count);
    step.root = (int)draw(author, (size_t)script->teams[step.team].ranks);
    step.output = draw_place(author, zone, step.count);
    /* The same again: for a gather, that is a repeat. */
    if (index > 0 && draw(author, 4) == 0) {
        step = script->steps[index - 1 - (int)draw(author, zs_min((size_t)index, 2))];
        zone = step.output.start / author->zone_words;
    }
    step.form = draw_form(author, index);
    step.in_place = draw(author, 2);
    bool is_fixed = script->kind == ZS_SCRIPT_FIXED_INPUTS || draw(author, 4) == 0;
    step.input = draw_place(author, is_fixed ? WRITTEN_ZONES : 1 - zone, step.count);
    /* A repeat copies its input even in place, so such a gather gets a size of its own. */
    if (script->kind == ZS_SCRIPT_FIXED_INPUTS && step.collective == ZS_ALLGATHER) {
        step.count = counts[size] + (step.in_place ? 1 + (size_t)index : 0);
    }
    return step;
}

static bool keeps_its_turn(const zs_sim_step_t *step, int team)
{
    return step->team == team && step->form != ZS_PERSISTENT;
}

/* MPI fixes the order of a team's calls, but for persistent ones. */
static void draw_order(author_t *author, int *order)
{
    const zs_script_t *script = author->script;
    int last = script->step_count - 1;

    order[last] = last;
    shuffle(author, order, script->steps[last].form == ZS_BLOCKING ? last : last + 1);
    for (int team = 0; team < script->team_count; team++) {
        for (int i = 0, next = 0; i <= last; i++) {
            if (keeps_its_turn(&script->steps[order[i]], team)) {
                while (!keeps_its_turn(&script->steps[next], team)) {
                    next++;
                }
                order[i] = next++;
            }
        }
    }
}

static void without_buckets(int rank, zs_settings_t *settings)
{
    zs_sim_random_settings(rank, settings);
    settings->bucket_limit = 0;
    /* Or else the small path would copy without one. */
    settings->tuning.eager_size = ZS_SLOT_PAYLOAD;
}

static void draw_world(author_t *author, bool threads)
{
    zs_script_t *script = author->script;
    int ranks = script->world.ranks = 2 + (int)draw(author, threads ? 2 : 3);

    script->team_count = (threads ? 2 : 1) + (int)draw(author, ZS_SCRIPT_TEAMS - threads);
    script->world.threads = threads ? script->team_count : 1;
    script->world.may_say = ZS_SIM_NO_BUCKET;
    script->world.tune = draw(author, 2) ? zs_sim_random_settings : NULL;
    if (script->kind == ZS_SCRIPT_NO_COPIES) {
        script->world.tune = without_buckets;
    }
    for (int i = 0; i < script->team_count; i++) {
        shuffle(author, script->teams[i].members, ranks);
        script->teams[i].ranks = draw(author, 2) ? ranks : 1 + (int)draw(author, (size_t)ranks);
    }
}

static void draw_steps(author_t *author)
{
    zs_script_t *script = author->script;

    author->zone_words =
        (counts[author->most_size] + MOST_STEPS) * (2 * (size_t)script->world.ranks + 1);
    script->words = (WRITTEN_ZONES + 1) * author->zone_words;
    script->step_count = 2 + (int)draw(author, MOST_STEPS - 1);
    for (int i = 0; i < script->step_count; i++) {
        script->steps[i] = draw_step(author, i);
    }
}

void zs_script_draw_steps(zs_script_t *script, uint64_t seed, size_t most_bytes)
{
    author_t author = {.script = script, .random = seed};
    size_t most_count = most_bytes / sizeof(uint32_t) / ZS_SCRIPT_RANKS;

    while (author.most_size + 1 < SIZES && counts[author.most_size + 1] <= most_count) {
        author.most_size++;
    }
    draw_steps(&author);
}

void zs_script_draw(zs_script_t *script, zs_script_kind_t kind, uint64_t seed, bool threads)
{
    *script = (zs_script_t){.kind = kind, .world.seed = zs_sim_chosen_seed(seed)};
    author_t author = {.script = script, .random = zs_sim_mix(script->world.seed, kind)};

    draw_world(&author, threads);
    author.least_size = kind == ZS_SCRIPT_NO_COPIES ? FIRST_SIZE_PAST_A_SLOT : 0;
    author.most_size = author.least_size + draw(&author, SIZES - author.least_size);
    draw_steps(&author);
    for (int rank = 0; rank < script->world.ranks; rank++) {
        for (int i = 0; i < script->step_count; i++) {
            script->orders[rank][i] = i;
        }
        if (kind != ZS_SCRIPT_ONE_ORDER && !threads) {
            draw_order(&author, script->orders[rank]);
        }
    }
}

void zs_script_draw_lists(zs_script_t *script, uint64_t seed)
{
    for (zs_sim_step_t *step = script->steps; step < script->steps + script->step_count; step++) {
        step->is_list = (step->collective == ZS_ALLGATHER || step->collective == ZS_ALLREDUCE) &&
                        step->input.stride == 1 && step->output.stride == 1 &&
                        zs_test_random(&seed) % 2;
    }
}
