/* Seeded random numbers, so that each rank can work out what the others sent. */
#include "harness.h"

/* SplitMix64 (Steele, Lea and Flood): neighbouring seeds give unrelated sequences. */
uint64_t random_next(uint64_t *state)
{
    *state += 0x9e3779b97f4a7c15U;

    uint64_t bits = *state;

    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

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
