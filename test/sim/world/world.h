/*
 * A world runs the real engine and algorithms with simulated ranks in one process. Each rank has
 * its own engine and transport, and runs one function in each of its threads.
 *
 *   world.c      makes the ranks, and at the end checks that all their memory came back
 *   scheduler.c  runs them as coroutines in a seeded order, or as real threads
 *   runtime.c    stands in for Open MPI: settings, communicators, wire-up, messages
 *   host.c       stands in for the host: topology, clock, memory operations
 *   machines.c   places the ranks on machines, with cables between them
 *   transport.c  stands in for UCX's shared memory
 *   net.c        stands in for UCX's messages
 *   timing.c     gives those the times of the network's model
 *   trial.c      makes a call and checks it against model.c
 *   program.c    makes random programs of trials, with sizes from edges.c
 *   step.c       makes a call on memory that other calls share
 *   script.c     runs steps, such as random_script.c draws, and checks them against serial.c
 *   conflicts.c  runs such steps within a program
 *   shortage.c   makes allocations fail
 *   caches.c     counts the cache lines that ranks move, from what accesses.c reports
 *
 * A failure names its world's seed. ZSHARD_SIM_SEED gives that seed to every world, which replays
 * coroutines exactly, and with any other number tries new schedules and programs.
 */
#ifndef ZS_SIM_WORLD_H
#define ZS_SIM_WORLD_H

#include "engine/core/engine.h"
#include "engine/core/post/post.h"
#include "test/sim/world/net.h"
#include "test/sim/world/transport.h"
#include "test/support/unit.h"

typedef enum { ZS_SIM_COROUTINES, ZS_SIM_PTHREADS } zs_sim_mode_t;

/* All zeroes is one host. A string has a letter a rank, and repeats if there are more ranks. */
typedef struct {
    const char *machines; /* from 'a' */
    int ranks_each;       /* or else runs of so many ranks share a machine */
    /* On a machine, only ranks of one letter can map each other. '-' has no address at all. */
    const char *containers;
    bool shuns_containers; /* if the placement is drawn */
} zs_sim_placement_t;

typedef struct {
    int ranks;
    zs_sim_placement_t placement;
    int threads; /* in each rank; 0 means 1 */
    zs_sim_mode_t mode;
    uint64_t seed;
    double tick; /* seconds that pass in each progress */
    /* Changes a rank's settings from the defaults. It may use zs_sim_seed(). */
    void (*tune)(int rank, zs_settings_t *settings);
    zs_network_t network; /* the ranks' model of it; if zero, the seed draws one */
    const char *may_say;  /* a message fails the test unless it contains this */
    const char *may_also_say;
    bool may_leak;        /* otherwise memory left mapped, or a message unread, fails the test */
    bool maps_at_start;   /* as in MPI_Init; otherwise as with Sessions, in a team's first call */
    bool has_small_bases; /* with no room for staging */
    /* Where a rank is bound. NULL if none is. */
    zs_locality_t (*locality)(int rank);
    bool is_calm;   /* coroutines take equal turns */
    bool has_cores; /* ranks are not crowded, so they spin, and may feed each other's posts */
    bool is_prompt; /* messages arrive in the receiver's next progress */
    bool is_timed;  /* or else when the network's model has them; such a world is calm */
    bool is_eager;  /* every send is, which is the worst case for the receiver's memory */
    /* May change each message as it is sent. Returns its length. */
    size_t (*tamper)(char *message, size_t bytes);
    const void *argument;
    const char *name; /* for a failure's message, if the seed does not tell the world apart */
} zs_sim_config_t;

/* One rank's handle to a communicator. */
typedef struct {
    zs_team_t *team;
    int rank, ranks;
    struct zs_sim_group *group;
    struct zs_sim_process *process;
} zs_sim_comm_t;

typedef struct zs_sim_process {
    zs_settings_t settings;
    zs_tl_t *tl;
    zs_sim_faults_t *faults;
    atomic_bool fails_exchange, is_dead;
    void *_Atomic address; /* on the network, once published */
    size_t address_bytes;
    atomic_int warnings_of_unmapped; /* which are not among its messages */
    atomic_int exchanges;            /* that it has begun, in wire-ups */
    unsigned media;                  /* of its network */
    atomic_int ended_threads;
    atomic_bool has_ended;
    atomic_int job_endings;  /* that the engine asked for; the world goes on */
    _Atomic uint64_t leaves; /* of calls from the guard */
    zs_engine_t *engine;
    zs_sim_comm_t *world;
    struct zs_sim_message *_Atomic messages;
} zs_sim_process_t;

/* One thread of one rank. */
typedef struct {
    int rank, ranks, thread;
    zs_sim_process_t *process;
    zs_sim_comm_t *world;
    const void *argument;
    uint64_t random;   /* for zs_test_random(); differs between actors */
    size_t bytes_read; /* by kernels and by streaming copies */
    bool has_unfenced_stores;
    int barriers;
} zs_sim_actor_t;

/* A call as the runtime sees it. Every posted call lies in one of these. */
typedef struct {
    zs_call_t call;
    atomic_bool is_complete;
    atomic_bool is_pending; /* the program has yet to see it complete */
    uint64_t leave_number;  /* numbers the calls of a process as they leave the guard */
} zs_sim_request_t;

typedef void zs_sim_body_fn(zs_sim_actor_t *self);

/* Runs `body` in every actor. One that has returned makes progress only for calls that it has left.
 */
void zs_sim_run(const zs_sim_config_t *config, zs_sim_body_fn *body);

/* A new case of the suite, whose worlds draw a placement of several hosts unless they have one. */
TCase *zs_sim_across_hosts(Suite *suite);

/* The rest is for use while a world runs. */

uint64_t zs_sim_seed(void);
zs_sim_process_t *zs_sim_process(int rank);
zs_sim_actor_t *zs_sim_self(void);
int zs_sim_machine_of(int rank);
int zs_sim_machines(void);
/* Whether the placement has several machines, or containers. */
bool zs_sim_has_hosts(void);
_Noreturn void zs_sim_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define ZS_SIM_REQUIRE(condition, ...) ((condition) ? (void)0 : zs_sim_fail(__VA_ARGS__))

/* Sets this world's `may_leak`. The second also works once it has ended. */
void zs_sim_allow_leaks(void);
bool zs_sim_allows_leaks(void);

/* Lets other actors run. Too many of these while no call ends are a hang, and fail the test. */
void zs_sim_yield(void);
/* For whenever the engine returns: another rank or thread may then read what it wrote. */
void zs_sim_require_fence(void);
/* Tells the scheduler that the world does not hang. */
void zs_sim_note_completion(void);
/* Open MPI's progress: the engine's, and a yield. */
void zs_sim_progress(void);

/* Waits for the same thread of all ranks, outside MPI: the engine makes no progress. */
void zs_sim_meet(void);
/* The same, but a rank makes progress while others may need it for a call that it has left. */
void zs_sim_meet_but_stand_in(void);
/* The clock moves only by this, by the engine's own sleeps, and a little while the guard waits. */
void zs_sim_pass_time(double seconds);
/* Gives this rank's engine the time and the progress that it needs to return unused memory. */
void zs_sim_idle(void);
/* How many of this rank's messages contain `text`. */
int zs_sim_said(const char *text);
/* The same of all ranks' messages. */
int zs_sim_all_said(const char *text);

/*
 * Local. All members pass the same `id`, which is positive and new, and the same world ranks, or
 * NULL for the first `ranks`. Returns NULL on a rank that is not among them.
 */
zs_sim_comm_t *zs_sim_comm_open(int id, const int *members, int ranks);
void zs_sim_comm_close(zs_sim_comm_t *comm);

/* A well-stirred function of both numbers, for deriving one seed from another. */
static inline uint64_t zs_sim_mix(uint64_t seed, uint64_t number)
{
    uint64_t mixed = (seed ^ seed >> 29) * UINT64_C(0xbf58476d1ce4e5b9) +
                     (number + 1) * UINT64_C(0x9e3779b97f4a7c15);

    mixed = (mixed ^ mixed >> 32) * UINT64_C(0x94d049bb133111eb);
    return mixed ^ mixed >> 31;
}

#endif
