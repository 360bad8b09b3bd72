/* The memory that this process has in use. Unlike its resident size, these do not drift. */
#ifndef TEST_FOOTPRINT_H
#define TEST_FOOTPRINT_H

#include "harness.h"

struct footprint {
    int64_t heap;
    int64_t shared; /* mapped, whichever rank made it */
    int segments;   /* of that */
};

struct footprint footprint_now(void);
struct footprint footprint_since(struct footprint before);

#endif
