# shellcheck shell=bash
# Puts Open MPI, PMIx and UCX into a bundle. It builds on libraries.sh, and needs $MPIRUN and
# $OMPI_INFO of the build.

: "${root:?}" "${private:?}"

# Components that need these are left out: OpenSHMEM, and the fabrics that UCX serves instead.
unwanted='lib(oshmem|fabric|psm|ibverbs|mca_common_(ofi|verbs))'

open_mpi_folder() {
    "$OMPI_INFO" --parsable --path "$1" | sed 's/^path:[a-z]*://; q'
}

take_launcher() {
    local bin name
    bin=$(open_mpi_folder bindir)

    take "$MPIRUN" "$root/libexec/mpirun"
    ln -s mpirun "$root/libexec/mpiexec"
    take "$OMPI_INFO" "$root/bin/ompi_info"
    if [[ $("$OMPI_INFO" --version) == *" v4."* ]]; then
        take "$bin/orted" "$root/bin/orted"
        return
    fi
    for name in prte prted; do
        take "$bin/$name" "$root/bin/$name"
    done
    ln -s prte "$root/bin/prterun"
    take "$(open_mpi_folder datadir)/prte" "$root/share/prte"
}

take_compilers() {
    local include name
    include=$(open_mpi_folder incdir)

    take "$(open_mpi_folder bindir)/opal_wrapper" "$root/libexec/opal_wrapper"
    for name in mpicc mpicxx mpic++; do
        ln -s ../libexec/opal_wrapper "$root/bin/$name"
        # shellcheck disable=SC2016
        sed -i -e 's|^preprocessor_flags=.*|preprocessor_flags=-I${includedir} -I${includedir}/openmpi|' \
            -e 's|^linker_flags=.*|linker_flags=-L${libdir} -Wl,-rpath,${libdir}|' \
            "$root/share/openmpi/$name-wrapper-data.txt"
    done
    for name in mpi.h mpi-ext.h mpi_portable_platform.h openmpi/mpiext openmpi/ompi/mpi/cxx; do
        [[ ! -e $include/$name ]] || take "$include/$name" "$root/include/$name"
    done
}

take_configuration() {
    local agents='zshard-ssh : ssh : false' packaged
    packaged=$(open_mpi_folder sysconfdir)

    mkdir -p "$root/etc"
    printf '%s\n' "$(<"$packaged/openmpi-mca-params.conf")" >"$root/etc/openmpi-mca-params.conf"
    if [[ -e $root/bin/orted ]]; then
        echo "plm_rsh_agent = $agents" >>"$root/etc/openmpi-mca-params.conf"
        touch "$root/etc/openmpi-default-hostfile"
    else
        echo "plm_ssh_agent = $agents" >"$root/etc/prte-mca-params.conf"
        touch "$root/etc/prte-default-hostfile"
    fi
}

take_open_mpi() {
    local lib name file soname pmix
    lib=$(open_mpi_folder libdir)

    take_launcher
    take "$(open_mpi_folder pkgdatadir)" "$root/share/openmpi"
    take_compilers
    take_configuration
    for name in libmpi libmpi_cxx; do
        if [[ -e $lib/$name.so ]]; then
            soname=$(patchelf --print-soname "$lib/$name.so")
            take "$lib/$name.so" "$root/lib/$soname"
            ln -s "$soname" "$root/lib/$name.so"
        fi
    done
    for file in "$(open_mpi_folder pkglibdir)"/mca_*.so; do
        if [[ $file != */mca_coll_zshard.so && ! $(patchelf --print-needed "$file") =~ $unwanted ]]; then
            take "$file" "$root/lib/openmpi/${file##*/}"
        fi
    done

    pmix=$(pkg-config --variable=prefix pmix) || give_up "pkg-config does not know Open MPI's PMIx"
    take "$pmix/lib/pmix" "$root/lib/pmix"
    take "$pmix/share/pmix" "$root/share/pmix"
    take_libraries_of "$root"/lib/*.so "$root"/lib/{openmpi,pmix}/*.so "$root"/bin/{ompi_info,?rte*} \
        "$root"/libexec/{mpirun,opal_wrapper}
}

# take_ucx FOLDER: its modules for RDMA load where the machine has the libraries for that.
take_ucx() {
    local file

    [[ -e $private/libucp.so.0 ]] || take "$1/libucp.so.0" "$private/libucp.so.0"
    take_libraries_of "$1/libucp.so.0"
    for file in "$1"/ucx/libuc[mt]_*.so.0; do
        take "$file" "$private/ucx/${file##*/}"
    done
    # RDMA's libraries need both of these, and of one release.
    if [[ -e $private/libnl-3.so.200 && ! -e $private/libnl-route-3.so.200 ]]; then
        take "$1/libnl-route-3.so.200" "$private/libnl-route-3.so.200"
    fi
    # An Open MPI that links to libibverbs has brought it along, and it loads only its own release's
    # providers.
    if [[ -e $private/libibverbs.so.1 ]]; then
        for file in "$1"/libibverbs/*.so; do
            take "$file" "$private/${file##*/}"
            take_libraries_of "$file"
        done
        take_libraries_of "$1"/ucx/libuct_@(ib|rdmacm)*.so.0
    fi
}
