/* Device memory that only Open MPI knows: see test/versions/foreign_memory.c. */
#ifndef TEST_FOREIGN_H
#define TEST_FOREIGN_H

#include <stddef.h>

#define FOREIGN_BYTES ((size_t)1 << 30)

/* Only where that library is preloaded. NULL if the memory is used up; it is never used again. */
__attribute__((weak)) void *foreign_allocate(size_t bytes);

/* There, makes it the memory of --memory=plain. */
void foreign_offer(void);

#endif
