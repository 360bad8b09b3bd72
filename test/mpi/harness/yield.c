/* Takes the place of the C library's function, for Open MPI and zshard too. A core whose ranks all
 * yield looks busy to Linux, so it is given no rank that has work to do. Beside other tests, a rank
 * that has long yielded in vain therefore naps. */
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { YIELDS_BEFORE_NAPS = 16, YIELDS_A_NAP = 5 };

/* In nanoseconds. A poll that finds nothing is shorter than the least work. */
enum { LEAST_WORK = 20000, NAP = 50000 };

static bool may_nap;

/* Tests that run alone may count a rank's sleeps. */
__attribute__((constructor)) static void choose_whether_to_nap(void)
{
    may_nap = getenv("ZSHARD_TEST_ALONE") == NULL;
}

static int64_t now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

int sched_yield(void)
{
    static _Thread_local int64_t returned_at;
    static _Thread_local uint64_t in_vain;

    in_vain = now() - returned_at < LEAST_WORK ? in_vain + 1 : 0;
    if (may_nap && in_vain > YIELDS_BEFORE_NAPS && in_vain % YIELDS_A_NAP == 0) {
        nanosleep(&(struct timespec){.tv_nsec = NAP}, NULL);
    } else {
        syscall(SYS_sched_yield);
    }
    returned_at = now();
    return 0;
}
