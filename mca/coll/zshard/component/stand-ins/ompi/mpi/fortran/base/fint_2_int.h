/* ompi/op/op.h includes this header, which Debian does not install. It needs only these two. */
#ifndef ZS_STAND_IN_FINT_2_INT_H
#define ZS_STAND_IN_FINT_2_INT_H

#define OMPI_INT_2_FINT(value) ((MPI_Fint)(value))
#define OMPI_FINT_2_INT(value) ((int)(value))

#endif
