/* Seeded inputs of each element, whose results the reference can foretell. */
#include "elements.h"

#include <float.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "integers are narrowed by copying their low bytes"
#endif

/* x87 keeps 80 bits in 16 bytes. */
enum { LONG_DOUBLE_VALUE_BYTES = LDBL_MANT_DIG == 64 ? 10 : sizeof(long double) };

static size_t element_bytes(const struct element *element)
{
    switch (element->family) {
    case COMPLEX:
    case REAL_PAIR:
        return 2 * element->width;
    case INTEGER_PAIR:
    case REAL_INT_PAIR:
        return element->width + sizeof(int);
    default:
        return element->width;
    }
}

static void store_integer(unsigned char *to, size_t width, uint64_t value)
{
    memcpy(to, &value, width);
}

static void store_real(unsigned char *to, size_t width, long double value)
{
    if (width == sizeof(float)) {
        memcpy(to, &(float){(float)value}, sizeof(float));
    } else if (width == sizeof(double)) {
        memcpy(to, &(double){(double)value}, sizeof(double));
    } else {
        memcpy(to, &value, sizeof(value));
    }
}

/* Whole numbers, not zero, whose sums and products are exact in any order. */
static int small_number(uint64_t bits)
{
    static const int numbers[] = {-2, -1, 1, 2};

    return numbers[bits % LENGTH(numbers)];
}

/* Without a branch, which no processor could predict. */
static uint64_t choose(bool takes_first, uint64_t first, uint64_t second)
{
    return second ^ ((first ^ second) & -(uint64_t)takes_first);
}

static void fill_element(const struct element *element, uint64_t bits, unsigned char *to)
{
    size_t width = element->width;
    unsigned index = bits >> 8 & 0xff;

    switch (element->family) {
    case SIGNED:
    case UNSIGNED:
        /* Zeros for the logical operations, and values that are true only in their top bit. */
        store_integer(
            to, width,
            choose(bits >> 8 & 3, bits >> 16 | bits << 48, (bits & 1) << (8 * width - 1)));
        break;
    case LOGICAL:
        store_integer(to, width, bits & 1);
        break;
    case REAL:
        /* Full mantissas show any order but the left fold, which zshard promises on one host. */
        store_real(to, width,
                   on_stock || on_many_hosts ? small_number(bits)
                                             : (long double)(int64_t)bits * 0x1p-62L);
        break;
    case COMPLEX:
        /* Products of multiples of 2 + i have no zero part, whose sign would depend on the order.
         */
        store_real(to, width, small_number(bits) * (index % 2 ? 2 : -1));
        store_real(to + width, width, small_number(bits) * (index % 2 ? 1 : 2));
        break;
    case REAL_PAIR:
        store_real(to, width, small_number(bits));
        store_real(to + width, width, small_number(index));
        break;
    case INTEGER_PAIR:
        store_integer(to, width, (uint64_t)(int64_t)small_number(bits));
        store_integer(to + width, sizeof(int), index);
        break;
    case REAL_INT_PAIR:
        store_real(to, width, small_number(bits));
        store_integer(to + width, sizeof(int), index);
        break;
    }
}

/* Runs the statements with "known" as a copy of the element. For the common ones its fields are
 * constants, and a flattened function is then several times as fast. */
#define KNOWING(element, ...)                                                                      \
    if ((element)->family == UNSIGNED && (element)->width == 4) {                                  \
        const struct element known = {.family = UNSIGNED, .width = 4};                             \
        __VA_ARGS__;                                                                               \
    } else if ((element)->family == UNSIGNED && (element)->width == 8) {                           \
        const struct element known = {.family = UNSIGNED, .width = 8};                             \
        __VA_ARGS__;                                                                               \
    } else {                                                                                       \
        const struct element known = *(element);                                                   \
        __VA_ARGS__;                                                                               \
    }

static void fill_elements(const struct element *element, uint64_t seed, unsigned char *to,
                          size_t bytes)
{
    for (size_t at = 0; at < bytes; at += element_bytes(element)) {
        fill_element(element, random_next(&seed), to + at);
    }
}

__attribute__((flatten)) void elements_fill(const struct element *element, uint64_t seed,
                                            void *packed, size_t bytes)
{
    unsigned char *to = packed;

    if (element != NULL) {
        KNOWING(element, fill_elements(&known, seed, to, bytes))
        return;
    }
    for (size_t at = 0; at < bytes; at += sizeof(uint64_t)) {
        uint64_t bits = random_next(&seed);

        if (at + sizeof(bits) <= bytes) {
            memcpy(to + at, &bits, sizeof(bits));
        } else {
            memcpy(to + at, &bits, bytes - at);
        }
    }
}

void elements_clear_padding(const struct element *element, void *packed, size_t bytes)
{
    if (element == NULL || element->width <= LONG_DOUBLE_VALUE_BYTES) {
        return;
    }

    size_t step = element->family == REAL_INT_PAIR ? element_bytes(element) : element->width;

    for (size_t at = 0; at < bytes; at += step) {
        memset((unsigned char *)packed + at + LONG_DOUBLE_VALUE_BYTES, 0,
               element->width - LONG_DOUBLE_VALUE_BYTES);
    }
}
