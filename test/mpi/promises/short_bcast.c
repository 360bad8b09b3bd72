/* Promise 3: in a broadcast the root's size wins. The cases follow coll_zshard_short_bcast. */
#include "test/mpi/harness/datatypes.h"
#include "test/mpi/harness/errors.h"
#include "test/mpi/harness/served.h"
#include "test/mpi/harness/trial.h"

#include <stdlib.h>
#include <string.h>

enum { PROMISE = NEEDS_PEERS | NEEDS_ZSHARD, OLD_BYTE = 0x33 };

struct batch {
    MPI_Datatype type;
    bool is_signed;
    int root_count;
    int counts[3]; /* the receivers take these in turn */
    enum form form;
    int root;
};

static bool mode_is(const char *mode)
{
    const char *value = getenv("OMPI_MCA_coll_zshard_short_bcast");

    return strcmp(value != NULL ? value : "pad", mode) == 0;
}

static int expected_error(int count, int root_count)
{
    if (count < root_count) {
        return MPI_ERR_TRUNCATE;
    }
    return count > root_count && mode_is("error") ? MPI_ERR_COUNT : MPI_SUCCESS;
}

static void broadcast(MPI_Comm comm, const struct batch *batch)
{
    int distance = (world_rank - batch->root + world_size) % world_size;
    int count =
        distance == 0 ? batch->root_count : batch->counts[(distance - 1) % LENGTH(batch->counts)];
    struct buffer buffer = buffer_create(batch->type, count, 0);
    struct call call = {
        .kind = BCAST,
        .form = batch->form,
        .comm = comm,
        .recv = buffer_address(&buffer, 0),
        .count = count,
        .type = batch->type,
        .root = batch->root,
    };
    size_t bytes = call_bytes(&call);
    size_t sent = (size_t)batch->root_count * (size_t)buffer.element_bytes;
    unsigned char *actual = memset(allocate(bytes), OLD_BYTE, bytes);
    unsigned char *expected = allocate(bytes + sent);
    uint64_t shorts = counter_read(SHORT_BCASTS);

    memset(expected, batch->is_signed && mode_is("pad") ? 0xff : OLD_BYTE, bytes);
    elements_fill(NULL, sent + batch->form, expected, sent);
    buffer_write(&buffer, 0, count, distance == 0 ? expected : actual);

    int error = errors_run(&call);

    buffer_read(&buffer, 0, count, actual);

    const struct {
        bool holds;
        const char *problem;
    } checks[] = {
        {error == expected_error(count, batch->root_count), "wrong error class"},
        {error != MPI_SUCCESS || memcmp(actual, expected, bytes) == 0, "wrong data or tail"},
        {buffer_is_intact(&buffer), "a guard or a hole was written"},
        /* A root counts too, when it learns of it: that may be during this later call. */
        {bytes <= sent || counter_read(SHORT_BCASTS) > shorts, "not counted as short"},
    };

    for (int i = 0; i < LENGTH(checks); i++) {
        const struct element *element = element_of(batch->type);

        CHECK_THAT(checks[i].holds, "%s: %s, %d of %s against root %d's %d, error class %d",
                   checks[i].problem, form_names[batch->form], count,
                   element != NULL ? element->name : "a derived type", batch->root,
                   batch->root_count, error);
    }
    free(expected);
    free(actual);
    buffer_free(&buffer);
}

static void close_communicator(MPI_Comm comm)
{
    trial_run_all((struct plan){.comm = comm, .count = 1100}, ALL_KINDS);
    MPI_Comm_free(&comm);
}

/* Every pair of sizes, so that root and receiver would each pick a different path alone. */
CASE(short_bcast, longer_shorter_and_equal_receivers_side_by_side, PROMISE)
{
    static const int counts[] = {1, 8, 25, 1024, 1025, 70000, 70001};
    MPI_Comm comm = errors_communicator("batches");

    for (int nth = 0; nth < LENGTH(counts) * LENGTH(counts) * FORMS; nth++) {
        int root_size = nth % LENGTH(counts);
        int other_size = nth / LENGTH(counts) % LENGTH(counts);
        struct batch batch = {
            .type = MPI_INT,
            .is_signed = true,
            .root_count = counts[root_size],
            .counts = {counts[other_size], counts[root_size],
                       counts[LENGTH(counts) - 1 - other_size]},
            .form = nth / (LENGTH(counts) * LENGTH(counts)),
            .root = nth % world_size,
        };

        broadcast(comm, &batch);
    }
    close_communicator(comm);
}

static void broadcast_type(MPI_Comm comm, MPI_Datatype type, bool is_signed)
{
    for (int form = 0; form < FORMS; form++) {
        int root_count = form == NONBLOCKING ? 5003 : 3;
        struct batch batch = {
            .type = type,
            .is_signed = is_signed,
            .root_count = root_count,
            .counts = {root_count + 1 + 3000 * form, root_count - 1, root_count},
            .form = form,
            .root = form % world_size,
        };

        broadcast(comm, &batch);
    }
}

CASE(short_bcast, only_signed_integers_are_padded, PROMISE)
{
    MPI_Comm comm = errors_communicator("batches");

    for (int i = 0; i < element_count; i++) {
        MPI_Datatype type = elements[i].type;

        /* Whether a pair of ints is made of one signed integer type is left open. */
        if (elements[i].family != INTEGER_PAIR) {
            broadcast_type(comm, type, elements[i].family == SIGNED && type != MPI_CHAR);
        }
    }
    close_communicator(comm);
}

CASE(short_bcast, derived_types_are_padded_around_their_holes, PROMISE)
{
    MPI_Comm comm = errors_communicator("batches");
    struct {
        MPI_Datatype type;
        bool is_signed;
    } derived[] = {
        {type_contiguous(MPI_INT64_T, 2), true}, {type_strided(MPI_INT, 3), true},
        {type_random(MPI_SHORT, 1), true},       {type_strided(MPI_UNSIGNED, 3), false},
        {type_strided(MPI_FLOAT, 3), false},     {type_char_double(), false},
    };

    for (int i = 0; i < LENGTH(derived); i++) {
        broadcast_type(comm, derived[i].type, derived[i].is_signed);
        MPI_Type_free(&derived[i].type);
    }
    close_communicator(comm);
}
