/* Every predefined datatype that a predefined operation can take. */
#include "elements.h"

#include <float.h>

#define ELEMENT(type, family, number)                                                              \
    {                                                                                              \
#type, type, family, sizeof(number)                                                        \
    }

const struct element elements[] = {
    ELEMENT(MPI_CHAR, SIGNED, char),
    ELEMENT(MPI_SIGNED_CHAR, SIGNED, char),
    ELEMENT(MPI_SHORT, SIGNED, short),
    ELEMENT(MPI_INT, SIGNED, int),
    ELEMENT(MPI_LONG, SIGNED, long),
    ELEMENT(MPI_LONG_LONG, SIGNED, long long),
    ELEMENT(MPI_INT8_T, SIGNED, int8_t),
    ELEMENT(MPI_INT16_T, SIGNED, int16_t),
    ELEMENT(MPI_INT32_T, SIGNED, int32_t),
    ELEMENT(MPI_INT64_T, SIGNED, int64_t),
    ELEMENT(MPI_AINT, SIGNED, MPI_Aint),
    ELEMENT(MPI_OFFSET, SIGNED, MPI_Offset),
    ELEMENT(MPI_COUNT, SIGNED, MPI_Count),
    ELEMENT(MPI_BYTE, UNSIGNED, char),
    ELEMENT(MPI_UNSIGNED_CHAR, UNSIGNED, char),
    ELEMENT(MPI_UNSIGNED_SHORT, UNSIGNED, short),
    ELEMENT(MPI_UNSIGNED, UNSIGNED, int),
    ELEMENT(MPI_UNSIGNED_LONG, UNSIGNED, long),
    ELEMENT(MPI_UNSIGNED_LONG_LONG, UNSIGNED, long long),
    ELEMENT(MPI_UINT8_T, UNSIGNED, uint8_t),
    ELEMENT(MPI_UINT16_T, UNSIGNED, uint16_t),
    ELEMENT(MPI_UINT32_T, UNSIGNED, uint32_t),
    ELEMENT(MPI_UINT64_T, UNSIGNED, uint64_t),
    ELEMENT(MPI_C_BOOL, LOGICAL, bool),
    ELEMENT(MPI_CXX_BOOL, LOGICAL, bool),
    ELEMENT(MPI_FLOAT, REAL, float),
    ELEMENT(MPI_DOUBLE, REAL, double),
    ELEMENT(MPI_LONG_DOUBLE, REAL, long double),
    ELEMENT(MPI_C_FLOAT_COMPLEX, COMPLEX, float),
    ELEMENT(MPI_C_DOUBLE_COMPLEX, COMPLEX, double),
    ELEMENT(MPI_C_LONG_DOUBLE_COMPLEX, COMPLEX, long double),
    ELEMENT(MPI_CXX_FLOAT_COMPLEX, COMPLEX, float),
    ELEMENT(MPI_CXX_DOUBLE_COMPLEX, COMPLEX, double),
    ELEMENT(MPI_CXX_LONG_DOUBLE_COMPLEX, COMPLEX, long double),
    ELEMENT(MPI_SHORT_INT, INTEGER_PAIR, short),
    ELEMENT(MPI_2INT, INTEGER_PAIR, int),
    ELEMENT(MPI_LONG_INT, INTEGER_PAIR, long),
    ELEMENT(MPI_FLOAT_INT, REAL_INT_PAIR, float),
    ELEMENT(MPI_DOUBLE_INT, REAL_INT_PAIR, double),
    ELEMENT(MPI_LONG_DOUBLE_INT, REAL_INT_PAIR, long double),
/* mpi.h defines the sized types only where Open MPI was built with a Fortran compiler. */
#ifdef MPI_INTEGER4
    ELEMENT(MPI_INTEGER, SIGNED, MPI_Fint),
    ELEMENT(MPI_INTEGER1, SIGNED, int8_t),
    ELEMENT(MPI_INTEGER2, SIGNED, int16_t),
    ELEMENT(MPI_INTEGER4, SIGNED, int32_t),
    ELEMENT(MPI_INTEGER8, SIGNED, int64_t),
    ELEMENT(MPI_LOGICAL, LOGICAL, MPI_Fint),
    ELEMENT(MPI_LOGICAL1, LOGICAL, int8_t),
    ELEMENT(MPI_LOGICAL2, LOGICAL, int16_t),
    ELEMENT(MPI_LOGICAL4, LOGICAL, int32_t),
    ELEMENT(MPI_LOGICAL8, LOGICAL, int64_t),
    ELEMENT(MPI_REAL, REAL, float),
    ELEMENT(MPI_REAL4, REAL, float),
    ELEMENT(MPI_REAL8, REAL, double),
    ELEMENT(MPI_DOUBLE_PRECISION, REAL, double),
    ELEMENT(MPI_COMPLEX, COMPLEX, float),
    ELEMENT(MPI_COMPLEX8, COMPLEX, float),
    ELEMENT(MPI_COMPLEX16, COMPLEX, double),
    ELEMENT(MPI_DOUBLE_COMPLEX, COMPLEX, double),
    ELEMENT(MPI_2INTEGER, INTEGER_PAIR, MPI_Fint),
    ELEMENT(MPI_2REAL, REAL_PAIR, float),
    ELEMENT(MPI_2DOUBLE_PRECISION, REAL_PAIR, double),
#endif
/* These are IEEE binary128. Where long double is not, fortran.test is their reference. */
#if defined(MPI_REAL16) && LDBL_MANT_DIG == 113
    ELEMENT(MPI_REAL16, REAL, long double),
    ELEMENT(MPI_COMPLEX32, COMPLEX, long double),
#endif
};
const int element_count = LENGTH(elements);

zs_type_t element_reference_type(const struct element *element)
{
    enum { LONG_DOUBLE = sizeof(long double) };
    /* By family and width. */
    static const zs_type_t types[][LONG_DOUBLE + 1] = {
        [SIGNED] =
            {[1] = ZS_TYPE_INT8, [2] = ZS_TYPE_INT16, [4] = ZS_TYPE_INT32, [8] = ZS_TYPE_INT64},
        [UNSIGNED] =
            {[1] = ZS_TYPE_UINT8, [2] = ZS_TYPE_UINT16, [4] = ZS_TYPE_UINT32, [8] = ZS_TYPE_UINT64},
        [REAL] = {[4] = ZS_TYPE_FLOAT, [8] = ZS_TYPE_DOUBLE, [LONG_DOUBLE] = ZS_TYPE_LONG_DOUBLE},
        [COMPLEX] = {[4] = ZS_TYPE_FLOAT_COMPLEX,
                     [8] = ZS_TYPE_DOUBLE_COMPLEX,
                     [LONG_DOUBLE] = ZS_TYPE_LONG_DOUBLE_COMPLEX},
        [INTEGER_PAIR] = {[2] = ZS_TYPE_SHORT_INT, [4] = ZS_TYPE_INT_INT, [8] = ZS_TYPE_LONG_INT},
        [REAL_INT_PAIR] = {[4] = ZS_TYPE_FLOAT_INT,
                           [8] = ZS_TYPE_DOUBLE_INT,
                           [LONG_DOUBLE] = ZS_TYPE_LONG_DOUBLE_INT},
        [REAL_PAIR] = {[4] = ZS_TYPE_FLOAT_FLOAT, [8] = ZS_TYPE_DOUBLE_DOUBLE},
    };

    return types[element->family == LOGICAL ? UNSIGNED : element->family][element->width];
}

const struct element *element_of(MPI_Datatype type)
{
    for (int i = 0; i < element_count; i++) {
        if (elements[i].type == type) {
            return &elements[i];
        }
    }
    return NULL;
}
