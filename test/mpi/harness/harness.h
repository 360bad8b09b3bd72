/* The frame of the MPI tests: named cases, checks, and a way for ranks to meet without MPI. */
#ifndef TEST_HARNESS_H
#define TEST_HARNESS_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof(*(array))))

enum { KIB = 1 << 10, MIB = 1 << 20, MAX_RANKS = 64 };

extern int world_rank, world_size;

/* zshard is not selected: only legal programs run, and nothing may be counted as served. */
extern bool on_stock;

/* The ranks are on several hosts, or cannot all map each other, which comes to the same. */
extern bool on_many_hosts;

/* Shared by all ranks, and removed after the job. */
extern const char *job_folder;

/* A case is passed over where its needs are not met. */
enum { ANYWHERE = 0, NEEDS_ZSHARD = 1, NEEDS_PEERS = 2, NEEDS_STAND_IN = 4 };

void case_register(const char *name, unsigned needs, void (*run)(void));

/* Defines the case that the command line calls "group.name". */
#define CASE(group, name, needs)                                                                   \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        case_register(#group "." #name, needs, name);                                              \
    }                                                                                              \
    static void name(void)

/* A failed check fails the job at its end: stopping now would hang the other ranks. */
__attribute__((format(printf, 4, 5))) bool check_at(const char *file, int line, bool holds,
                                                    const char *format, ...);

#define CHECK_THAT(holds, ...) check_at(__FILE__, __LINE__, holds, __VA_ARGS__)
#define CHECK(holds) CHECK_THAT(holds, "%s", #holds)

/* Follows the case's name in its later failures. */
__attribute__((format(printf, 1, 2))) void case_detail(const char *format, ...);

/* The number in an environment variable, if it is set. */
int setting_or(const char *variable, int otherwise);

/* Ends the job when the test itself cannot go on. */
_Noreturn void die(const char *what);

/* Zeroed host memory for the test's own use; never NULL. */
void *allocate(size_t bytes);

/* SplitMix64 (Steele, Lea and Flood): the same on every platform, and neighbouring seeds give
 * unrelated sequences. */
static inline uint64_t random_next(uint64_t *state)
{
    *state += 0x9e3779b97f4a7c15U;

    uint64_t bits = *state;

    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

int random_below(uint64_t *state, int limit);
void random_order(uint64_t seed, int *order, int count);

/* Lets Open MPI's progress engine, and then other ranks, run once. */
void progress(void);

/* Falls behind the other ranks, in progress. That makes a race likely; no result depends on it. */
void lag(void);

/* The ranks of MPI_COMM_WORLD meet through a shared file, so that no test relies on the
 * collectives that it tests, or on a delay, to put events in order. Test hosts share the file too,
 * since they share a kernel. */
void meet_open(const char *folder);
void meet_arrive(void);
bool meet_is_complete(void);
void meet_outside_mpi(void);
void meet_in_progress(void);

/* Encloses what a rank does in its turn, while those of other turns stay outside MPI. */
void turn_begin(int turn);
void turn_end(int turn, int turns);

#endif
