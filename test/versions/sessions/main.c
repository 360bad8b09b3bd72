/* Programs that use MPI Sessions: sessions SCENARIO. */
#include "exercise.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/zshard.h"

#if OMPI_MAJOR_VERSION < 5

int main(void)
{
    require(false, "this Open MPI has no Sessions");
    return EXIT_FAILURE;
}

#else

enum { THREADS = 3, ROUNDS = 10, MAX_RANKS = 8 };

struct session {
    MPI_Session handle;
    MPI_Group group;
    MPI_Comm comm;
    int rank, ranks;
};

static MPI_Comm from_group(MPI_Group group, const char *name)
{
    MPI_Comm comm;

    MPI_Comm_create_from_group(group, name, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_set_name(comm, name);
    return comm;
}

static struct session begin(const char *thread_level)
{
    struct session session;
    MPI_Info info;

    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", thread_level);
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session.handle);
    MPI_Info_free(&info);
    MPI_Group_from_session_pset(session.handle, "mpi://WORLD", &session.group);
    session.comm = from_group(session.group, "model");
    MPI_Comm_rank(session.comm, &session.rank);
    MPI_Comm_size(session.comm, &session.ranks);
    return session;
}

static struct session begin_single(void)
{
    return begin("MPI_THREAD_SINGLE");
}

static void end(struct session *session)
{
    MPI_Comm_free(&session->comm);
    MPI_Group_free(&session->group);
    MPI_Session_finalize(&session->handle);
}

static void alone(void)
{
    struct session session = begin_single();

    exercise(session.comm);
    end(&session);
}

/* The last rank has one communicator fewer, so the ranks' own ids for the next one differ. */
static void groups(void)
{
    struct session session = begin_single();
    int last = session.ranks - 1;
    int backwards[][3] = {{last, 0, -1}};
    MPI_Comm comms[2] = {MPI_COMM_NULL, MPI_COMM_NULL};
    MPI_Group parts[2];

    MPI_Group_excl(session.group, 1, &last, &parts[0]);
    MPI_Group_range_incl(session.group, 1, backwards, &parts[1]);
    if (session.rank != last) {
        comms[0] = from_group(parts[0], "most");
    }
    comms[1] = from_group(parts[1], "backwards");
    for (int i = 0; i < 2; i++) {
        if (comms[i] != MPI_COMM_NULL) {
            exercise(comms[i]);
            MPI_Comm_free(&comms[i]);
        }
        MPI_Group_free(&parts[i]);
    }
    end(&session);
}

static void beside_world(bool world_starts_first, bool world_ends_first)
{
    if (world_starts_first) {
        MPI_Init(NULL, NULL);
        exercise(MPI_COMM_WORLD);
    }
    struct session session = begin_single();
    exercise(session.comm);
    if (!world_starts_first) {
        MPI_Init(NULL, NULL);
        exercise(MPI_COMM_WORLD);
    }
    if (world_ends_first) {
        MPI_Finalize();
        exercise(session.comm);
        end(&session);
    } else {
        end(&session);
        exercise(MPI_COMM_WORLD);
        MPI_Finalize();
    }
}

static void again(void)
{
    for (int i = 0; i < 3; i++) {
        alone();
    }
}

static void *exercise_often(void *comm)
{
    for (int i = 0; i < ROUNDS; i++) {
        exercise(comm);
    }
    return NULL;
}

static void exercise_in_threads(void)
{
    struct session session = begin("MPI_THREAD_MULTIPLE");
    MPI_Comm comms[THREADS];
    pthread_t threads[THREADS];

    for (int i = 0; i < THREADS; i++) {
        comms[i] = from_group(session.group, "thread");
    }
    for (int i = 0; i < THREADS; i++) {
        require(pthread_create(&threads[i], NULL, exercise_often, comms[i]) == 0, "no thread");
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_free(&comms[i]);
    }
    end(&session);
}

static void threads_after_session(void)
{
    struct session session = begin_single();

    exercise(session.comm);
    exercise_in_threads();
    end(&session);
}

static void threads_after_world(void)
{
    MPI_Init(NULL, NULL);
    exercise(MPI_COMM_WORLD);
    exercise_in_threads();
    MPI_Finalize();
}

/* The root may be done with its broadcasts, and with MPI, before the last rank has begun. */
static void slow_peer(void)
{
    static int data[1 << 14];
    struct session session = begin_single();

    exercise(session.comm);
    if (session.rank == session.ranks - 1) {
        sleep(2);
    }
    for (int count = 1; count <= 1 << 14; count <<= 7) {
        for (int i = 0; i < count; i++) {
            data[i] = session.rank == 0 ? count + i : 0;
        }
        MPI_Request request;
        MPI_Ibcast(data, count, MPI_INT, 0, session.comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int i = 0; i < count; i++) {
            require(data[i] == count + i, "the late broadcast");
        }
    }
    end(&session);
}

/* Ranks that share no communicator may wait for each other's end by other means. */
static void apart(void)
{
    const char *ended = getenv("ZSHARD_TEST_FILE");
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    struct session session;

    require(ended && rank, "no file or no rank");
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session.handle);
    MPI_Group_from_session_pset(session.handle, "mpi://SELF", &session.group);
    session.comm = from_group(session.group, rank);
    exercise(session.comm);
    while (strcmp(rank, "0") != 0 && access(ended, F_OK) != 0) {
        usleep(1000);
    }
    end(&session);
    require(creat(ended, 0600) >= 0, "cannot create the file");
}

/* Open MPI drops these, so they are counted only if zshard passes them on. */
static void empty(void)
{
    struct session session = begin_single();
    int counts[MAX_RANKS] = {0};
    MPI_Request requests[2];
    int in = 0;
    int out = 0;

    require(session.ranks <= MAX_RANKS, "too many ranks");
    MPI_Allreduce_init(&in, &out, 0, MPI_INT, MPI_SUM, session.comm, MPI_INFO_NULL, &requests[0]);
    MPI_Reduce_scatter_init(&in, &out, counts, MPI_INT, MPI_SUM, session.comm, MPI_INFO_NULL,
                            &requests[1]);
    MPI_Startall(2, requests);
    /* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it knows no persistent collectives */
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    end(&session);
}

/* Each start of Open MPI needs its own handles. The mean of three ranks' 1, 4 and 1 is 2. */
static void halves_again(void)
{
    for (int i = 0; i < 3; i++) {
        struct session session = begin_single();
        uint16_t number = session.rank == 1 ? 0x4080 : 0x3f80;

        MPI_Allreduce(MPI_IN_PLACE, &number, 1, MPIX_ZSHARD_BFLOAT16, MPIX_ZSHARD_AVG,
                      session.comm);
        require(number == 0x4000, "the mean");
        require(MPI_Op_f2c(MPI_Op_c2f(MPIX_ZSHARD_AVG)) == MPIX_ZSHARD_AVG, "a live operation");
        end(&session);
    }
}

/* The last rank never arrives. */
static void stall(void)
{
    struct session session = begin_single();
    double sum = 1;

    MPI_Barrier(session.comm);
    while (session.rank == session.ranks - 1) {
        pause();
    }
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, session.comm);
    end(&session);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {{"alone", alone},
                     {"groups", groups},
                     {"again", again},
                     {"halves_again", halves_again},
                     {"threads_after_session", threads_after_session},
                     {"threads_after_world", threads_after_world},
                     {"slow_peer", slow_peer},
                     {"apart", apart},
                     {"empty", empty},
                     {"stall", stall}};

    if (argc == 4 && strcmp(argv[1], "beside_world") == 0) {
        beside_world(strcmp(argv[2], "world_starts") == 0, strcmp(argv[3], "world_ends") == 0);
        return EXIT_SUCCESS;
    }
    for (size_t i = 0; argc == 2 && i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            scenarios[i].run();
            return EXIT_SUCCESS;
        }
    }
    require(false, "no such scenario");
    return EXIT_FAILURE;
}

#endif
