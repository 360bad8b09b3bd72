/* GCC may copy a union with a long double through the x87, and so lose six bytes of a quad. */
#ifndef __clang__
#pragma GCC optimize("no-tree-sra", "fp-contract=off")
#endif

#include "test/support/reference.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "memory/quad.h"
#include "test/support/random.h"

/* An element is one number, or two: a complex number's parts, or a pair's value and index. */
typedef struct {
    zs_type_t first, second;
} parts_t;

static bool is_integer(zs_type_t type)
{
    return type <= ZS_TYPE_UINT64;
}

static bool is_complex(zs_type_t type)
{
    return type >= ZS_TYPE_FLOAT16_COMPLEX && type <= ZS_TYPE_QUAD_COMPLEX;
}

static bool is_pair(zs_type_t type)
{
    return type >= ZS_TYPE_SHORT_INT && type <= ZS_TYPE_DOUBLE_DOUBLE;
}

static parts_t parts_of(zs_type_t type)
{
    static const parts_t parts[ZS_TYPE_COUNT] = {
        [ZS_TYPE_FLOAT16_COMPLEX] = {ZS_TYPE_FLOAT16, ZS_TYPE_FLOAT16},
        [ZS_TYPE_FLOAT_COMPLEX] = {ZS_TYPE_FLOAT, ZS_TYPE_FLOAT},
        [ZS_TYPE_DOUBLE_COMPLEX] = {ZS_TYPE_DOUBLE, ZS_TYPE_DOUBLE},
        [ZS_TYPE_LONG_DOUBLE_COMPLEX] = {ZS_TYPE_LONG_DOUBLE, ZS_TYPE_LONG_DOUBLE},
        [ZS_TYPE_QUAD_COMPLEX] = {ZS_TYPE_QUAD, ZS_TYPE_QUAD},
        [ZS_TYPE_SHORT_INT] = {ZS_TYPE_INT16, ZS_TYPE_INT32},
        [ZS_TYPE_INT_INT] = {ZS_TYPE_INT32, ZS_TYPE_INT32},
        [ZS_TYPE_LONG_INT] = {sizeof(long) == 8 ? ZS_TYPE_INT64 : ZS_TYPE_INT32, ZS_TYPE_INT32},
        [ZS_TYPE_FLOAT_INT] = {ZS_TYPE_FLOAT, ZS_TYPE_INT32},
        [ZS_TYPE_DOUBLE_INT] = {ZS_TYPE_DOUBLE, ZS_TYPE_INT32},
        [ZS_TYPE_LONG_DOUBLE_INT] = {ZS_TYPE_LONG_DOUBLE, ZS_TYPE_INT32},
        [ZS_TYPE_FLOAT_FLOAT] = {ZS_TYPE_FLOAT, ZS_TYPE_FLOAT},
        [ZS_TYPE_DOUBLE_DOUBLE] = {ZS_TYPE_DOUBLE, ZS_TYPE_DOUBLE},
    };
    return is_complex(type) || is_pair(type) ? parts[type] : (parts_t){type, ZS_TYPE_OTHER};
}

static size_t size_of(zs_type_t type)
{
    static const size_t numbers[ZS_TYPE_COUNT] = {
        [ZS_TYPE_INT8] = 1,
        [ZS_TYPE_UINT8] = 1,
        [ZS_TYPE_INT16] = 2,
        [ZS_TYPE_UINT16] = 2,
        [ZS_TYPE_INT32] = 4,
        [ZS_TYPE_UINT32] = 4,
        [ZS_TYPE_INT64] = 8,
        [ZS_TYPE_UINT64] = 8,
        [ZS_TYPE_FLOAT16] = 2,
        [ZS_TYPE_BFLOAT16] = 2,
        [ZS_TYPE_FLOAT] = sizeof(float),
        [ZS_TYPE_DOUBLE] = sizeof(double),
        [ZS_TYPE_LONG_DOUBLE] = sizeof(long double),
        [ZS_TYPE_QUAD] = sizeof(zs_quad_t),
    };
    parts_t parts = parts_of(type);

    return numbers[parts.first] + numbers[parts.second];
}

bool zs_reference_defines(zs_type_t type, zs_op_t op)
{
    if (is_integer(type)) {
        return op <= ZS_OP_BXOR;
    }
    if (is_complex(type)) {
        return op == ZS_OP_SUM || op == ZS_OP_PROD;
    }
    if (is_pair(type)) {
        return op == ZS_OP_MAXLOC || op == ZS_OP_MINLOC;
    }
    return type != ZS_TYPE_OTHER && op <= ZS_OP_PROD;
}

enum { HALF_SIGN = 0x8000, HALF_NAN = 0x7fc0 };

static bool is_half(zs_type_t type)
{
    return type == ZS_TYPE_FLOAT16 || type == ZS_TYPE_BFLOAT16;
}

static unsigned half_infinity(zs_type_t type)
{
    return type == ZS_TYPE_FLOAT16 ? 0x7c00 : 0x7f80;
}

/* Infinity counts as the next power of two here, which is how IEEE 754 decides on overflow. */
static double work_out_magnitude(zs_type_t type, unsigned bits)
{
    unsigned steps = type == ZS_TYPE_FLOAT16 ? 1024 : 128;
    unsigned exponent = bits / steps;
    double unit = type == ZS_TYPE_FLOAT16 ? 0x1p-24 : 0x1p-133;

    if (exponent == 0) {
        return bits * unit;
    }
    for (exponent--; exponent >= 64; exponent -= 64) {
        unit *= 0x1p64;
    }
    return (steps + bits % steps) * unit * (double)(UINT64_C(1) << exponent);
}

static double magnitudes[2][HALF_SIGN];

__attribute__((constructor)) static void tabulate_magnitudes(void)
{
    for (unsigned bits = 0; bits < HALF_SIGN; bits++) {
        magnitudes[0][bits] = work_out_magnitude(ZS_TYPE_FLOAT16, bits);
        magnitudes[1][bits] = work_out_magnitude(ZS_TYPE_BFLOAT16, bits);
    }
}

static double half_magnitude(zs_type_t type, unsigned bits)
{
    return magnitudes[type != ZS_TYPE_FLOAT16][bits];
}

float zs_reference_half_value(zs_type_t type, uint16_t half)
{
    unsigned bits = half % HALF_SIGN;
    if (bits > half_infinity(type)) {
        return NAN;
    }
    float magnitude = bits == half_infinity(type) ? INFINITY : (float)half_magnitude(type, bits);
    return half >= HALF_SIGN ? -magnitude : magnitude;
}

uint16_t zs_reference_nearest_half(zs_type_t type, double value)
{
    double magnitude = value < 0 ? -value : value;
    unsigned below = 0;
    unsigned above = half_infinity(type);

    if (isnan(value)) {
        return HALF_NAN;
    }
    while (above - below > 1) {
        unsigned middle = (below + above) / 2;
        bool is_below = half_magnitude(type, middle) <= magnitude;
        below = is_below ? middle : below;
        above = is_below ? above : middle;
    }
    double tie = (half_magnitude(type, below) + half_magnitude(type, above)) / 2;
    bool goes_up = magnitude == tie ? above % 2 == 0 : magnitude > tie;
    return (uint16_t)((signbit(value) ? HALF_SIGN : 0) + (goes_up ? above : below));
}

typedef union {
    int8_t i8;
    uint8_t u8;
    int16_t i16;
    uint16_t u16;
    int32_t i32;
    uint32_t u32;
    int64_t i64;
    uint64_t u64;
    float f;
    double d;
    long double ld;
    zs_quad_t q;
    char spare[32]; /* passed in memory, or GCC remarks on an old ABI change */
} number_t;

static number_t load(zs_type_t type, const char *from)
{
    number_t number = {.ld = 0};
    memcpy(&number, from, size_of(type));
    return number;
}

static size_t significant_bytes(zs_type_t type)
{
    return type == ZS_TYPE_LONG_DOUBLE && LDBL_MANT_DIG == 64 ? 10 : size_of(type);
}

static void store(zs_type_t type, char *to, number_t number)
{
    memset(to, 0, size_of(type));
    memcpy(to, &number, significant_bytes(type));
}

static bool is_less(zs_type_t type, number_t a, number_t b)
{
    switch (type) {
    case ZS_TYPE_INT8:
        return a.i8 < b.i8;
    case ZS_TYPE_UINT8:
        return a.u8 < b.u8;
    case ZS_TYPE_INT16:
        return a.i16 < b.i16;
    case ZS_TYPE_UINT16:
        return a.u16 < b.u16;
    case ZS_TYPE_INT32:
        return a.i32 < b.i32;
    case ZS_TYPE_UINT32:
        return a.u32 < b.u32;
    case ZS_TYPE_INT64:
        return a.i64 < b.i64;
    case ZS_TYPE_UINT64:
        return a.u64 < b.u64;
    case ZS_TYPE_FLOAT:
        return a.f < b.f;
    case ZS_TYPE_DOUBLE:
        return a.d < b.d;
    case ZS_TYPE_QUAD:
        return a.q < b.q;
    default:
        return a.ld < b.ld;
    }
}

static bool is_nan(zs_type_t type, number_t a)
{
    return type == ZS_TYPE_FLOAT    ? isnan(a.f)
           : type == ZS_TYPE_DOUBLE ? isnan(a.d)
           : type == ZS_TYPE_QUAD   ? isnan((long double)a.q)
                                    : type == ZS_TYPE_LONG_DOUBLE && isnan(a.ld);
}

static uint64_t widen(size_t size, number_t a)
{
    return size == 1 ? a.u8 : size == 2 ? a.u16 : size == 4 ? a.u32 : a.u64;
}

static number_t truncate_to(size_t size, uint64_t a)
{
    return size == 1   ? (number_t){.u8 = (uint8_t)a}
           : size == 2 ? (number_t){.u16 = (uint16_t)a}
           : size == 4 ? (number_t){.u32 = (uint32_t)a}
                       : (number_t){.u64 = a};
}

static uint64_t combine_bits(zs_op_t op, uint64_t a, uint64_t b)
{
    switch (op) {
    case ZS_OP_SUM:
        return a + b;
    case ZS_OP_PROD:
        return a * b;
    case ZS_OP_LAND:
        return a && b;
    case ZS_OP_LOR:
        return a || b;
    case ZS_OP_LXOR:
        return !a != !b;
    case ZS_OP_BAND:
        return a & b;
    case ZS_OP_BOR:
        return a | b;
    default:
        return a ^ b;
    }
}

/* Out of line, so that a product is rounded before it is added to anything. */
static __attribute__((noinline)) number_t combine(zs_type_t type, zs_op_t op, number_t a,
                                                  number_t b)
{
    if ((op == ZS_OP_MAX || op == ZS_OP_MIN) && (is_nan(type, a) || is_nan(type, b))) {
        return is_nan(type, a) ? a : b;
    }
    if (op == ZS_OP_MAX) {
        return is_less(type, b, a) ? a : b;
    }
    if (op == ZS_OP_MIN) {
        return is_less(type, a, b) ? a : b;
    }
    if (is_integer(type)) {
        size_t size = size_of(type);
        return truncate_to(size, combine_bits(op, widen(size, a), widen(size, b)));
    }
    if (type == ZS_TYPE_FLOAT) {
        a.f = op == ZS_OP_SUM ? a.f + b.f : a.f * b.f;
    } else if (type == ZS_TYPE_DOUBLE) {
        a.d = op == ZS_OP_SUM ? a.d + b.d : a.d * b.d;
    } else if (type == ZS_TYPE_QUAD) {
        a.q = op == ZS_OP_SUM ? a.q + b.q : a.q * b.q;
    } else {
        a.ld = op == ZS_OP_SUM ? a.ld + b.ld : a.ld * b.ld;
    }
    return a;
}

static number_t real_of(zs_type_t type, long double value)
{
    number_t number = {.ld = value};
    if (is_half(type)) {
        number.u16 = zs_reference_nearest_half(type, (float)value);
    } else if (type == ZS_TYPE_FLOAT) {
        number.f = (float)value;
    } else if (type == ZS_TYPE_DOUBLE) {
        number.d = (double)value;
    } else if (type == ZS_TYPE_QUAD) {
        number.q = value;
    }
    return number;
}

static void combine_complex(zs_type_t part, zs_op_t op, number_t a[2], const number_t b[2])
{
    if (op == ZS_OP_SUM) {
        a[0] = combine(part, op, a[0], b[0]);
        a[1] = combine(part, op, a[1], b[1]);
        return;
    }
    number_t negated = combine(part, op, combine(part, op, a[1], b[1]), real_of(part, -1));
    number_t real = combine(part, ZS_OP_SUM, combine(part, op, a[0], b[0]), negated);
    a[1] = combine(part, ZS_OP_SUM, combine(part, op, a[0], b[1]), combine(part, op, a[1], b[0]));
    a[0] = real;
}

static void combine_pairs(parts_t parts, zs_op_t op, number_t a[2], const number_t b[2])
{
    bool larger = is_less(parts.first, a[0], b[0]);
    bool smaller = is_less(parts.first, b[0], a[0]);
    bool wins =
        larger || smaller ? larger == (op == ZS_OP_MAXLOC) : is_less(parts.second, b[1], a[1]);
    if (is_nan(parts.first, a[0]) != is_nan(parts.first, b[0]) ? is_nan(parts.first, b[0]) : wins) {
        a[0] = b[0];
        a[1] = b[1];
    }
}

static void combine_element(zs_type_t type, zs_op_t op, char *left, const char *right)
{
    parts_t parts = parts_of(type);
    size_t split = size_of(parts.first);
    number_t a[2] = {load(parts.first, left), load(parts.second, left + split)};
    number_t b[2] = {load(parts.first, right), load(parts.second, right + split)};
    if (is_complex(type)) {
        combine_complex(parts.first, op, a, b);
    } else if (is_pair(type)) {
        combine_pairs(parts, op, a, b);
    } else {
        a[0] = combine(type, op, a[0], b[0]);
    }
    store(parts.first, left, a[0]);
    store(parts.second, left + split, a[1]);
}

#define ADD_EACH(type)                                                                             \
    for (size_t at = 0; at < bytes; at += sizeof(type)) {                                          \
        type a, b;                                                                                 \
        memcpy(&a, (char *)left + at, sizeof a);                                                   \
        memcpy(&b, (const char *)right + at, sizeof b);                                            \
        a += b;                                                                                    \
        memcpy((char *)left + at, &a, sizeof a);                                                   \
    }

/* Tests make gigabytes of these sums, so they have loops that the compiler can vectorise. */
void zs_reference_accumulate(zs_type_t type, zs_op_t op, void *left, const void *right,
                             size_t bytes)
{
    size_t size = size_of(type);

    if (op == ZS_OP_SUM && is_integer(type) && size == sizeof(uint32_t)) {
        ADD_EACH(uint32_t)
    } else if (op == ZS_OP_SUM && is_integer(type) && size == sizeof(uint64_t)) {
        ADD_EACH(uint64_t)
    } else if (op == ZS_OP_SUM && type == ZS_TYPE_FLOAT) {
        ADD_EACH(float)
    } else if (op == ZS_OP_SUM && type == ZS_TYPE_DOUBLE) {
        ADD_EACH(double)
    } else {
        for (size_t at = 0; at < bytes; at += size) {
            combine_element(type, op, (char *)left + at, (const char *)right + at);
        }
    }
}

static void fold_halves(zs_type_t type, zs_op_t op, char *out, const void *const *in, int inputs,
                        size_t at)
{
    zs_type_t format = parts_of(type).first;
    size_t parts = is_complex(type) ? 2 : 1;
    float total[2] = {0};

    for (int i = 0; i < inputs; i++) {
        float next[2] = {0};
        for (size_t part = 0; part < parts; part++) {
            number_t half = load(format, (const char *)in[i] + at + 2 * part);
            (i == 0 ? total : next)[part] = zs_reference_half_value(format, half.u16);
        }
        if (i > 0) {
            combine_element(is_complex(type) ? ZS_TYPE_FLOAT_COMPLEX : ZS_TYPE_FLOAT, op,
                            (char *)total, (const char *)next);
        }
    }
    for (size_t part = 0; part < parts; part++) {
        store(format, out + at + 2 * part, real_of(format, total[part]));
    }
}

void zs_reference_fold(zs_type_t type, zs_op_t op, char *out, const void *const *in, int inputs,
                       size_t count)
{
    size_t size = size_of(type);

    for (size_t at = 0; at < count * size; at += size) {
        if (is_half(parts_of(type).first)) {
            fold_halves(type, op, out, in, inputs, at);
            continue;
        }
        memcpy(out + at, (const char *)in[0] + at, size);
        for (int i = 1; i < inputs; i++) {
            combine_element(type, op, out + at, (const char *)in[i] + at);
        }
    }
}

static uint64_t most_negative(size_t size)
{
    return widen(size, truncate_to(size, UINT64_MAX)) / 2 + 1;
}

/* Quotients and remainders are summed apart, so that neither needs more bits than the mean. */
static number_t mean_of_integers(zs_type_t type, const void *const *in, int inputs, size_t at,
                                 int divisor)
{
    size_t size = size_of(type);
    uint64_t quotients = 0;
    int64_t remainders = 0;

    for (int i = 0; i < inputs; i++) {
        number_t a = load(type, (const char *)in[i] + at);
        int64_t sign = is_less(type, a, truncate_to(size, 0)) ? -1 : 1;
        uint64_t magnitude = sign < 0 ? 2 * most_negative(size) - widen(size, a) : widen(size, a);
        quotients += (uint64_t)sign * (magnitude / (uint64_t)divisor);
        remainders += sign * (int64_t)(magnitude % (uint64_t)divisor);
    }
    uint64_t floor = quotients + (uint64_t)(remainders / divisor) - (remainders % divisor < 0);
    bool is_negative = is_less(type, truncate_to(size, floor), truncate_to(size, 0));
    return truncate_to(size, floor + (is_negative && remainders % divisor != 0));
}

static number_t divide(zs_type_t type, number_t a, number_t b)
{
    if (type == ZS_TYPE_FLOAT) {
        a.f /= b.f;
    } else if (type == ZS_TYPE_DOUBLE) {
        a.d /= b.d;
    } else if (type == ZS_TYPE_QUAD) {
        a.q /= b.q;
    } else {
        a.ld /= b.ld;
    }
    return a;
}

/* Half precision is worked on as floats. */
static zs_type_t total_type(zs_type_t type)
{
    return is_half(type) ? ZS_TYPE_FLOAT : type;
}

static number_t load_total(zs_type_t type, const char *from)
{
    number_t number = load(type, from);
    return is_half(type) ? (number_t){.f = zs_reference_half_value(type, number.u16)} : number;
}

static bool is_finite(zs_type_t type, number_t a)
{
    return is_less(type, real_of(type, -INFINITY), a) && is_less(type, a, real_of(type, INFINITY));
}

static number_t shrunk_mean(zs_type_t type, const void *const *in, int inputs, size_t at,
                            zs_scale_t scale, long double shrink)
{
    zs_type_t wide = total_type(type);
    number_t total = {0};

    for (int i = 0; i < inputs; i++) {
        number_t term = combine(wide, ZS_OP_PROD, load_total(type, (const char *)in[i] + at),
                                real_of(wide, i == 0 ? scale.weight * shrink : shrink));
        total = i == 0 ? term : combine(wide, ZS_OP_SUM, total, term);
    }
    return divide(wide, total, real_of(wide, scale.divisor * shrink));
}

static number_t mean_of_reals(zs_type_t type, const void *const *in, int inputs, size_t at,
                              zs_scale_t scale)
{
    number_t mean = shrunk_mean(type, in, inputs, at, scale, 1);

    if (!is_finite(total_type(type), mean)) {
        mean = shrunk_mean(type, in, inputs, at, scale, ZS_SHRINK);
    }
    return is_half(type) ? real_of(type, mean.f) : mean;
}

void zs_reference_mean(zs_type_t type, char *out, const void *const *in, int inputs, size_t count,
                       zs_scale_t scale)
{
    zs_type_t part = parts_of(type).first;

    for (size_t at = 0; at < count * size_of(type); at += size_of(part)) {
        store(part, out + at,
              is_integer(part) ? mean_of_integers(part, in, inputs, at, scale.divisor)
                               : mean_of_reals(part, in, inputs, at, scale));
    }
}

static void generate_number(zs_type_t type, uint64_t *seed, char *to)
{
    static const long double common[] = {0.0L, -0.0L, 1, -1};
    size_t size = size_of(type);
    zs_test_random_bytes(seed, to, size);
    uint32_t choice = zs_test_random(seed) % 12;
    if (is_integer(type)) {
        if (choice < 4) {
            store(type, to, truncate_to(size, (uint64_t)(int64_t)common[choice]));
        } else if (choice == 4) {
            store(type, to, truncate_to(size, most_negative(size)));
        }
    } else {
        /* Near one, so that a product of many stays finite; inexact, so that order shows. */
        long double inexact = (long double)zs_test_random(seed) / 1.3e9L - 1.6L;
        number_t number = real_of(type, choice < 4 ? common[choice] : inexact);
        memcpy(to, &number, significant_bytes(type));
    }
}

bool zs_reference_make_nan(zs_type_t type, char *element)
{
    zs_type_t first = parts_of(type).first;

    if (!is_integer(first)) {
        store(first, element, real_of(first, NAN));
    }
    return !is_integer(first);
}

void zs_reference_make_largest(zs_type_t type, int sign, char *element)
{
    static const long double largest[] = {
        [ZS_TYPE_FLOAT16] = 65504,  [ZS_TYPE_BFLOAT16] = 0x1.fep127,  [ZS_TYPE_FLOAT] = FLT_MAX,
        [ZS_TYPE_DOUBLE] = DBL_MAX, [ZS_TYPE_LONG_DOUBLE] = LDBL_MAX, [ZS_TYPE_QUAD] = LDBL_MAX};
    zs_type_t first = parts_of(type).first;

    store(first, element, real_of(first, sign * largest[first]));
}

bool zs_reference_is_finite(zs_type_t type, const char *element)
{
    zs_type_t first = parts_of(type).first;

    return is_finite(total_type(first), load_total(first, element));
}

void zs_reference_generate(zs_type_t type, uint64_t *seed, char *to, size_t count)
{
    parts_t parts = parts_of(type);
    for (size_t i = 0; i < count; i++, to += size_of(type)) {
        generate_number(parts.first, seed, to);
        generate_number(parts.second, seed, to + size_of(parts.first));
    }
}
