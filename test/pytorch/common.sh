# shellcheck shell=bash
# Launches PyTorch jobs as a user would: with no --mca, and libzshard's folder as installed.
#
# A user may set:
#   ZSHARD_PYTHON=PATH        a Python that has PyTorch (default: python3, then Debian's)
#   ZSHARD_NEEDS_PYTORCH=1    fail, and do not skip, where a Python package or the model is missing
# shellcheck source=test/mpi/common.sh
. "$ZSHARD_SRCDIR/test/mpi/common.sh"
needs_zshard

here=$ZSHARD_SRCDIR/test/pytorch
package=$ZSHARD_SRCDIR/contrib/pytorch

has_module() {
    "$python" -c "import importlib.util, sys; sys.exit(not importlib.util.find_spec('$1'))"
}

# lacks REASON
lacks() {
    [[ -z ${ZSHARD_NEEDS_PYTORCH:-} ]] || fail "$1"
    skip "$1"
}

needs_module() {
    has_module "$1" || lacks "$python lacks $1. Set ZSHARD_PYTHON to a Python that has it"
}

python=${ZSHARD_PYTHON:-python3}
[[ ${ZSHARD_PYTHON:-} ]] || has_module torch || python=/usr/bin/python3
needs_module torch
runs_alone
with_all_of_hwloc

mkdir -p "$scratch/lib"
ln -s "$ZSHARD_BUILDDIR/.libs/libzshard.so.1" "$scratch/lib/"
ln -s "$ZSHARD_PLUGIN_DIR" "$scratch/lib/openmpi"
ln -s "$ZSHARD_BUILDDIR/contrib/pmix" "$scratch/lib/zshard"
export ZSHARD_LIBRARY=$scratch/lib/libzshard.so.1 PYTHONPATH=$package:$package/examples:$here \
    PYTHONDONTWRITEBYTECODE=1 OMP_NUM_THREADS=1 GLOO_SOCKET_IFNAME=lo ZSHARD_TEST_FOLDER=$scratch
# The cases use the names that all releases have, and later ones deprecate.
export PYTHONWARNINGS=ignore::FutureWarning
unset MASTER_ADDR MASTER_PORT RANK WORLD_SIZE LOCAL_RANK LOCAL_WORLD_SIZE

# cases LAUNCHER ARGS... -- MODULE...: runs those modules of test/pytorch/cases in one job.
cases() {
    local launch=()
    while [[ $1 != -- ]]; do
        launch+=("$1")
        shift
    done
    echo "== ${launch[*]}"
    capture "${launch[@]}" "$python" "$here/run_cases.py" "${@:2}"
    expect_output '^all cases passed$'
}

needs_server() {
    [[ -x $scratch/lib/zshard/pmix-server ]] || lacks "configure has found no PMIx, which torchrun needs"
    export TMPDIR=$scratch/tmp
    mkdir "$TMPDIR"
}

expect_nothing_left() {
    for _ in {1..100}; do
        pgrep -f "pmix-server $TMPDIR/" >/dev/null || compgen -G "$TMPDIR/zshard-pmix-*" >/dev/null ||
            return 0
        sleep 0.05
    done
    fail "a server or its folder is left"
}

# without_mpirun COMMAND...: for jobs that another launcher starts, on this host.
without_mpirun() {
    UCX_NET_DEVICES=lo OMPI_MCA_btl=$local_btls OMPI_MCA_pml=ob1 OMPI_MCA_mpi_yield_when_idle=1 \
        with_timeout "$@"
}

expect_output() {
    grep -Eq -- "$1" "$scratch/stdout" "$scratch/stderr" || fail "the output lacks '$1'"
}

# expect_losses STEPS TOLERANCE FALL: reads a loss and its reference from each line.
expect_losses() {
    awk -v steps="$1" -v tolerance="$2" -v fall="$3" '
        NR == 1 { first = $1 }
        NF == 2 && /^[0-9. \t]+$/ && ($1 - $2) ^ 2 <= tolerance ^ 2 { close_steps++; last = $1 }
        END { exit !(NR == steps && close_steps == steps && first - last >= fall) }' ||
        fail "the loss does not stay within $2 of its reference for $1 steps, and fall by $3"
}
