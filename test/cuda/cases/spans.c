/* A datatype of addresses works if they lie in one place, and is otherwise an error on all ranks.
 */
#include "../../mpi/harness/datatypes.h"
#include "../../mpi/harness/errors.h"
#include "../../mpi/harness/messages.h"
#include "../harness/watch.h"

/* The stand-in puts small allocations of two devices closer together than a real driver does. */
enum { PARTS = 3, PART_BYTES = 128 << 10, INTS = 8 };

static bool is_odd_rank(void)
{
    return world_rank == world_size - 1;
}

/* Each element has `length` ints of every part, and the next element has their next ones. */
static MPI_Datatype type_over(int *const *parts, int length)
{
    MPI_Aint addresses[PARTS];
    MPI_Datatype type;

    for (int i = 0; i < PARTS; i++) {
        MPI_Get_address(parts[i], &addresses[i]);
    }
    MPI_Type_create_hindexed_block(PARTS, length, addresses, MPI_INT, &type);
    return type_resize(type, 0, length * (MPI_Aint)sizeof(int));
}

static int value_of(int rank, int part, int index)
{
    return (rank * PARTS + part) * INTS + index;
}

static void run_over(int *const *parts, struct call call, int expected)
{
    int ints[MAX_RANKS][INTS];
    int blocks = call.kind == ALLGATHER ? world_size : 1;
    int own = call.kind == ALLGATHER ? world_rank : 0;

    for (int part = 0; part < PARTS; part++) {
        for (int i = 0; i < blocks * INTS; i++) {
            ints[i / INTS][i % INTS] = i / INTS == own ? value_of(world_rank, part, i % INTS) : -1;
        }
        memory_write(parts[part], ints, (size_t)blocks * sizeof ints[0]);
    }
    call.send = MPI_IN_PLACE;
    call.recv = MPI_BOTTOM;
    call.type = call.send_type = type_over(parts, INTS / call.count);
    messages_begin();
    CHECK(errors_run(&call) == expected);
    messages_end();
    CHECK_PRINTED(expected != MPI_SUCCESS, "not all on the host, or all on one device");
    for (int part = 0; expected == MPI_SUCCESS && part < PARTS; part++) {
        memory_read(ints, parts[part], (size_t)blocks * sizeof ints[0]);
        for (int i = 0; i < blocks * INTS; i++) {
            int sender = call.kind == ALLGATHER ? i / INTS : call.root;
            CHECK(ints[i / INTS][i % INTS] == value_of(sender, part, i % INTS));
        }
    }
    MPI_Type_free(&call.type);
}

/* On one rank, the part `stray` lies elsewhere. */
static void run_with(const struct place *usual, const struct place *other, int stray)
{
    MPI_Comm comm = errors_communicator("model");
    int expected = usual == other ? MPI_SUCCESS : MPI_ERR_OTHER;
    int *parts[PARTS];

    for (int i = 0; i < PARTS; i++) {
        parts[i] = memory_allocate(is_odd_rank() && i == stray ? other : usual, PART_BYTES);
    }
    for (enum form form = 0; form < FORMS; form++) {
        struct call call = {.form = form, .comm = comm, .root = world_size - 1};

        for (call.count = 1; call.count <= INTS; call.count *= INTS) {
            call.kind = BCAST;
            run_over(parts, call, expected);
            call.kind = ALLGATHER;
            run_over(parts, call, expected);
        }
    }
    for (int i = 0; i < PARTS; i++) {
        memory_free(parts[i]);
    }
    MPI_Comm_free(&comm);
}

CASE(spans, several_allocations_in_one_place_work, ON_GPUS)
{
    run_with(&in_host_memory, &in_host_memory, 0);
    run_with(&on_own_device, &on_own_device, 0);
}

CASE(spans, the_host_and_a_device_are_an_error, ON_GPUS)
{
    for (int stray = 0; stray < PARTS; stray++) {
        run_with(&in_host_memory, &on_own_device, stray);
        run_with(&on_own_device, &in_host_memory, stray);
    }
}

CASE(spans, two_devices_are_an_error, ON_STAND_IN)
{
    run_with(&on_own_device, &(struct place){.kind = PLAIN, .nth_device = 1}, 1);
}

/* Only the last rank's block, or a broadcast's second element, lies on the device. */
CASE(spans, an_extent_that_leads_to_a_device_is_an_error, ON_GPUS)
{
    MPI_Comm comm = errors_communicator("model");
    char *host = memory_allocate(&in_host_memory, PART_BYTES);
    char *device = memory_allocate(&on_own_device, PART_BYTES);
    MPI_Datatype type = type_resize(type_strided(MPI_INT, 2), 0, (MPI_Aint)device - (MPI_Aint)host);
    struct call call = {.kind = BCAST, .comm = comm, .recv = host, .count = 2, .type = type};

    CHECK(errors_run(&call) == MPI_ERR_OTHER);
    int counts[MAX_RANKS] = {1};
    int displacements[MAX_RANKS] = {0};
    counts[world_size - 1] = displacements[world_size - 1] = 1;
    call.kind = ALLGATHERV;
    call.send = MPI_IN_PLACE;
    call.send_type = type;
    call.counts = counts;
    call.displacements = displacements;
    CHECK(errors_run(&call) == MPI_ERR_OTHER);
    MPI_Type_free(&type);
    memory_free(device);
    memory_free(host);
    MPI_Comm_free(&comm);
}
