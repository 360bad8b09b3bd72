#include "test/sim/world/step.h"

#include <stdlib.h>

#include "test/sim/world/internal.h"

#define WORD sizeof(uint32_t)

typedef struct {
    zs_extension_t extension;
    zs_tensor_t inputs[2];
    zs_target_t targets[2];
} list_t;

static zs_sim_span_t span_at(zs_sim_place_t place, size_t count)
{
    return (zs_sim_span_t){place.start, zs_max(place.stride, 1), count};
}

zs_sim_span_t zs_sim_step_input(const zs_sim_step_t *step, int rank, int ranks)
{
    if (step->collective == ZS_BCAST) {
        return span_at(step->output, rank == step->root ? step->count : 0);
    }
    zs_sim_span_t span = span_at(step->in_place ? step->output : step->input,
                                 step->count * (step->collective == ZS_REDUCE_SCATTER ? ranks : 1));
    if (step->collective == ZS_ALLGATHER && step->in_place) {
        span.start += (size_t)rank * span.count * span.stride;
    }
    return span;
}

zs_sim_span_t zs_sim_step_output(const zs_sim_step_t *step, int ranks)
{
    return span_at(step->output, step->count * (step->collective == ZS_ALLGATHER ? ranks : 1));
}

uint32_t *zs_sim_heap_create(int rank, size_t words)
{
    uint32_t *heap = zs_sim_allocate(words * WORD);

    for (size_t i = 0; i < words; i++) {
        heap[i] = zs_sim_first_word(rank, i);
    }
    return heap;
}

static zs_buffer_t buffer_of(const uint32_t *heap, zs_sim_span_t span)
{
    zs_buffer_t buffer = zs_buffer_of(heap + span.start);

    if (span.stride > 1) {
        zs_layout_t *layout = zs_layout_create((ptrdiff_t)(span.stride * WORD));
        ZS_SIM_REQUIRE(layout && zs_layout_append(layout, 0, WORD), "no memory for a layout");
        buffer.layout = layout;
    }
    return buffer;
}

static void describe(zs_task_t *task, const zs_sim_step_t *step, const uint32_t *heap)
{
    zs_sim_span_t input = zs_sim_step_input(step, task->rank, task->ranks);
    zs_sim_span_t output = zs_sim_step_output(step, task->ranks);

    task->bytes = zs_max(input.count, output.count) * WORD;
    task->input = buffer_of(heap, input);
    task->output = buffer_of(heap, output);
    if (step->collective == ZS_BCAST) {
        task->root = step->root;
        return;
    }
    task->in_place = step->in_place;
    task->shards.largest = step->collective == ZS_ALLREDUCE ? 0 : step->count * WORD;
    if (step->collective == ZS_ALLGATHER) {
        task->spacing = (ptrdiff_t)(step->count * output.stride * WORD);
    } else {
        task->reduction =
            (zs_reduction_t){.type = ZS_TYPE_UINT32,
                             .op = ZS_OP_SUM,
                             .element_bytes = WORD,
                             .kernel = zs_sim_host_memory()->kernels[ZS_TYPE_UINT32][ZS_OP_SUM]};
    }
}

static void describe_list(zs_task_t *task)
{
    list_t *list = zs_sim_allocate(sizeof *list);
    size_t input = zs_task_input_bytes(task, task->rank);
    size_t first = input / WORD / 2 * WORD;
    uintptr_t middle = task->output.origin + task->bytes / WORD / 2 * WORD;

    list->inputs[0] = (zs_tensor_t){task->input.origin, first, false};
    list->inputs[1] = (zs_tensor_t){task->input.origin + first, input - first, false};
    list->targets[0] = (zs_target_t){task->output.origin, middle, .index = 0};
    list->targets[1] = (zs_target_t){middle, task->output.origin + task->bytes, .index = 1};
    list->extension = (zs_extension_t){.is_list = true,
                                       .inputs = task->in_place ? NULL : list->inputs,
                                       .input_count = task->in_place ? 0 : 2,
                                       .targets = list->targets,
                                       .target_count = 2};
    task->extension = &list->extension;
}

zs_sim_request_t *zs_sim_step_create(zs_sim_comm_t *comm, const zs_sim_step_t *step,
                                     const uint32_t *heap)
{
    zs_sim_request_t *request = zs_sim_allocate(sizeof *request);
    zs_call_t *call = &request->call;

    /* The component does not clear the engine's part of a call. */
    memset(call, 1, sizeof *call);
    call->team = comm->team;
    call->form = step->form;
    call->fault = ZS_OK;
    call->signed_integers = call->has_plan = false;
    call->task =
        (zs_task_t){.collective = step->collective, .rank = comm->rank, .ranks = comm->ranks};
    if (step->collective != ZS_BARRIER) {
        describe(&call->task, step, heap);
    }
    if (step->is_list) {
        describe_list(&call->task);
    }
    if (step->form != ZS_BLOCKING) {
        zs_call_init(call);
    }
    return request;
}

void zs_sim_step_start(zs_sim_request_t *request)
{
    /* Only a persistent request outlives its call, so another is made anew. */
    if (request->is_complete && request->call.form == ZS_NONBLOCKING) {
        zs_call_forget(&request->call);
        zs_call_init(&request->call);
    }
    request->is_complete = false;
    request->is_pending = true;
    request->leave_number = 0;
    if (request->call.form == ZS_BLOCKING) {
        request->call.status = zs_call_run(&request->call);
        request->is_complete = true;
    } else {
        zs_call_post(&request->call);
    }
    zs_sim_require_fence();
    /* The small path may pass the guard by. */
    if (request->is_complete && request->leave_number == 0) {
        zs_sim_note_leave(request);
    }
    zs_sim_note_completion();
}

void zs_sim_step_wait(zs_sim_request_t *request, zs_status_t expected)
{
    while (!request->is_complete) {
        zs_sim_progress();
    }
    request->is_pending = false;
    zs_sim_note_completion();
    ZS_SIM_REQUIRE(request->call.status == expected, "a %s has status %d, and not %d",
                   zs_collectives[request->call.task.collective].name, request->call.status,
                   expected);
}

void zs_sim_step_destroy(zs_sim_request_t *request)
{
    if (request->call.form != ZS_BLOCKING) {
        zs_call_forget(&request->call);
    }
    zs_layout_release((zs_layout_t *)request->call.task.input.layout);
    zs_layout_release((zs_layout_t *)request->call.task.output.layout);
    free(request->call.task.extension);
    /* So that a late use shows without a sanitizer too. */
    explicit_bzero(request, sizeof *request);
    free(request);
}

zs_sim_request_t *zs_sim_step_post(zs_sim_comm_t *comm, const zs_sim_step_t *step,
                                   const uint32_t *heap)
{
    zs_sim_request_t *request = zs_sim_step_create(comm, step, heap);

    zs_sim_step_start(request);
    return request;
}

void zs_sim_step_finish(zs_sim_request_t *request, zs_status_t expected)
{
    zs_sim_step_wait(request, expected);
    zs_sim_step_destroy(request);
}
