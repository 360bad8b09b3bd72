# ZS_CHECK_OPEN_MPI
# -----------------
# Asks Open MPI's wrapper compiler for its flags, and substitutes:
#   MPI_CFLAGS, MPI_LIBS     for ordinary MPI programs
#   MPIRUN, OMPI_INFO        of the same installation
AC_DEFUN([ZS_CHECK_OPEN_MPI], [
AC_ARG_VAR([MPICC], [Open MPI's C wrapper compiler (default: mpicc)])
AC_ARG_VAR([MPIRUN], [Open MPI's launcher (default: the one beside MPICC)])
AC_ARG_VAR([OMPI_INFO], [Open MPI's ompi_info (default: the one beside MPICC)])

AC_MSG_CHECKING([for Open MPI])
: "${MPICC:=mpicc}"
zs_mpicc=`command -v "$MPICC"`
zs_ompi_version=`"$MPICC" --showme:version 2>&1 | sed -n 's/.*: Open MPI \([[0-9]][[^ ]]*\).*/\1/p'`
AC_MSG_RESULT([${zs_ompi_version:-no}])
AS_IF([test -z "$zs_ompi_version"],
    [ZS_MISSING([Open MPI through '$MPICC'], [libopenmpi-dev],
        [To use another installation, pass MPICC=/path/to/mpicc.])])

AS_CASE([$zs_ompi_version],
    [4.1.* | 5.0.*], [],
    [AC_MSG_ERROR([zshard needs Open MPI 4.1 or 5.0, and '$MPICC' belongs to $zs_ompi_version.
To use another installation, pass MPICC=/path/to/mpicc.])])

# As system headers, Open MPI's are exempt from our warnings.
MPI_CFLAGS=
for zs_flag in `"$MPICC" --showme:compile`; do
    AS_CASE([$zs_flag],
        [-I/usr/include], [],
        [-I*], [MPI_CFLAGS="$MPI_CFLAGS -isystem ${zs_flag@%:@-I}"],
        [MPI_CFLAGS="$MPI_CFLAGS $zs_flag"])
done
MPI_LIBS=`"$MPICC" --showme:link`

# Beside another MPI library, Debian's pair is mpicc.openmpi and mpirun.openmpi.
zs_suffix=`basename "$zs_mpicc" | sed 's/^mpicc//'`
zs_path=`dirname "$zs_mpicc"`$PATH_SEPARATOR$PATH
AC_PATH_PROGS([MPIRUN], [mpirun$zs_suffix mpirun], [], [$zs_path])
AC_PATH_PROG([OMPI_INFO], [ompi_info], [], [$zs_path])
AS_IF([test -z "$MPIRUN" || test -z "$OMPI_INFO"],
    [ZS_MISSING([mpirun and ompi_info], [openmpi-bin])])

AC_SUBST([MPI_CFLAGS])
AC_SUBST([MPI_LIBS])
])
