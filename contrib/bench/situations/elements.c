#include "elements.h"

#include <string.h>

#include "api/zshard.h"
#include "memory/bfloat16.h"
#include "memory/float16.h"

enum { LANES = 4 };

/* NOLINTBEGIN(readability-non-const-parameter): these are MPI_User_functions. */
static void add_float16(void *left, void *right, int *count, MPI_Datatype *type)
{
    const uint16_t *a = left;
    uint16_t *b = right;
    int i = 0;

    (void)type;
    for (; i + LANES <= *count; i += LANES) {
        zs_bits4_t sums =
            zs_float16_round4(zs_float16_widen4((zs_bits4_t){a[i], a[i + 1], a[i + 2], a[i + 3]}) +
                              zs_float16_widen4((zs_bits4_t){b[i], b[i + 1], b[i + 2], b[i + 3]}));
        for (int lane = 0; lane < LANES; lane++) {
            b[i + lane] = (uint16_t)sums[lane];
        }
    }
    for (; i < *count; i++) {
        b[i] = zs_float16_round(zs_float16_widen(a[i]) + zs_float16_widen(b[i]));
    }
}

static void add_bfloat16(void *left, void *right, int *count, MPI_Datatype *type)
{
    const uint16_t *a = left;
    uint16_t *b = right;

    (void)type;
    for (int i = 0, end = *count; i < end; i++) {
        b[i] = zs_bfloat16_round(zs_bfloat16_widen(a[i]) + zs_bfloat16_widen(b[i]));
    }
}
/* NOLINTEND(readability-non-const-parameter) */

void elements_describe(element_kind_t kinds[ELEMENTS], bool is_served)
{
    kinds[FLOAT] = (element_kind_t){sizeof(float), MPI_FLOAT, MPI_SUM};
    kinds[DOUBLE] = (element_kind_t){sizeof(double), MPI_DOUBLE, MPI_SUM};
    kinds[INT32] = (element_kind_t){sizeof(int32_t), MPI_INT32_T, MPI_SUM};
    kinds[FLOAT16] = kinds[BFLOAT16] =
        (element_kind_t){sizeof(uint16_t), MPI_UINT16_T, MPI_OP_NULL};
    if (is_served) {
        kinds[FLOAT16].type = MPIX_ZSHARD_FLOAT16;
        kinds[BFLOAT16].type = MPIX_ZSHARD_BFLOAT16;
        kinds[FLOAT16].sum = kinds[BFLOAT16].sum = MPIX_ZSHARD_SUM;
    } else {
        MPI_Op_create(add_float16, 1, &kinds[FLOAT16].sum);
        MPI_Op_create(add_bfloat16, 1, &kinds[BFLOAT16].sum);
    }
}

void element_store(element_t element, char *to, int value)
{
    if (element == FLOAT) {
        memcpy(to, &(float){(float)value}, sizeof(float));
    } else if (element == DOUBLE) {
        memcpy(to, &(double){value}, sizeof(double));
    } else if (element == INT32) {
        memcpy(to, &(int32_t){value}, sizeof(int32_t));
    } else {
        uint16_t half =
            element == FLOAT16 ? zs_float16_round((float)value) : zs_bfloat16_round((float)value);
        memcpy(to, &half, sizeof half);
    }
}
