# ZS_CHECK_OMPI_HEADERS
# ---------------------
# Finds Open MPI's internal headers, proves that they describe its library, and substitutes
# OMPI_CFLAGS for the component.
AC_DEFUN([ZS_CHECK_OMPI_HEADERS], [
AC_REQUIRE([ZS_CHECK_OPEN_MPI])
AC_ARG_WITH([ompi-source],
    [AS_HELP_STRING([--with-ompi-source=DIR],
        [take Open MPI's internal headers from its source, unpacked or configured in DIR
         (default: use the installed ones)])],
    [], [with_ompi_source=no])
AC_ARG_VAR([OMPI_CONFIGURE_FLAGS],
    [more options for configuring the source that --with-ompi-source names])

AS_IF([test "x$with_ompi_source" = xno], [_ZS_INSTALLED_OMPI_HEADERS], [ZS_OMPI_SOURCE])
# Ours come first, since the wrapper's folders may hold internal headers too.
AC_SUBST([OMPI_CFLAGS], ["$zs_ompi_includes $MPI_CFLAGS"])

zs_save_CPPFLAGS=$CPPFLAGS
zs_save_LIBS=$LIBS
CPPFLAGS="$OMPI_CFLAGS $CPPFLAGS -idirafter $srcdir/mca/coll/zshard/component/stand-ins"
# The convertor is in Open MPI's lower library, which the wrapper does not name.
LIBS="$MPI_LIBS -lopen-pal $LIBS"
AS_CASE([$zs_ompi_version], [5.*], [
    _ZS_OMPI_INCLUDES([pmix.h], [PMIx], [libpmix-dev])
    _ZS_OMPI_INCLUDES([event.h], [libevent], [libevent-dev])])
_ZS_OMPI_LAYOUTS
CPPFLAGS=$zs_save_CPPFLAGS
LIBS=$zs_save_LIBS
])

AC_DEFUN([_ZS_INSTALLED_OMPI_HEADERS], [
AC_MSG_CHECKING([for Open MPI's internal headers])
zs_ompi_headers=
for zs_dir in `"$MPICC" --showme:incdirs`; do
    AS_IF([test -f "$zs_dir/openmpi/ompi/mca/coll/coll.h"], [zs_ompi_headers=$zs_dir/openmpi])
done
AC_MSG_RESULT([${zs_ompi_headers:-no}])
AS_IF([test -z "$zs_ompi_headers"],
    [ZS_MISSING([Open MPI's internal headers], [libopenmpi-dev],
        [Spack's and conda-forge's Open MPI have none, nor has one built without --with-devel-headers.
For those, unpack the source of Open MPI $zs_ompi_version and pass --with-ompi-source=DIR.])])
zs_ompi_includes="-isystem $zs_ompi_headers"

# A bundled PMIx is installed beside mpi.h, and must win over another that pkg-config knows.
AS_CASE([$zs_ompi_version], [5.*], [
    AS_IF([test ! -f "$zs_ompi_headers/../pmix.h"], [
        for zs_flag in `$PKG_CONFIG --cflags-only-I pmix 2>/dev/null`; do
            zs_ompi_includes="$zs_ompi_includes -isystem ${zs_flag@%:@-I}"
        done])])
])

# _ZS_OMPI_INCLUDES(HEADER, LIBRARY, DEBIAN-PACKAGE)
AC_DEFUN([_ZS_OMPI_INCLUDES], [
AC_CHECK_HEADER([$1], [],
    [ZS_MISSING([$2's $1, which Open MPI's internal headers include], [$3],
        [Elsewhere, pass CPPFLAGS=-IDIR for the $2 that Open MPI uses, or pass the source of
Open MPI $zs_ompi_version as --with-ompi-source=DIR, which looks where Open MPI's own build did.])])
])

AC_DEFUN([_ZS_OMPI_LAYOUTS], [
AC_MSG_CHECKING([whether Open MPI's internal headers compile and link])
AC_LINK_IFELSE([AC_LANG_SOURCE([[#include "$srcdir/m4/ompi_layouts.c"]])],
    [AC_MSG_RESULT([yes])
     _ZS_RUN_OMPI_LAYOUTS],
    [AC_MSG_RESULT([no])
     AC_MSG_ERROR([cannot build with Open MPI's internal headers: config.log has the error.
If the installed ones are incomplete, pass the source of Open MPI $zs_ompi_version as --with-ompi-source=DIR.])])
])

# The wrapper may link without a run path, and leave that to the user's module file.
AC_DEFUN([_ZS_RUN_OMPI_LAYOUTS], [
AC_MSG_CHECKING([whether they match Open MPI's library])
zs_libdirs=`"$MPICC" --showme:libdirs | tr ' ' :`
AS_IF([test "x$cross_compiling" = xyes], [AC_MSG_RESULT([unknown in a cross build])],
    [zs_misfit=`LD_LIBRARY_PATH=$zs_libdirs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} ./conftest$EXEEXT 2>&1`],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_RESULT([no])
     AC_MSG_ERROR([the internal headers do not match the library of '$MPICC':
$zs_misfit
They need the options that 'ompi_info --config' shows. Pass --with-ompi-source a tree configured with
those, or an unpacked one with the missing options in OMPI_CONFIGURE_FLAGS.])])
])
