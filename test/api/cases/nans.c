/* A NaN in any rank's input shows in a minimum or maximum, on every path. */
#include "test/mpi/harness/buffer.h"
#include "test/mpi/harness/call.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "api/zshard.h"

enum { WIDEST = 16, INDEX_BYTES = sizeof(int) };

/* The packed bytes of three values. The first two are different numbers. */
struct real {
    MPI_Datatype type;
    size_t bytes;
    char low[WIDEST], high[WIDEST], nan[WIDEST];
};

/* Static, so that the padding of a long double is zero, as it is in a result. */
#define REAL(datatype, number, ...)                                                                \
    ({                                                                                             \
        static const number values[] = {__VA_ARGS__};                                              \
        real_of(datatype, (const char *)values, sizeof(number));                                   \
    })

static struct real real_of(MPI_Datatype type, const char *values, size_t bytes)
{
    struct real real = {.type = type, .bytes = bytes};

    memcpy(real.low, values, bytes);
    memcpy(real.high, values + bytes, bytes);
    memcpy(real.nan, values + 2 * bytes, bytes);
    return real;
}

/* The ranks take turns, and every other element also has one on the last rank. */
static bool has_nan(int rank, int index)
{
    return rank == index / 2 % world_size || (index % 2 && rank == world_size - 1);
}

/* A pair's index is its rank. */
static void write_element(const struct real *real, size_t size, int rank, int index, char *to)
{
    const char *number = (rank + index / 7) % 2 ? real->low : real->high;

    memcpy(to, has_nan(rank, index) ? real->nan : number, real->bytes);
    memcpy(to + real->bytes, &rank, size > real->bytes ? INDEX_BYTES : 0);
}

static void reduce(const struct real *real, MPI_Op op, int bytes, int turn)
{
    int size;

    MPI_Type_size(real->type, &size);

    int share = bytes / size / world_size + 2;
    int total = share * world_size;
    struct buffer input = buffer_create(real->type, total, 0);
    struct buffer output = buffer_create(real->type, total, 0);
    char *packed = allocate((size_t)total * (size_t)size);
    struct call call = {.kind = turn % 2 ? ALLREDUCE : REDUCE_SCATTER_BLOCK,
                        .form = turn / 2 % FORMS,
                        .comm = MPI_COMM_WORLD,
                        .send = buffer_address(&input, 0),
                        .recv = buffer_address(&output, 0),
                        .count = turn % 2 ? total : share,
                        .type = real->type,
                        .op = op};
    int first = call.kind == ALLREDUCE ? 0 : world_rank * share;
    int wrong = 0;

    for (int i = 0; i < total; i++) {
        write_element(real, (size_t)size, world_rank, i, packed + (size_t)i * (size_t)size);
    }
    buffer_write(&input, 0, total, packed);
    CHECK(call_run(&call) == MPI_SUCCESS);
    buffer_read(&output, 0, call.count, packed);
    for (int i = 0; i < call.count; i++) {
        char expected[WIDEST + INDEX_BYTES];
        write_element(real, (size_t)size, (first + i) / 2 % world_size, first + i, expected);
        wrong += memcmp(packed + (size_t)i * (size_t)size, expected, (size_t)size) != 0;
    }
    CHECK_THAT(wrong == 0, "%s %s of %d elements of %d bytes lost %d NaNs", form_names[call.form],
               kind_names[call.kind], total, size, wrong);
    free(packed);
    buffer_free(&input);
    buffer_free(&output);
}

/* In a slot, staged whole, and in many chunks, which across hosts means the ring. */
static void reduce_all(struct real real, MPI_Op least, MPI_Op most)
{
    static const int sizes[] = {0, 9 * KIB, 150 * KIB};
    static int turn;

    for (int i = 0; i < LENGTH(sizes); i++, turn++) {
        reduce(&real, least, sizes[i], turn);
        reduce(&real, most, sizes[i], turn + 1);
    }
}

CASE(nans, show_in_minima_and_maxima, NEEDS_ZSHARD)
{
    reduce_all(REAL(MPI_FLOAT, float, -INFINITY, INFINITY, NAN), MPI_MIN, MPI_MAX);
    reduce_all(REAL(MPI_DOUBLE, double, 1, 3, NAN), MPI_MIN, MPI_MAX);
}

/* A GPU's conversions give this NaN, whatever the payload was. */
CASE(nans, show_in_half_types, NEEDS_ZSHARD)
{
    reduce_all(REAL(MPIX_ZSHARD_FLOAT16, uint16_t, 0xfc00, 0x7c00, 0x7fff), MPIX_ZSHARD_MIN,
               MPIX_ZSHARD_MAX);
    reduce_all(REAL(MPIX_ZSHARD_BFLOAT16, uint16_t, 0xff80, 0x7f80, 0x7fff), MPIX_ZSHARD_MIN,
               MPIX_ZSHARD_MAX);
}

CASE(nans, of_long_numbers_show_too, NEEDS_ZSHARD)
{
    reduce_all(REAL(MPI_LONG_DOUBLE, long double, 1, 3, NAN), MPI_MIN, MPI_MAX);
#if OMPI_HAVE_FORTRAN_REAL16 && defined(__SIZEOF_FLOAT128__)
    reduce_all(REAL(MPI_REAL16, __float128, 1, 3, NAN), MPI_MIN, MPI_MAX);
#endif
}

CASE(nans, are_located_at_the_lowest_index, NEEDS_ZSHARD)
{
    reduce_all(REAL(MPI_FLOAT_INT, float, 1, 3, NAN), MPI_MINLOC, MPI_MAXLOC);
    reduce_all(REAL(MPI_DOUBLE_INT, double, -INFINITY, INFINITY, NAN), MPI_MINLOC, MPI_MAXLOC);
    reduce_all(REAL(MPI_LONG_DOUBLE_INT, long double, 1, 3, NAN), MPI_MINLOC, MPI_MAXLOC);
}

CASE(nans, survive_the_operations_in_calls_not_served, NEEDS_ZSHARD)
{
    for (int i = 0; i < 2; i++) {
        float left[] = {NAN, 1};
        float right[] = {3, NAN};

        MPI_Reduce_local(left, right, 2, MPI_FLOAT, i ? MPIX_ZSHARD_MIN : MPIX_ZSHARD_MAX);
        CHECK(isnan(right[0]) && isnan(right[1]));
    }
}
