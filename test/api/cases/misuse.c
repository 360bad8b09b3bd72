/* Wrong calls of zshard.h: each gets an error and a message, and the communicator still works. */
#include "test/mpi/harness/errors.h"
#include "test/mpi/harness/messages.h"

#include <math.h>
#include <string.h>

#include "api/zshard.h"

enum { ROOM = 8 * MAX_RANKS };

static int numbers[4][ROOM];

static void expect_last_error(MPI_Comm comm, const char *text)
{
    char kept[2 * KIB];

    CHECK(MPIX_Zshard_last_error(comm, kept, sizeof kept) == MPI_SUCCESS);
    CHECK_THAT(strstr(kept, text) != NULL, "\"%s\" is not in \"%s\"", text, kept);
}

static void expect_working(MPI_Comm comm)
{
    numbers[0][world_rank] = world_rank;
    CHECK(MPIX_Zshard_allgather_coalesced(1, NULL, (void *[]){numbers[0]}, (MPI_Count[]){1},
                                          MPI_INT, comm, NULL) == MPI_SUCCESS);
    CHECK(numbers[0][world_size - 1] == world_size - 1);
}

/* `comm` is the communicator whose handler must run, or MPI_COMM_NULL. */
static void expect_refusal(int error, MPI_Comm comm, int class, const char *text)
{
    messages_end();
    CHECK_THAT(errors_class(error) == class, "class %d for \"%s\"", errors_class(error), text);
    CHECK(errors_take_count() == (comm != MPI_COMM_NULL));
    CHECK_PRINTED(world_size, text);
    if (comm != MPI_COMM_NULL) {
        expect_last_error(comm, text);
    }
    meet_in_progress();
    messages_begin();
}

CASE(misuse, of_lists_is_refused_at_the_call, NEEDS_ZSHARD)
{
    MPI_Comm comm = errors_communicator("model");
    void *buffers[] = {numbers[0], NULL};
    MPI_Count counts[] = {1, 1};
    MPI_Request request;
    MPI_Datatype gaps;

    MPI_Type_vector(2, 1, 2, MPI_INT, &gaps);
    messages_begin();
    expect_refusal(MPIX_Zshard_bcast_coalesced(1, buffers, counts, gaps, 0, comm, &request), comm,
                   MPI_ERR_TYPE, "MPIX_Zshard_bcast_coalesced: the datatype is null, or not comm");
    CHECK(request == MPI_REQUEST_NULL);
    MPI_Type_commit(&gaps);
    expect_refusal(MPIX_Zshard_bcast_coalesced(1, buffers, counts, gaps, 0, comm, NULL), comm,
                   MPI_ERR_TYPE, "the datatype has gaps");
    expect_refusal(MPIX_Zshard_bcast_coalesced(1, buffers, counts, MPI_INT, -1, comm, NULL), comm,
                   MPI_ERR_ROOT, "the root is -1");
    expect_refusal(MPIX_Zshard_bcast_coalesced(2, buffers, counts, MPI_INT, 0, comm, NULL), comm,
                   MPI_ERR_BUFFER, "tensor 1 has elements, but no address");
    expect_refusal(MPIX_Zshard_allgather_coalesced(-1, NULL, buffers, counts, MPI_INT, comm, NULL),
                   comm, MPI_ERR_COUNT, "the list has -1 tensors");
    expect_refusal(MPIX_Zshard_allgather_coalesced(1, NULL, buffers, NULL, MPI_INT, comm, NULL),
                   comm, MPI_ERR_ARG, "the array of buffers or of counts is NULL");
    expect_refusal(MPIX_Zshard_allgather_coalesced(1, NULL, buffers, (MPI_Count[]){INT64_MAX},
                                                   MPI_INT, comm, NULL),
                   comm, MPI_ERR_COUNT, "more than memory can hold");
    expect_refusal(MPIX_Zshard_reduce_scatter_coalesced(1, NULL, buffers, counts,
                                                        MPIX_ZSHARD_BFLOAT16, MPI_SUM, comm, NULL),
                   comm, MPI_ERR_OP, "The half types take MPIX_ZSHARD_SUM");
    expect_refusal(MPIX_Zshard_bcast_coalesced(1, buffers, counts, MPI_INT, 0, MPI_COMM_NULL, NULL),
                   MPI_COMM_NULL, MPI_ERR_COMM, "the communicator is MPI_COMM_NULL");
    messages_end();
    expect_working(comm);
    MPI_Type_free(&gaps);
    MPI_Comm_free(&comm);
}

CASE(misuse, of_the_other_calls_is_too, NEEDS_ZSHARD)
{
    MPI_Comm comm = errors_communicator("model");
    MPI_Request request = MPI_REQUEST_NULL;
    MPIX_Zshard_reducer reducer;
    MPIX_Zshard_hold hold;

    messages_begin();
    expect_refusal(MPIX_Zshard_bcast(numbers, 1, MPI_INT, 0, NULL, comm, NULL), comm, MPI_ERR_ARG,
                   "root_count is NULL");
    expect_refusal(MPIX_Zshard_reducer_create(-1, MPI_INT, MPI_SUM, comm, &reducer), comm,
                   MPI_ERR_COUNT, "bucket_bytes is -1");
    expect_refusal(MPIX_Zshard_reducer_flush(reducer), MPI_COMM_NULL, MPI_ERR_ARG,
                   "reducer is NULL");
    CHECK(MPIX_Zshard_reducer_create(KIB, MPI_INT, MPI_SUM, comm, &reducer) == MPI_SUCCESS);
    expect_refusal(MPIX_Zshard_reducer_add(reducer, numbers, -2, &request), comm, MPI_ERR_COUNT,
                   "the count is -2");
    expect_refusal(MPIX_Zshard_reducer_add(reducer, numbers, 1, NULL), comm, MPI_ERR_ARG,
                   "request is NULL");
    CHECK(MPIX_Zshard_reducer_free(&reducer) == MPI_SUCCESS);
    expect_refusal(MPIX_Zshard_guard_hold(1, (void *[]){numbers}, (MPI_Count[]){-4}, &hold),
                   MPI_COMM_NULL, MPI_ERR_COUNT, "range 0 has -4 bytes");
    expect_refusal(MPIX_Zshard_guard_release(&hold), MPI_COMM_NULL, MPI_ERR_ARG, "hold is NULL");
    expect_refusal(MPIX_Zshard_wait_for(&request, NAN, &(int){0}), MPI_COMM_NULL, MPI_ERR_ARG,
                   "the time is nan seconds");
    messages_end();
    expect_working(comm);
    MPI_Comm_free(&comm);
}

struct pair {
    const void *sends[2];
    void *receives[2];
    MPI_Count counts[2];
};

/* Only rank 1 passes `odd`, and every rank must hear of it. */
static void expect_failure(struct pair odd, int class, const char *text)
{
    struct pair usual = {{numbers[0], numbers[1]}, {numbers[2], numbers[3]}, {3, 5}};
    struct pair *own = world_rank == 1 ? &odd : &usual;
    MPI_Comm comm = errors_communicator("model");
    char kept[4] = "abc";

    CHECK(MPIX_Zshard_last_error(comm, kept, sizeof kept) == MPI_SUCCESS && kept[0] == '\0');
    for (int is_blocking = 0; is_blocking < 2; is_blocking++) {
        MPI_Request request = MPI_REQUEST_NULL;

        messages_begin();

        int error = MPIX_Zshard_allgather_coalesced(2, own->sends, own->receives, own->counts,
                                                    MPI_INT, comm, is_blocking ? NULL : &request);

        CHECK(errors_class(is_blocking ? error : MPI_Wait(&request, MPI_STATUS_IGNORE)) == class);
        messages_end();
        CHECK(errors_take_count() == 1);
        CHECK_PRINTED(1, text);
        expect_last_error(comm, world_rank == 1 ? text : "rank 1: ");
        expect_working(comm);
    }
    CHECK(MPIX_Zshard_last_error(comm, kept, sizeof kept) == MPI_SUCCESS && !strcmp(kept, "zsh"));
    MPI_Comm_free(&comm);
}

CASE(misuse, a_bad_list_fails_on_all_ranks, NEEDS_ZSHARD | NEEDS_PEERS)
{
    expect_failure((struct pair){{numbers[0], numbers[1]}, {numbers[2], &numbers[2][1]}, {3, 5}},
                   MPI_ERR_BUFFER, "the outputs of tensors 0 and 1 overlap");
    expect_failure((struct pair){{numbers[3], numbers[1]}, {numbers[2], numbers[3]}, {3, 5}},
                   MPI_ERR_BUFFER, "the input of tensor 0 overlaps the output of tensor 1");
    expect_failure((struct pair){{numbers[0], numbers[1]}, {numbers[2], numbers[3]}, {5, 3}},
                   MPI_ERR_COUNT, "zshard: mismatch");
}

CASE(misuse, intercommunicators_are_not_served, NEEDS_ZSHARD | NEEDS_PEERS)
{
    MPI_Comm comm = errors_communicator("model");
    MPI_Comm side;
    MPI_Comm between;
    int serves;

    MPI_Comm_split(comm, world_rank > 0, 0, &side);
    MPI_Intercomm_create(side, 0, comm, world_rank == 0, 0, &between);
    MPI_Comm_set_errhandler(between, MPI_ERRORS_RETURN);
    CHECK(MPIX_Zshard_serves(side, &serves) == MPI_SUCCESS && serves);
    CHECK(MPIX_Zshard_serves(between, &serves) == MPI_SUCCESS && !serves);
    CHECK(MPIX_Zshard_bcast_coalesced(0, NULL, NULL, MPI_INT, 0, between, NULL) == MPI_ERR_COMM);
    MPI_Comm_free(&between);
    MPI_Comm_free(&side);
    MPI_Comm_free(&comm);
}
