/* The broadcast that tells the root's count. */
#include "test/mpi/harness/errors.h"
#include "test/mpi/harness/memory.h"
#include "test/mpi/harness/messages.h"
#include "test/mpi/harness/served.h"

#include <stdlib.h>

#include "api/zshard.h"

enum { UNTOUCHED = 0x7777, ROOM = 70001 };

/* Returns the error class. */
static int broadcast(void *buffer, int count, MPI_Datatype type, MPI_Count *told, MPI_Comm comm,
                     bool is_blocking)
{
    MPI_Request request = MPI_REQUEST_NULL;
    int error = MPIX_Zshard_bcast(buffer, count, type, world_size - 1, told, comm,
                                  is_blocking ? NULL : &request);

    return errors_class(error != MPI_SUCCESS ? error : MPI_Wait(&request, MPI_STATUS_IGNORE));
}

static void check_batch(int sent, int room, MPI_Comm comm, bool is_blocking)
{
    bool is_root = world_rank == world_size - 1;
    size_t bytes = (ROOM + 1) * sizeof(int);
    int *memory = memory_allocate(NULL, bytes);
    int *tokens = allocate(bytes);
    uint64_t calls = counter_read(BCAST_CALLS);
    MPI_Count told;
    int wrong = 0;

    room = is_root ? sent : room;
    for (int i = 0; i <= ROOM; i++) {
        tokens[i] = is_root && i < sent ? i : UNTOUCHED;
    }
    memory_write(memory, tokens, bytes);
    CHECK(broadcast(memory, room, MPI_INT, &told, comm, is_blocking) ==
          (room < sent ? MPI_ERR_TRUNCATE : MPI_SUCCESS));
    CHECK(told == sent);
    CHECK(room < sent || counter_read(BCAST_CALLS) == calls + 1);
    memory_read(tokens, memory, bytes);
    for (int i = room < sent ? room : 0; i <= ROOM; i++) {
        wrong += tokens[i] != (i < sent && i < room ? i : UNTOUCHED);
    }
    CHECK_THAT(wrong == 0, "%d wrong, of %d sent into room for %d", wrong, sent, room);
    memory_free(memory);
    free(tokens);
}

CASE(counted_bcasts, tell_the_count_and_leave_the_tail_without_a_warning, NEEDS_ZSHARD)
{
    static const int counts[] = {0, 1, 9, 2000, ROOM - 1, ROOM};

    messages_begin();
    for (int i = 0; i < 2 * LENGTH(counts); i++) {
        check_batch(counts[i / 2], ROOM, MPI_COMM_WORLD, i % 2);
        check_batch(counts[i / 2], counts[i / 2], MPI_COMM_WORLD, i % 2);
    }
    messages_end();
    CHECK_PRINTED(0, "zshard:");
}

CASE(counted_bcasts, tell_a_count_that_did_not_fit, NEEDS_ZSHARD | NEEDS_PEERS)
{
    MPI_Comm comm = errors_communicator("batches");

    for (int is_blocking = 0; is_blocking < 2; is_blocking++) {
        check_batch(9, world_rank == 0 ? 0 : 20, comm, is_blocking);
        check_batch(ROOM, world_rank == 0 ? 5 : ROOM, comm, is_blocking);
    }
    MPI_Comm_free(&comm);
}

CASE(counted_types, count_in_the_receivers_elements, NEEDS_ZSHARD | NEEDS_PEERS)
{
    bool is_root = world_rank == world_size - 1;
    MPI_Datatype spread;
    MPI_Count told;

    MPI_Type_vector(2, 1, 2, MPI_INT, &spread);
    MPI_Type_commit(&spread);
    for (int sent = 3; sent <= 4; sent++) {
        int ints[9] = {is_root, 2 * is_root, 3 * is_root, 4 * is_root};

        CHECK(broadcast(ints, is_root ? sent : 3, is_root ? MPI_INT : spread, &told, MPI_COMM_WORLD,
                        sent == 3) == MPI_SUCCESS);
        CHECK(is_root ? told == sent : told == (sent == 4 ? 2 : MPI_UNDEFINED));
        CHECK(is_root || (ints[0] == 1 && ints[1] == 0 && ints[2] == 2 && ints[3] == 3));
    }
    MPI_Type_free(&spread);
}
