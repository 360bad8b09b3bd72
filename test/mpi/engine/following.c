/* A broadcast's receivers copy what its root has shared so far. */
#include "test/mpi/harness/call.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static char *last_page;

/* Holds the root inside its call, until the receivers have all that they can get. */
static void pause_root(int signal)
{
    (void)signal;
    meet_outside_mpi();
    mprotect(last_page, (size_t)getpagesize(), PROT_READ | PROT_WRITE);
}

static void broadcast_with_pause(enum form form, size_t bytes)
{
    size_t page = (size_t)getpagesize();
    char *buffer = aligned_alloc(page, bytes);
    struct call call = {BCAST,           form, MPI_COMM_WORLD, .recv = buffer, .count = (int)bytes,
                        .type = MPI_BYTE};
    struct sigaction usual;

    case_detail(", %s, %zu bytes", form_names[form], bytes);
    memset(buffer, world_rank == 0, bytes);
    last_page = buffer + bytes - page;
    MPI_Barrier(MPI_COMM_WORLD);
    call_init(&call);
    if (world_rank == 0) {
        sigaction(SIGSEGV, &(struct sigaction){.sa_handler = pause_root}, &usual);
        mprotect(last_page, page, PROT_NONE);
        call_post(&call);
        sigaction(SIGSEGV, &usual, NULL);
        memset(buffer, 2, bytes);
    } else {
        int is_complete = 0;

        call_post(&call);
        while (!is_complete && !buffer[bytes / 4]) {
            MPI_Request_get_status(call.request, &is_complete, MPI_STATUS_IGNORE);
        }
        CHECK(!is_complete && !*last_page);
        meet_outside_mpi();
    }
    CHECK(call_wait(&call) == MPI_SUCCESS);
    CHECK(world_rank == 0 || (buffer[0] == 1 && memcmp(buffer, buffer + 1, bytes - 1) == 0));
    call_free(&call);
    free(buffer);
}

CASE(following, receivers_begin_before_the_root_has_copied_all, NEEDS_ZSHARD | NEEDS_PEERS)
{
    size_t page = (size_t)getpagesize();

    for (enum form form = NONBLOCKING; form <= PERSISTENT; form++) {
        broadcast_with_pause(form, 16 * page);
        broadcast_with_pause(form, (size_t)32 * MIB);
    }
}
