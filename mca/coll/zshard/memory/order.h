/*
 * memory/ copies and reduces bytes. This is which operand a maximum or minimum selects, for numbers
 * and for vectors, on the host and on a device. The first NaN wins, and otherwise the last of equal
 * numbers, such as two zeros. The CPUs' own instructions disagree about both.
 */
#ifndef ZS_MEMORY_ORDER_H
#define ZS_MEMORY_ORDER_H

/* isnan() takes neither vectors nor integers. */
#define ZS_IS_NAN(a) ((a) != (a))

#define ZS_MAX_IS_LEFT(a, b) (((a) > (b)) | ZS_IS_NAN(a))
#define ZS_MIN_IS_LEFT(a, b) (((a) < (b)) | ZS_IS_NAN(a))

#endif
