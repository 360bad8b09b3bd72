/* A reduction gives the same bits on devices as on host memory. */
#include "../harness/watch.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

/* Sums of these depend on the order, and a device that flushed to zero would lose some. No sum or
 * product is a NaN, whose payload is not promised. */
static double awkward_number(uint64_t *seed, double tiniest)
{
    double fraction = (double)(int64_t)random_next(seed) * 0x1p-63;

    switch (random_below(seed, 6)) {
    case 0:
        return fraction < 0 ? -0.0 : 0.0;
    case 1:
    case 2:
        return fraction * tiniest;
    default:
        return fraction * (double)(1 << random_below(seed, 12));
    }
}

static void fill(void *numbers, MPI_Datatype type, int count, uint64_t seed)
{
    for (int i = 0; i < count; i++) {
        if (type == MPI_FLOAT) {
            ((float *)numbers)[i] = (float)awkward_number(&seed, FLT_MIN);
        } else {
            ((double *)numbers)[i] = awkward_number(&seed, DBL_MIN);
        }
    }
}

/* Returns the packed result, which the caller frees. */
static void *reduce_in(const struct place *place, enum path path, struct call call, int seed)
{
    int inputs = call.kind == ALLREDUCE ? call.count : call.count * world_size;
    struct buffer input = buffer_create_in(place, call.type, inputs, 0);
    struct buffer output = buffer_create_in(place, call.type, call.count, 0);
    void *numbers = allocate(call_bytes(&call));
    struct path_mark mark = path_begin(path);

    fill(numbers, call.type, inputs, (uint64_t)seed * MAX_RANKS + (uint64_t)world_rank);
    buffer_write(&input, 0, inputs, numbers);
    call.send = buffer_address(&input, 0);
    call.recv = buffer_address(&output, 0);
    CHECK(call_run(&call) == MPI_SUCCESS);
    path_end(mark, 1, kind_names[call.kind]);
    buffer_read(&output, 0, call.count, numbers);
    buffer_free(&input);
    buffer_free(&output);
    return numbers;
}

CASE(device_bits, equal_those_of_host_memory, ON_GPUS)
{
    static const enum operation operations[] = {SUM, PROD, MAX, MIN};
    static const int counts[] = {LARGE, 5 * LARGE};
    enum path path = on_many_hosts ? ON_DEVICES_OR_STAGED : ON_DEVICES;

    devices_open();
    for (int nth = 0; nth < 8 * LENGTH(operations); nth++) {
        enum operation operation = operations[nth / 8];
        struct call call = {
            .kind = nth % 2 ? ALLREDUCE : REDUCE_SCATTER_BLOCK,
            .form = nth % FORMS,
            .comm = MPI_COMM_WORLD,
            .count = counts[nth / 4 % 2],
            .type = nth / 2 % 2 ? MPI_FLOAT : MPI_DOUBLE,
            .op = operation_create(operation),
        };
        const struct element *element = element_of(call.type);
        void *expected = reduce_in(&in_host_memory, HOST_ONLY, call, nth);
        void *actual = reduce_in(&on_own_device, path, call, nth);

        CHECK_THAT(memcmp(actual, expected, (size_t)call.count * element->width) == 0,
                   "%s %s of %d %s with %s: other bits", form_names[call.form],
                   kind_names[call.kind], call.count, element->name, operation_name(operation));
        free(expected);
        free(actual);
    }
}
