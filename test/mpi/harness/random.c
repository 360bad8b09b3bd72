/* Seeded random numbers, so that each rank can work out what the others sent. */
#include "harness.h"

int random_below(uint64_t *state, int limit)
{
    return (int)(random_next(state) % (uint64_t)limit);
}

void random_order(uint64_t seed, int *order, int count)
{
    for (int i = 0; i < count; i++) {
        int other = random_below(&seed, i + 1);

        order[i] = i;
        order[i] = order[other];
        order[other] = i;
    }
}
