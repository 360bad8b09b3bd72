/* component/base/ serves all its rooms. This reads times and bandwidths as users write them. */
#ifndef ZS_COMPONENT_BASE_QUANTITIES_H
#define ZS_COMPONENT_BASE_QUANTITIES_H

#include <stdbool.h>

/* ZS_DEFAULT_NETWORK, as its parameters show it. */
#define ZS_DEFAULT_LATENCY_TEXT "2.5us"
#define ZS_DEFAULT_OVERHEAD_TEXT "250ns"
#define ZS_DEFAULT_BANDWIDTH_TEXT "400Gbit/s"

/* Each is false unless the whole text is such a value. All spellings of one give the same bits. */
bool zs_read_number(const char *text, double *number);
bool zs_read_time(const char *text, double *seconds);
bool zs_read_bandwidth(const char *text, double *bytes_a_second);

#endif
