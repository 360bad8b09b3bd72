/* What the benchmarks report of their samples. */
#ifndef ZS_BENCH_MEDIAN_H
#define ZS_BENCH_MEDIAN_H

#include <stdlib.h>

static inline int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;

    return (a > b) - (a < b);
}

/* Sorts them. */
static inline double median_of(double *samples, int count)
{
    qsort(samples, (size_t)count, sizeof *samples, compare_doubles);
    return samples[count / 2];
}

#endif
