/* Debian's Open MPI 5.0 does not install this folder. Its other headers need only this function. */
#ifndef ZS_STAND_IN_PTHREADS_THREADS_H
#define ZS_STAND_IN_PTHREADS_THREADS_H

#include <sched.h>

static inline void opal_thread_yield(void)
{
    sched_yield();
}

#endif
