/* A stalled call explains itself, once, and keeps waiting. The last rank is the late one. It stays
 * away until the report is out, so only a very slow machine could change what that says. */
#include "test/mpi/harness/errors.h"
#include "test/mpi/harness/messages.h"
#include "test/mpi/harness/served.h"
#include "test/mpi/harness/trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { PROMISE = NEEDS_PEERS | NEEDS_ZSHARD };

static const char last_line[] = "zshard:   Still waiting.";
static const char to_come_back[] = " to come back into MPI and advance it.";
static const char advice[] = "coll_zshard_empty_calls is off";

static bool is_late(void)
{
    return world_rank == world_size - 1;
}

static void nap(void)
{
    usleep(2000);
}

/* Long enough for a second report, if there were to be one. */
static void linger(void)
{
    const char *seconds = getenv("OMPI_MCA_coll_zshard_warn_after");

    usleep((useconds_t)(1.5e6 * strtod(seconds ? seconds : "0", NULL)));
}

static void oversleep(void)
{
    if (is_late()) {
        messages_await(last_line, nap);
    }
}

/* Wire-up is over, so a later call waits for nothing but the ranks. */
static MPI_Comm used_communicator(const char *name)
{
    MPI_Comm comm = errors_communicator(name);

    MPI_Barrier(comm);
    return comm;
}

static void check_report(const char *call, const char *ending)
{
    char host[64] = "";
    char text[256];

    messages_end();
    CHECK_PRINTED(1, "zshard: stall in ");
    snprintf(text, sizeof(text), "zshard: stall in %s", call);
    CHECK_PRINTED(1, text);
    snprintf(text, sizeof(text), " s for rank %d%s\n", world_size - 1, ending);
    CHECK_PRINTED(1, text);
    if (is_late()) {
        gethostname(host, sizeof(host) - 1);
        snprintf(text, sizeof(text), "zshard:   rank %d is pid %d on host \"%s\".", world_rank,
                 getpid(), host);
        CHECK_PRINTED(1, text);
    }
}

CASE(first_call, stall_is_reported, PROMISE)
{
    messages_begin();
    oversleep();
    trial_run((struct plan){.kind = ALLGATHER, .count = 4});
    check_report("allgather (16 bytes a rank), call 1 on \"MPI_COMM_WORLD\"", ".");
    CHECK_PRINTED(1, "It has made no call that zshard serves.");
    CHECK_PRINTED(empty_calls_are_dropped(), advice);
}

CASE(stalls, each_sleep_gets_its_own_report, PROMISE)
{
    MPI_Comm comm = used_communicator("model");

    messages_begin();
    oversleep();
    trial_run((struct plan){.comm = comm, .kind = ALLREDUCE, .count = 4, .type = MPI_FLOAT});
    check_report("allreduce (4 x MPI_FLOAT, MPI_SUM), call 2 on \"model\"", ".");
    CHECK_PRINTED(1, "zshard:     barrier, call 1 on \"model\": done ");
    CHECK_PRINTED(empty_calls_are_dropped(), advice);

    messages_begin();
    oversleep();
    MPI_Barrier(comm);
    check_report("barrier, call 3 on \"model\"", ".");
    CHECK_PRINTED(1, "zshard:     allreduce (4 x MPI_FLOAT, MPI_SUM), call 2 on \"model\": done ");
    CHECK_PRINTED(0, advice);
    MPI_Comm_free(&comm);
}

CASE(stalls, a_request_that_is_only_polled, PROMISE)
{
    MPI_Comm comm = used_communicator("a\"b\n%s%n");
    struct trial *trial = trial_create((struct plan){
        .comm = comm, .kind = BCAST, .form = PERSISTENT, .count = 5000, .root = world_size - 1});

    messages_begin();
    oversleep();
    trial_post(trial);
    for (int done = 0; !done; nap()) {
        MPI_Test(&trial->call.request, &done, MPI_STATUS_IGNORE);
    }
    trial_finish(trial);
    check_report("bcast (20000 bytes, root ", ".");
    CHECK_PRINTED(1, "start 1 of persistent request 1 on \"a\\\"b\\x0a%s%n\": rank ");
    CHECK_PRINTED(empty_calls_are_dropped(), advice);
    MPI_Comm_free(&comm);
}

/* In place there is no bucket, so the others need this rank to move its data. */
CASE(stalls, a_rank_that_posted_and_left, PROMISE)
{
    MPI_Comm comm = used_communicator("model");
    struct trial *trial = trial_create((struct plan){
        .comm = comm, .kind = ALLREDUCE, .form = NONBLOCKING, .count = MIB, .placement = IN_PLACE});

    messages_begin();
    turn_begin(is_late() ? 0 : 1);
    trial_post(trial);
    turn_end(is_late() ? 0 : 1, 2);
    oversleep();
    CHECK(call_wait(&trial->call) == MPI_SUCCESS);
    check_report("iallreduce (", to_come_back);
    CHECK_PRINTED(1, "call 2 on \"model\": unfinished after ");
    CHECK_PRINTED(0, advice);
    trial_finish(trial);
    MPI_Comm_free(&comm);
}

/* The rank leaves in the middle of the communicator's wire-up. */
CASE(stalls, a_rank_that_posted_its_first_call_and_left, PROMISE)
{
    MPI_Comm comm = errors_communicator("model");
    MPI_Request request;

    messages_begin();
    turn_begin(is_late() ? 0 : 1);
    MPI_Ibarrier(comm, &request);
    turn_end(is_late() ? 0 : 1, 2);
    oversleep();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_report("ibarrier, call 1 on \"model\"", to_come_back);
    CHECK_PRINTED(1, "call 1 on \"model\": unfinished after ");
    MPI_Comm_free(&comm);
}

CASE(stalls, ranks_that_all_work_after_a_first_post_are_not_stalled, PROMISE)
{
    MPI_Comm comm = errors_communicator("model");
    MPI_Request request;

    messages_begin();
    MPI_Ibarrier(comm, &request);
    linger();
    meet_outside_mpi();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    messages_end();
    CHECK_PRINTED(0, "zshard: ");
    MPI_Comm_free(&comm);
}

CASE(stalls, many_ranks_and_communicators_make_one_report, PROMISE)
{
    enum { COMMS = 3, CALLS = 4 * COMMS };
    MPI_Comm comms[COMMS];
    struct trial *trials[CALLS];

    for (int i = 0; i < COMMS; i++) {
        comms[i] = used_communicator("layer");
    }
    messages_begin();
    oversleep();
    if (is_late()) {
        linger();
    }
    for (int i = 0; i < CALLS; i++) {
        trials[i] = trial_create((struct plan){
            .comm = comms[i % COMMS], .kind = ALLGATHER, .form = NONBLOCKING, .count = 4});
        trial_post(trials[i]);
    }
    for (int i = 0; i < CALLS; i++) {
        trial_finish(trials[i]);
    }
    check_report("iallgather (16 bytes a rank), call 2 on \"layer\"", ".");
    for (int i = 0; i < COMMS; i++) {
        MPI_Comm_free(&comms[i]);
    }
}

/* The last rank posts both calls. The others want the second before they post the first. */
static void stall_on_the_guard(bool last_rank_reports)
{
    MPI_Comm comms[] = {used_communicator("actor"), used_communicator("critic")};
    float shared[4] = {1, 1, 1, 1};
    MPI_Request requests[2];

    messages_begin();
    MPI_Iallreduce(MPI_IN_PLACE, shared, 4, MPI_FLOAT, MPI_SUM, comms[!is_late()], &requests[0]);
    if (is_late()) {
        MPI_Iallreduce(MPI_IN_PLACE, shared, 4, MPI_FLOAT, MPI_SUM, comms[1], &requests[1]);
    }
    messages_await(last_line, is_late() == last_rank_reports ? progress : nap);
    if (!is_late()) {
        MPI_Iallreduce(MPI_IN_PLACE, shared, 4, MPI_FLOAT, MPI_SUM, comms[0], &requests[1]);
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    messages_end();
    CHECK(shared[3] == (float)(world_size * world_size));
    CHECK_PRINTED(1, "zshard: stall in ");
    CHECK_PRINTED(1, "Those calls share bytes.");
    CHECK_PRINTED(0, advice);
    MPI_Comm_free(&comms[0]);
    MPI_Comm_free(&comms[1]);
}

CASE(stalls, the_holding_rank_names_the_other_call, PROMISE)
{
    stall_on_the_guard(true);
    CHECK_PRINTED(1, "stall in iallreduce (4 x MPI_FLOAT, MPI_SUM), call 2 on \"actor\"");
    CHECK_PRINTED(1, "holds behind it iallreduce (4 x MPI_FLOAT, MPI_SUM), call 2 on \"critic\"");
}

CASE(stalls, a_waiting_rank_names_the_other_call, PROMISE)
{
    stall_on_the_guard(false);
    CHECK_PRINTED(1, "stall in iallreduce (4 x MPI_FLOAT, MPI_SUM), call 2 on \"critic\"");
    CHECK_PRINTED(1, "guard behind iallreduce (4 x MPI_FLOAT, MPI_SUM), call 2 on \"actor\"");
}

CASE(fatal, stall, PROMISE)
{
    MPI_Comm comm = used_communicator("model");

    while (is_late()) {
        pause();
    }
    trial_run((struct plan){.comm = comm, .kind = ALLREDUCE, .count = 4, .type = MPI_FLOAT});
}
