/* Debian's Open MPI 5.0 does not install this folder. Its other headers need only these names. */
#ifndef ZS_STAND_IN_PTHREADS_TSD_H
#define ZS_STAND_IN_PTHREADS_TSD_H

#include <pthread.h>

typedef pthread_key_t opal_tsd_key_t;

#define opal_tsd_get(key, value) (*(value) = pthread_getspecific(key))

#endif
