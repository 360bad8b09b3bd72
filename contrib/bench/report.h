/* Prints results as a table or as CSV. Only rank 0 calls these. */
#ifndef ZS_BENCH_REPORT_H
#define ZS_BENCH_REPORT_H

#include "measure.h"
#include "options.h"

void report_header(const options_t *options, int ranks, bool by_zshard);

/* Comes before the rows of one collective, form, type and operation. */
void report_series(const options_t *options, const call_t *call);

void report_row(const options_t *options, const call_t *call, const result_t *result);

#endif
