#include "test/sim/world/trial.h"

#include <stdlib.h>

#include "test/sim/world/internal.h"

enum { UNTOUCHED = 0xa5, SPOILED = 0x5a, MARGIN = 64 };

/* A user's buffer: elements `stride` apart, between two margins. */
typedef struct {
    char *memory;
    size_t bytes, lead, element, stride;
    zs_layout_t *layout;
} area_t;

struct zs_sim_trial {
    zs_sim_request_t request;
    zs_sim_comm_t *comm;
    zs_sim_spec_t spec;
    unsigned starts;
    area_t input, output; /* no input in place */
    bool borrows_output;
    size_t *shard_starts;
    ptrdiff_t *displacements;
    zs_layout_t *sections[2];
    size_t *block_starts[2];
    ptrdiff_t *block_places[2]; /* of those sent, and those received */
    zs_user_op_t user;
};

static zs_layout_t *layout_of(size_t element, size_t stride)
{
    zs_layout_t *layout = zs_layout_create((ptrdiff_t)stride);

    ZS_SIM_REQUIRE(layout && zs_layout_append(layout, 0, element), "no memory for a layout");
    return layout;
}

/* Ranks differ in their buffers' alignment and holes. */
static area_t area_create(const zs_sim_trial_t *trial, size_t packed, uint64_t salt)
{
    uint64_t random = zs_sim_mix(trial->spec.seed + salt, (uint64_t)trial->comm->rank);
    area_t area = {.element = zs_sim_model_element(&trial->spec), .lead = MARGIN + random % 16};

    area.stride = area.element + (trial->spec.strided ? (random >> 8) % 4 : 0);
    area.bytes = area.lead + packed / area.element * area.stride + MARGIN;
    area.memory = malloc(area.bytes);
    ZS_SIM_REQUIRE(area.memory, "no memory for a buffer");
    memset(area.memory, UNTOUCHED, area.bytes);
    area.layout = area.stride > area.element ? layout_of(area.element, area.stride) : NULL;
    return area;
}

static void area_destroy(const area_t *area)
{
    zs_layout_release(area->layout);
    free(area->memory);
}

static zs_buffer_t area_buffer(const area_t *area)
{
    return (zs_buffer_t){(uintptr_t)(area->memory + area->lead), area->layout, NULL};
}

/* Shares no code with the layouts under test. */
static void area_write(const area_t *area, ptrdiff_t displacement, const char *from, size_t bytes)
{
    char *to = area->memory + area->lead + displacement;
    size_t piece = area->layout ? area->element : bytes;

    for (size_t done = 0; done < bytes; done += piece, to += area->stride) {
        /* A call for each small element would be most of a strided trial. */
        if (piece == 1) {
            *to = from[done];
        } else if (piece == sizeof(uint32_t)) {
            memcpy(to, from + done, sizeof(uint32_t));
        } else {
            memcpy(to, from + done, piece);
        }
    }
}

static void compose(const zs_user_op_t *op, void *left, void *right, size_t count)
{
    size_t stride = (size_t)op->layout->extent;
    bool commutes = ZS_CONTAINER(op, const zs_sim_trial_t, user)->spec.commutes;

    /* A user's code runs under no lock, so this is safe with several threads too. */
    if (zs_test_random(&zs_sim_self()->random) % 64 == 0) {
        zs_sim_yield();
    }
    for (size_t at = 0; at < count * stride; at += stride) {
        zs_sim_model_compose((char *)right + at, (char *)left + at, (char *)right + at,
                             op->layout->size, commutes);
    }
}

static void describe_shards(zs_sim_trial_t *trial, zs_task_t *task)
{
    size_t *starts = zs_sim_allocate(((size_t)task->ranks + 1) * sizeof *starts);

    task->shards.largest = task->bytes;
    for (int rank = 0; rank < task->ranks; rank++) {
        starts[rank + 1] = starts[rank] + zs_sim_model_shard(&trial->spec, rank, task->ranks);
    }
    task->bytes = starts[task->ranks];
    task->shards.starts = task->bytes == (size_t)task->ranks * task->shards.largest ? NULL : starts;
    trial->shard_starts = starts;
}

static size_t shard_bytes(const zs_sim_trial_t *trial, int rank)
{
    return trial->shard_starts[rank + 1] - trial->shard_starts[rank];
}

/* Ragged shards lie in reverse order, an element apart. */
static void describe_gather(zs_sim_trial_t *trial, zs_task_t *task)
{
    size_t ranks = (size_t)task->ranks;
    const area_t *output = &trial->output;
    size_t element = zs_sim_model_element(&trial->spec);
    bool ragged = trial->spec.ragged;

    if (!trial->borrows_output) {
        trial->output = area_create(trial, task->bytes + ranks * element, 0);
    }
    trial->displacements = zs_sim_allocate(ranks * sizeof *trial->displacements);
    for (size_t i = 0, place = 0; i < ranks; i++) {
        size_t rank = ragged ? ranks - 1 - i : i;
        trial->displacements[rank] = (ptrdiff_t)(place * output->stride);
        place += shard_bytes(trial, (int)rank) / element + ragged;
    }
    task->displacements = ragged ? trial->displacements : NULL;
    task->spacing = ragged ? 0 : (ptrdiff_t)(trial->spec.count * output->stride);
    task->input = task->output = area_buffer(output);
    task->input.origin += (uintptr_t)trial->displacements[task->rank];
    task->in_place = trial->spec.in_place;
    if (!task->in_place) {
        trial->input = area_create(trial, shard_bytes(trial, task->rank), 1);
        task->input = area_buffer(&trial->input);
    }
}

static size_t block_bytes(const zs_sim_trial_t *trial, bool receives, int peer)
{
    const zs_sim_spec_t *spec = &trial->spec;
    int rank = trial->comm->rank;
    int odd = spec->collective == ZS_SCATTER ? spec->root : (spec->root + 1) % trial->comm->ranks;

    if (!receives) {
        return zs_sim_model_block(spec, rank, peer);
    }
    return zs_sim_model_block(spec, peer, rank) +
           (spec->misjudges && peer == odd ? zs_sim_model_element(spec) : 0);
}

/* Odd ranks have their ragged blocks in reverse order, an element apart. */
static zs_buffer_t describe_side(zs_sim_trial_t *trial, bool receives, zs_shape_t shape,
                                 zs_shards_t *blocks)
{
    size_t ranks = (size_t)trial->comm->ranks;
    size_t *starts = trial->block_starts[receives] = zs_sim_allocate((ranks + 1) * sizeof *starts);
    ptrdiff_t *places = trial->block_places[receives] = zs_sim_allocate(ranks * sizeof *places);
    area_t *area = receives ? &trial->output : &trial->input;
    size_t element = zs_sim_model_element(&trial->spec);

    for (size_t peer = 0; peer < ranks; peer++) {
        starts[peer + 1] = starts[peer] + block_bytes(trial, receives, (int)peer);
        blocks->largest = zs_max(blocks->largest, starts[peer + 1] - starts[peer]);
    }
    blocks->starts =
        shape == ZS_ROOTS_BLOCK || starts[ranks] == ranks * blocks->largest ? NULL : starts;
    *area = area_create(trial, starts[ranks] + ranks * element, receives);

    zs_buffer_t buffer = area_buffer(area);
    bool is_reversed =
        trial->spec.ragged && trial->comm->rank % 2 && shape != ZS_ROOTS_BLOCK && starts[ranks] > 0;

    if (is_reversed) {
        buffer.layout = trial->sections[receives] = zs_layout_create_sections(ranks);
        ZS_SIM_REQUIRE(buffer.layout, "no memory for a layout");
    }
    for (size_t peer = 0; peer < ranks; peer++) {
        size_t place = is_reversed ? (starts[ranks] - starts[peer + 1]) / element + ranks - 1 - peer
                                   : starts[peer] / element;

        places[peer] = (ptrdiff_t)(place * area->stride);
        if (is_reversed && starts[peer + 1] > starts[peer]) {
            zs_layout_retain(area->layout);
            zs_layout_append_section(buffer.layout, places[peer], area->layout,
                                     starts[peer + 1] - starts[peer]);
        }
    }
    return buffer;
}

static void describe_blocks(zs_sim_trial_t *trial, zs_task_t *task)
{
    task->output = describe_side(trial, true, zs_task_traits(task)->output, &task->received);
    task->in_place = trial->spec.in_place && task->collective == ZS_ALLTOALL;
    task->input = task->in_place
                      ? task->output
                      : describe_side(trial, false, zs_task_traits(task)->input, &task->sent);
    task->sent = task->in_place ? task->received : task->sent;
    task->has_ragged_form = trial->spec.ragged;
    task->bytes = trial->spec.ragged
                      ? zs_max(zs_task_input_bytes(task, task->rank), zs_task_output_bytes(task))
                      : task->bytes * (size_t)task->ranks;
}

/* This rank's blocks for all, or theirs for it, at the places of that side. */
static void write_blocks(const zs_sim_trial_t *trial, const area_t *area, bool receives, int side)
{
    zs_sim_spec_t spec = trial->spec;
    int rank = trial->comm->rank;

    for (int peer = 0; peer < trial->comm->ranks; peer++) {
        size_t bytes = block_bytes(trial, receives, peer);
        char *packed = bytes > 0 ? zs_sim_allocate(bytes) : NULL;

        spec.seed = zs_sim_mix(trial->spec.seed, (uint64_t)(receives ? rank : peer));
        if (packed) {
            zs_sim_model_input(&spec, trial->starts, receives ? peer : rank, packed, bytes);
            area_write(area, trial->block_places[side][peer], packed, bytes);
        }
        free(packed);
    }
}

static void describe_reduction(zs_sim_trial_t *trial, zs_task_t *task)
{
    const zs_memory_t *memory = trial->comm->process->settings.host_memory;
    zs_reduction_t *reduction = &task->reduction;

    task->in_place =
        trial->spec.in_place && (task->collective < ZS_REDUCE || zs_task_output_bytes(task) > 0);
    trial->output =
        area_create(trial, task->in_place ? task->bytes : zs_task_output_bytes(task), 0);
    task->input = task->output = area_buffer(&trial->output);
    if (!task->in_place) {
        trial->input = area_create(trial, task->bytes, 0);
        task->input = area_buffer(&trial->input);
    }
    *reduction = zs_sim_model_reduction(&trial->spec);
    reduction->kernel =
        memory->kernels[reduction->type][reduction->op == ZS_OP_AVG ? ZS_OP_SUM : reduction->op];
    reduction->scaled = zs_scaled_kernel(memory, reduction->type, reduction->op);
    if (!reduction->kernel) {
        trial->user.apply = compose;
        trial->user.layout = layout_of(trial->output.element, trial->output.stride);
        ZS_SIM_REQUIRE(zs_user_op_prepare(&trial->user, trial->spec.count * (size_t)task->ranks),
                       "no memory for a user's operation");
        reduction->user = &trial->user;
    }
}

static void describe_bcast(zs_sim_trial_t *trial, zs_task_t *task)
{
    if (task->rank == task->root) {
        trial->input = area_create(trial, task->bytes, 0);
        task->input = area_buffer(&trial->input);
    } else {
        trial->output = area_create(trial, task->bytes, 0);
        task->output = area_buffer(&trial->output);
    }
}

static zs_sim_trial_t *create(zs_sim_comm_t *comm, const zs_sim_spec_t *spec, const area_t *output)
{
    zs_sim_trial_t *trial = zs_sim_allocate(sizeof *trial);
    zs_call_t *call = &trial->request.call;
    zs_task_t *task = &call->task;

    trial->comm = comm;
    trial->spec = *spec;
    if (output) {
        trial->output = *output;
        trial->borrows_output = true;
    }
    /* The component does not clear the engine's part of a call. */
    memset(call, 1, sizeof *call);
    call->team = comm->team;
    call->form = spec->form;
    call->fault = ZS_OK;
    call->signed_integers = call->has_plan = false;
    *task = (zs_task_t){.collective = spec->collective, .rank = comm->rank, .ranks = comm->ranks};
    task->bytes = spec->collective == ZS_BARRIER ? 0 : spec->count * zs_sim_model_element(spec);
    task->root = zs_task_traits(task)->has_root ? spec->root : 0;
    if (zs_sim_has_shards(spec) && !zs_sim_has_blocks(spec)) {
        describe_shards(trial, task);
    }
    if (zs_sim_has_blocks(spec)) {
        describe_blocks(trial, task);
    } else if (spec->collective == ZS_ALLGATHER) {
        describe_gather(trial, task);
    } else if (spec->collective == ZS_BCAST) {
        describe_bcast(trial, task);
    } else if (zs_sim_reduces(spec)) {
        describe_reduction(trial, task);
    }
    if (spec->form != ZS_BLOCKING) {
        zs_call_init(call);
    }
    return trial;
}

zs_sim_trial_t *zs_sim_trial_create(zs_sim_comm_t *comm, const zs_sim_spec_t *spec)
{
    return create(comm, spec, NULL);
}

zs_sim_trial_t *zs_sim_trial_repeat(zs_sim_trial_t *first, zs_form_t form, uint64_t changed)
{
    zs_sim_spec_t spec = first->spec;

    spec.form = form;
    spec.changed = changed;
    return create(first->comm, &spec, &first->output);
}

void zs_sim_trial_destroy(zs_sim_trial_t *trial)
{
    if (trial->spec.form != ZS_BLOCKING) {
        zs_call_forget(&trial->request.call);
    }
    zs_user_op_cleanup(&trial->user);
    zs_layout_release(trial->user.layout);
    area_destroy(&trial->input);
    if (!trial->borrows_output) {
        area_destroy(&trial->output);
    }
    free(trial->displacements);
    free(trial->shard_starts);
    for (int side = 0; side < 2; side++) {

        zs_layout_release(trial->sections[side]);
        free(trial->block_starts[side]);
        free(trial->block_places[side]);
    }
    /* So that a late use shows without a sanitizer too. */
    explicit_bzero(trial, sizeof *trial);
    free(trial);
}

zs_call_t *zs_sim_trial_call(zs_sim_trial_t *trial)
{
    return &trial->request.call;
}

/* `area` is the input's, or in place the output's or an image of it. */
static void write_input(const zs_sim_trial_t *trial, const area_t *area)
{
    const zs_task_t *task = &trial->request.call.task;
    size_t bytes = zs_task_input_bytes(task, task->rank);
    char *packed = zs_sim_allocate(bytes);

    zs_sim_model_input(&trial->spec, trial->starts, task->rank, packed, bytes);
    area_write(area, task->in_place && trial->displacements ? trial->displacements[task->rank] : 0,
               packed, bytes);
    free(packed);
}

void zs_sim_trial_start(zs_sim_trial_t *trial)
{
    zs_sim_request_t *request = &trial->request;

    trial->starts++;
    if (zs_sim_has_blocks(&trial->spec)) {
        bool in_place = request->call.task.in_place;

        write_blocks(trial, in_place ? &trial->output : &trial->input, false, in_place);
    } else if (trial->input.memory) {
        write_input(trial, &trial->input);
    } else if (request->call.task.in_place && !trial->borrows_output) {
        write_input(trial, &trial->output);
    }
    request->is_complete = false;
    request->is_pending = true;
    if (trial->spec.form == ZS_BLOCKING) {
        request->call.status = zs_call_run(&request->call);
        request->is_complete = true;
    } else {
        zs_call_post(&request->call);
    }
    zs_sim_require_fence();
    if (trial->input.memory &&
        zs_engine_counter(trial->comm->process->engine, ZS_COUNT_BUCKET_OVERFLOWS) == 0) {
        memset(trial->input.memory, SPOILED, trial->input.bytes);
    }
    zs_sim_note_completion();
}

bool zs_sim_trial_is_complete(const zs_sim_trial_t *trial)
{
    return trial->request.is_complete;
}

zs_status_t zs_sim_trial_wait(zs_sim_trial_t *trial)
{
    while (!trial->request.is_complete) {
        zs_sim_progress();
    }
    trial->request.is_pending = false;
    zs_sim_note_completion();
    return trial->request.call.status;
}

void zs_sim_trial_spoil_output(zs_sim_trial_t *trial)
{
    memset(trial->output.memory, UNTOUCHED, trial->output.bytes);
}

static void write_result(const zs_sim_trial_t *trial, const area_t *image)
{
    const zs_task_t *task = &trial->request.call.task;
    int ranks =
        task->collective >= ZS_SCAN ? task->rank + (task->collective == ZS_SCAN) : task->ranks;

    if (zs_sim_has_blocks(&trial->spec)) {
        write_blocks(trial, image, true, 1);
        return;
    }
    if (ranks == 0 || (task->collective == ZS_REDUCE && task->rank != task->root)) {
        return;
    }
    const char *result = zs_sim_model_result(&trial->spec, trial->starts, ranks, task->bytes);

    if (task->collective == ZS_ALLGATHER) {
        for (int rank = 0; rank < task->ranks; rank++) {
            area_write(image, trial->displacements[rank], result + trial->shard_starts[rank],
                       shard_bytes(trial, rank));
        }
    } else if (task->collective == ZS_REDUCE_SCATTER) {
        if (task->in_place) {
            write_input(trial, image);
        }
        area_write(image, 0, result + trial->shard_starts[task->rank],
                   shard_bytes(trial, task->rank));
    } else {
        area_write(image, 0, result, task->bytes);
    }
}

static _Noreturn void fail_trial(const zs_sim_trial_t *trial, const char *what, long long number)
{
    static const char *const forms[] = {"blocking", "nonblocking", "persistent"};
    const zs_sim_spec_t *spec = &trial->spec;

    zs_sim_fail("%s %lld in a %s %s of %zu x %zu bytes, op %d, root %d%s%s%s", what, number,
                forms[spec->form], zs_collectives[spec->collective].name, spec->count,
                zs_sim_model_element(spec), spec->op, spec->root, spec->ragged ? ", ragged" : "",
                spec->in_place ? ", in place" : "", spec->strided ? ", strided" : "");
}

void zs_sim_trial_check(const zs_sim_trial_t *trial)
{
    area_t image = trial->output;

    if (trial->request.call.status != ZS_OK) {
        fail_trial(trial, "status", trial->request.call.status);
    }
    if (!image.memory) {
        return;
    }
    image.memory = zs_sim_allocate(image.bytes);
    memset(image.memory, UNTOUCHED, image.bytes);
    write_result(trial, &image);
    if (memcmp(image.memory, trial->output.memory, image.bytes) != 0) {
        size_t at = 0;
        while (image.memory[at] == trial->output.memory[at]) {
            at++;
        }
        fail_trial(trial, "wrong byte", (long long)at - (long long)image.lead);
    }
    free(image.memory);
}

void zs_sim_trial_check_margins(const zs_sim_trial_t *trial)
{
    const area_t *output = &trial->output;

    for (size_t i = 0; output->memory && i < MARGIN; i++) {
        if (output->memory[output->lead - 1 - i] != (char)UNTOUCHED ||
            output->memory[output->bytes - MARGIN + i] != (char)UNTOUCHED) {
            fail_trial(trial, "a write outside the output, by", (long long)i + 1);
        }
    }
}

uint64_t zs_sim_trial_hash(const zs_sim_trial_t *trial)
{
    uint64_t hash = 0;

    for (size_t i = trial->output.lead; i < trial->output.bytes; i++) {
        hash = zs_sim_mix(hash, (unsigned char)trial->output.memory[i]);
    }
    return hash;
}

zs_sim_trial_t *zs_sim_post(zs_sim_comm_t *comm, const zs_sim_spec_t *spec)
{
    zs_sim_trial_t *trial = zs_sim_trial_create(comm, spec);

    zs_sim_trial_start(trial);
    return trial;
}

void zs_sim_finish(zs_sim_trial_t *trial)
{
    zs_sim_trial_wait(trial);
    zs_sim_trial_check(trial);
    zs_sim_trial_destroy(trial);
}

void zs_sim_call(zs_sim_comm_t *comm, const zs_sim_spec_t *spec)
{
    zs_sim_trial_t *trial = zs_sim_post(comm, spec);

    if (spec->form == ZS_PERSISTENT) {
        zs_sim_trial_wait(trial);
        zs_sim_trial_check(trial);
        zs_sim_trial_start(trial);
    }
    zs_sim_finish(trial);
}
