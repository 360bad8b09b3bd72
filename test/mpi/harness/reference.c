#include "reference.h"

#include <float.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "integers are widened and narrowed by copying their low bytes"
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

static uint64_t load_integer(const unsigned char *from, size_t width, bool is_signed)
{
    uint64_t value = is_signed && (from[width - 1] & 0x80) ? UINT64_MAX : 0;

    memcpy(&value, from, width);
    return value;
}

static void store_integer(unsigned char *to, size_t width, uint64_t value)
{
    memcpy(to, &value, width);
}

/* Runs the statements with "real" naming the floating type of that width. */
#define WITH_REAL(width, ...)                                                                      \
    if ((width) == sizeof(float)) {                                                                \
        typedef float real;                                                                        \
        __VA_ARGS__;                                                                               \
    } else if ((width) == sizeof(double)) {                                                        \
        typedef double real;                                                                       \
        __VA_ARGS__;                                                                               \
    } else {                                                                                       \
        typedef long double real;                                                                  \
        __VA_ARGS__;                                                                               \
    }

static long double load_real(const unsigned char *from, size_t width)
{
    long double value;

    WITH_REAL(width, real narrow; memcpy(&narrow, from, sizeof(narrow)); value = narrow)
    return value;
}

static void store_real(unsigned char *to, size_t width, long double value)
{
    WITH_REAL(width, real narrow = (real)value; memcpy(to, &narrow, sizeof(narrow)))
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

__attribute__((flatten)) void reference_fill(const struct element *element, uint64_t seed,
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

static uint64_t combine_integers(enum operation operation, uint64_t a, uint64_t b, bool is_signed)
{
    bool less = is_signed ? (int64_t)a < (int64_t)b : a < b;

    switch (operation) {
    case SUM:
        return a + b;
    case PROD:
        return a * b;
    case MAX:
        return less ? b : a;
    case MIN:
        return less ? a : b;
    case LAND:
        return a && b;
    case LOR:
        return a || b;
    case LXOR:
        return !a != !b;
    case BAND:
        return a & b;
    case BOR:
        return a | b;
    default:
        return a ^ b;
    }
}

static void fold_real(enum operation operation, size_t width, unsigned char *left,
                      const unsigned char *right)
{
    long double a = load_real(left, width);
    long double b = load_real(right, width);

    if (operation == MAX || operation == MIN) {
        store_real(left, width, (a < b) == (operation == MAX) ? b : a);
        return;
    }
    /* In the element's own type: a wider result would be rounded twice. */
    WITH_REAL(width,
              store_real(left, width, operation == SUM ? (real)a + (real)b : (real)a * (real)b))
}

static void fold_complex(enum operation operation, size_t width, unsigned char *left,
                         const unsigned char *right)
{
    long double a = load_real(left, width);
    long double b = load_real(left + width, width);
    long double c = load_real(right, width);
    long double d = load_real(right + width, width);

    store_real(left, width, operation == SUM ? a + c : a * c - b * d);
    store_real(left + width, width, operation == SUM ? b + d : a * d + b * c);
}

static long double pair_value(const struct element *element, const unsigned char *pair)
{
    return element->family == INTEGER_PAIR ? (int64_t)load_integer(pair, element->width, true)
                                           : load_real(pair, element->width);
}

static long double pair_index(const struct element *element, const unsigned char *pair)
{
    const unsigned char *index = pair + element->width;

    return element->family == REAL_PAIR ? load_real(index, element->width)
                                        : (int64_t)load_integer(index, sizeof(int), true);
}

static void fold_pair(const struct element *element, enum operation operation, unsigned char *left,
                      const unsigned char *right)
{
    long double a = pair_value(element, left);
    long double b = pair_value(element, right);

    if (a == b ? pair_index(element, right) < pair_index(element, left)
               : (a < b) == (operation == MAXLOC)) {
        memcpy(left, right, element_bytes(element));
    }
}

static void fold_element(const struct element *element, enum operation operation,
                         unsigned char *left, const unsigned char *right)
{
    size_t width = element->width;
    bool is_signed = element->family == SIGNED;

    if (operation == MAXLOC || operation == MINLOC) {
        fold_pair(element, operation, left, right);
    } else if (element->family == REAL) {
        fold_real(operation, width, left, right);
    } else if (element->family == COMPLEX) {
        fold_complex(operation, width, left, right);
    } else {
        store_integer(left, width,
                      combine_integers(operation, load_integer(left, width, is_signed),
                                       load_integer(right, width, is_signed), is_signed));
    }
}

/* A byte is the map x -> scale * x + shift (mod 16), with an odd scale so that no rank's part is
 * lost. Composing maps is associative, as MPI requires, but not commutative. */
static unsigned char compose(unsigned left, unsigned right)
{
    unsigned scale = left >> 4 | 1;

    return (unsigned char)(scale * (right >> 4 | 1) << 4 | ((scale * right + left) & 0xf));
}

static void fold_elements(const struct element *element, enum operation operation,
                          unsigned char *left, const unsigned char *right, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += element_bytes(element)) {
        fold_element(element, operation, left + at, right + at);
    }
}

__attribute__((flatten)) void reference_fold(const struct element *element,
                                             enum operation operation, void *left,
                                             const void *right, size_t bytes)
{
    unsigned char *a = left;
    const unsigned char *b = right;

    if (element != NULL) {
        KNOWING(element, fold_elements(&known, operation, a, b, bytes))
    } else if (operation == USER_ORDERED) {
        for (size_t at = 0; at < bytes; at++) {
            a[at] = compose(a[at], b[at]);
        }
    } else {
        for (size_t at = 0; at < bytes; at++) {
            a[at] += b[at];
        }
    }
}

void reference_clear_padding(const struct element *element, void *packed, size_t bytes)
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
