/* The progress thread, and MPIX_Zshard_wait_for. Work that never happens is a hang. */
#include "../../mpi/harness/served.h"
#include "../../mpi/harness/trial.h"

#include <dirent.h>
#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "api/zshard.h"

enum { LARGE = 300007, WAITERS = 3 };

static void doze(long microseconds)
{
    nanosleep(&(struct timespec){.tv_nsec = 1000 * microseconds}, NULL);
}

/* What follows `key` in a thread's status. Empty if the thread is gone. */
static const char *status_of(long thread, const char *key)
{
    static _Thread_local char line[256];
    char path[PATH_MAX];
    const char *value = "";

    snprintf(path, sizeof(path), "/proc/self/task/%ld/status", thread);

    FILE *file = fopen(path, "r");

    while (file != NULL && value[0] == '\0' && fgets(line, sizeof(line), file) != NULL) {
        if (strncmp(line, key, strlen(key)) == 0) {
            value = line + strlen(key) + 1;
        }
    }
    if (file != NULL) {
        fclose(file);
    }
    return value;
}

static long sleeps_of(long thread)
{
    return strtol(status_of(thread, "voluntary_ctxt_switches:"), NULL, 10);
}

/* 0 if there is none. */
static long find_progress_thread(void)
{
    DIR *threads = opendir("/proc/self/task");
    long found = 0;

    for (struct dirent *entry; threads != NULL && (entry = readdir(threads)) != NULL;) {
        long thread = strtol(entry->d_name, NULL, 10);

        if (strcmp(status_of(thread, "Name:"), "zshard-progress\n") == 0) {
            found = thread;
        }
    }
    if (threads != NULL) {
        closedir(threads);
    }
    return found;
}

static bool is_thread_multiple(void)
{
    int level;

    MPI_Query_thread(&level);
    return level == MPI_THREAD_MULTIPLE;
}

static void sum_outside_mpi(MPI_Comm comm, int count)
{
    int *input = allocate(count * sizeof(int));
    int *output = allocate(count * sizeof(int));
    uint64_t calls = counter_read(ALLREDUCE_CALLS);
    MPI_Request request;

    for (int i = 0; i < count; i++) {
        input[i] = i + 1;
    }
    /* In turns, so that no post but the last can finish the call. */
    turn_begin(world_rank);
    MPI_Iallreduce(input, output, count, MPI_INT, MPI_SUM, comm, &request);
    turn_end(world_rank, world_size);
    for (int i = 0; i < count; i++) {
        while (((volatile int *)output)[i] != (i + 1) * world_size) {
            doze(100);
        }
    }
    meet_outside_mpi();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(counter_read(ALLREDUCE_CALLS) == calls + 1);
    free(input);
    free(output);
}

CASE(no_progress_thread, there_is_none_by_default, NEEDS_ZSHARD)
{
    trial_run((struct plan){.kind = ALLREDUCE, .form = NONBLOCKING, .count = LARGE});
    CHECK(find_progress_thread() == 0);
}

CASE(progress_thread, output_arrives_while_all_ranks_stay_outside_mpi, NEEDS_ZSHARD | NEEDS_PEERS)
{
    MPI_Comm comm;

    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    if (!is_thread_multiple()) {
        MPI_Barrier(comm);
    }
    sum_outside_mpi(comm, LARGE);
    sum_outside_mpi(comm, 3);
    MPI_Comm_free(&comm);
}

CASE(progress_thread, nothing_wakes_it_while_no_request_is_pending, NEEDS_ZSHARD)
{
    long thread = find_progress_thread();
    long sleeps;

    CHECK(thread != 0);
    trial_run((struct plan){.kind = ALLREDUCE, .form = NONBLOCKING, .count = LARGE});
    do {
        sleeps = sleeps_of(thread);
        doze(20000);
    } while (sleeps != sleeps_of(thread) || status_of(thread, "State:")[0] != 'S');
    trial_run((struct plan){.kind = ALLREDUCE, .count = LARGE});
    doze(100000);
    CHECK(sleeps_of(thread) == sleeps);
}

CASE(progress_thread, it_takes_no_signal_of_the_program, NEEDS_ZSHARD)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGUSR1, SIGALRM, SIGCHLD};
    uint64_t blocked = strtoull(status_of(find_progress_thread(), "SigBlk:"), NULL, 16);

    for (int i = 0; i < LENGTH(signals); i++) {
        CHECK(blocked >> (signals[i] - 1) & 1);
    }
}

static atomic_bool ran_elsewhere;

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI's signature. */
static void add_and_note_thread(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    if (gettid() != getpid()) {
        ran_elsewhere = true;
    }
    for (int i = 0; i < *count; i++) {
        ((int *)inout)[i] += ((const int *)in)[i];
    }
}

CASE(progress_thread, user_operations_keep_to_the_thread_level, NEEDS_ZSHARD | NEEDS_PEERS)
{
    int values[] = {1, 2};
    uint64_t calls = counter_read(ALLREDUCE_CALLS);
    MPI_Request request;
    MPI_Op op;

    MPI_Op_create(add_and_note_thread, 1, &op);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Iallreduce(MPI_IN_PLACE, values, LENGTH(values), MPI_INT, op, MPI_COMM_WORLD, &request);
    meet_outside_mpi();
    doze(50000);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(values[1] == 2 * world_size && (is_thread_multiple() || !ran_elsewhere));
    CHECK(counter_read(ALLREDUCE_CALLS) == calls + 1);
    MPI_Op_free(&op);
}

/* Rank 0's request cannot complete until the others have been met again. */
static void outwait(MPI_Request *request)
{
    long sleeps = sleeps_of(gettid());
    int done = -1;

    CHECK(MPIX_Zshard_wait_for(request, 0, &done) == MPI_SUCCESS && done == 0);
    for (int tries = 0; tries < 100 && sleeps_of(gettid()) < sleeps + 10; tries++) {
        double start = MPI_Wtime();

        CHECK(MPIX_Zshard_wait_for(request, 0.03, &done) == MPI_SUCCESS && done == 0);
        CHECK(MPI_Wtime() - start > 0.029);
    }
    CHECK_THAT(sleeps_of(gettid()) >= sleeps + 10, "the wait did not sleep");
}

static void wait_without_limit(MPI_Request *request)
{
    int done = 0;

    CHECK(MPIX_Zshard_wait_for(request, INFINITY, &done) == MPI_SUCCESS && done);
}

CASE(wait_for, a_collective_times_out_asleep_and_then_completes, NEEDS_ZSHARD | NEEDS_PEERS)
{
    for (enum form form = NONBLOCKING; form <= PERSISTENT; form++) {
        struct trial *trial =
            trial_create((struct plan){.kind = ALLREDUCE, .form = form, .count = LARGE});

        if (world_rank == 0) {
            trial_post(trial);
            outwait(&trial->call.request);
        }
        meet_outside_mpi();
        if (world_rank != 0) {
            trial_post(trial);
        }
        wait_without_limit(&trial->call.request);
        /* Now null, or inactive. */
        wait_without_limit(&trial->call.request);
        trial_finish(trial);
    }
}

CASE(wait_for, so_does_a_send, NEEDS_ZSHARD | NEEDS_PEERS)
{
    char *message = allocate(MIB);
    MPI_Request request = MPI_REQUEST_NULL;

    if (world_rank == 0) {
        message[MIB - 1] = 1;
        MPI_Issend(message, MIB, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
        outwait(&request);
    }
    meet_outside_mpi();
    if (world_rank == 1) {
        MPI_Irecv(message, MIB, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request);
    }
    wait_without_limit(&request);
    CHECK(message[MIB - 1] == (world_rank <= 1));
    free(message);
}

static void *wait_on_thread(void *trial)
{
    wait_without_limit(&((struct trial *)trial)->call.request);
    return NULL;
}

CASE(wait_for_threads, several_may_wait_at_once, NEEDS_ZSHARD)
{
    struct trial *trials[WAITERS];
    pthread_t threads[WAITERS];

    turn_begin(world_rank);
    served_begin();
    for (int i = 0; i < WAITERS; i++) {
        trials[i] = trial_create(plan_pending(i, LARGE / world_size));
        trial_post(trials[i]);
    }
    served_end("the waiters' calls");
    for (int i = 0; i < WAITERS; i++) {
        pthread_create(&threads[i], NULL, wait_on_thread, trials[i]);
    }
    turn_end(world_rank, world_size);
    for (int i = 0; i < WAITERS; i++) {
        pthread_join(threads[i], NULL);
        trial_finish(trials[i]);
    }
}
