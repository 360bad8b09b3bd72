# ZS_OMPI_SOURCE
# --------------
# Takes Open MPI's internal headers from the tree that --with-ompi-source names, and sets
# zs_ompi_includes to the flags that find them.
AC_DEFUN([ZS_OMPI_SOURCE], [
AC_MSG_CHECKING([for Open MPI's source])
zs_tree=`test "x$with_ompi_source" != xyes && cd "$with_ompi_source" 2>/dev/null && pwd`
zs_source=$zs_tree
AS_IF([test ! -f "$zs_tree/VERSION"],
    [zs_source=`sed -n 's/^abs_top_srcdir = //p' "$zs_tree/Makefile" 2>/dev/null`])
AS_IF([test -z "$zs_tree" || test ! -f "$zs_source/VERSION" ||
       test ! -f "$zs_source/ompi/mca/coll/coll.h"],
    [AC_MSG_RESULT([no])
     AC_MSG_ERROR([--with-ompi-source needs a folder with the unpacked source of Open MPI $zs_ompi_version,
or one in which that source was configured. '$with_ompi_source' is neither.])])
AC_MSG_RESULT([$zs_source])

# Suffixes such as rc1 are left out, as they are when the component is loaded.
zs_source_version=`sed -n -e 's/^major=//p' -e 's/^minor=/./p' -e 's/^release=/./p' \
    "$zs_source/VERSION" | tr -d '\n'`
AS_IF([test "$zs_source_version" != "${zs_ompi_version%%[[!0-9.]]*}"],
    [AC_MSG_ERROR([$zs_source is the source of Open MPI $zs_source_version, but '$MPICC' belongs to $zs_ompi_version.
Pass the source of $zs_ompi_version to --with-ompi-source, or the mpicc of $zs_source_version as MPICC.])])

AS_IF([test -f "$zs_tree/opal/include/opal_config.h"], [], [_ZS_CONFIGURE_OMPI_SOURCE])

# The tree's CPPFLAGS lead to its PMIx, hwloc and libevent, bundled or not.
zs_ompi_includes=
for zs_dir in "$zs_tree" "$zs_source"; do
    for zs_part in /opal/include /ompi/include /orte/include ''; do
        zs_ompi_includes="$zs_ompi_includes -isystem $zs_dir$zs_part"
    done
done
for zs_dir in `sed -n 's/^CPPFLAGS = / /p' "$zs_tree/Makefile" |
        sed -e "s|[[$]](top_srcdir)|$zs_source|g" -e "s|[[$]](top_builddir)|$zs_tree|g" \
            -e 's/ -isystem */ -I/g' | tr ' ' '\n' | sed -n 's/^-I//p'`; do
    AS_CASE([$zs_dir],
        [/usr/include | /usr/local/include], [],
        [/*], [zs_ompi_includes="$zs_ompi_includes -isystem $zs_dir"])
done
])

# Configures zs_source in a folder of our build, which becomes zs_tree.
AC_DEFUN([_ZS_CONFIGURE_OMPI_SOURCE], [
AS_IF([test ! -x "$zs_source/configure"],
    [AC_MSG_ERROR([$zs_source has no configure script. Run autogen.pl there, or unpack a release.])])
AS_IF([test "x$cross_compiling" = xyes],
    [AC_MSG_ERROR([a cross build cannot ask ompi_info how Open MPI was configured.
Configure $zs_source as the installed Open MPI was, and pass that folder to --with-ompi-source.])])

zs_tree=`pwd`/ompi-headers
AC_MSG_CHECKING([whether Open MPI's source configures (this takes minutes)])
AS_IF([bash "$srcdir/contrib/configure-open-mpi" "$OMPI_INFO" "$zs_source" "$zs_tree" CC="$CC" \
        $OMPI_CONFIGURE_FLAGS >ompi-headers.log 2>&1],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_RESULT([no])
     tail -n 8 ompi-headers.log >&2
     AC_MSG_ERROR([Open MPI's configure failed: ompi-headers.log has its command and its output.
It needs the headers of the hwloc, libevent and PMIx that Open MPI uses. To add options, pass for
example OMPI_CONFIGURE_FLAGS=--with-pmix=DIR. Or pass --with-ompi-source a tree that you configured.])])
])
