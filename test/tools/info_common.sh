# shellcheck shell=bash
# Gives the tests of zshard-info an installation that has no problem, whatever the machine's GPUs.

# shellcheck source=test/tools/install_common.sh
source "$ZSHARD_SRCDIR/test/tools/install_common.sh"

# copy_installation PREFIX
copy_installation() {
    mkdir -p "$1/bin" "$1/lib/openmpi"
    cp "$ZSHARD_BUILDDIR/contrib/info/zshard-info" "$1/bin"
    cp "$ZSHARD_PLUGIN_DIR/mca_coll_zshard.so" "$1/lib/openmpi"
}

# zshard-info names its folders without symbolic links.
prefix=$(realpath -m "$prefix")
copy_installation "$prefix"
put_open_mpi_on_path
info=$prefix/bin/zshard-info
ours=$prefix/lib/openmpi
# Leaves out /dev/shm, whatever its size.
export UCX_TLS=sysv,self
export OMPI_MCA_opal_mca_base_component_path=$ours:SYSTEM_DEFAULT
export UCX_NET_DEVICES=lo OMPI_MCA_coll_zshard_cuda=0

# expect_no_problem [NAME=VALUE...]
# shellcheck disable=SC2120 # only some tests pass settings
expect_no_problem() {
    expect_status 0 with_timeout env "$@" "$info"
    expect_lines 1 '^No problems found\.$'
}

# expect_problem PROBLEM FIX [NAME=VALUE...] [-- OPTION...]: one problem matches, with that fix.
expect_problem() {
    local problem=$1 fix=$2 settings=()

    shift 2
    while (($# > 0)) && [[ $1 != -- ]]; do
        settings+=("$1")
        shift
    done
    expect_status 1 with_timeout env "${settings[@]}" "$info" "${@:2}"
    expect_lines 1 "^Problem: $problem"
    grep -A 1 -E "^Problem: $problem" "$output" | grep -E "^    Fix: $fix" >/dev/null ||
        fail "the fix does not match '$fix'"
}

# make_library FILE [CC-OPTION...]: from the C on the standard input.
make_library() {
    local cc

    read -ra cc <<<"$(configured CC)"
    mkdir -p "$(dirname "$1")"
    "${cc[@]}" -shared -fPIC -w -Wl,-soname,"$(basename "$1")" -o "$1" "${@:2}" -x c -
}
