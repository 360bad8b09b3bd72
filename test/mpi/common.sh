# shellcheck shell=bash
# Launches MPI jobs for the shell tests. Source it; it turns on "set -euo pipefail".
#
# "make check" sets ZSHARD_SRCDIR, ZSHARD_BUILDDIR, ZSHARD_PLUGIN_DIR, MPIRUN and OMPI_INFO.
# A user may set:
#   ZSHARD_TEST_STOCK=1     run the legal programs on stock Open MPI, to test the tests
#   ZSHARD_TEST_TIMEOUT=N   seconds that one job may take (default 120)
#   ZSHARD_TEST_DEADLINE=T  in its place, when all jobs must have ended, as "date +%s" counts
set -euo pipefail

: "${ZSHARD_SRCDIR:?}" "${ZSHARD_BUILDDIR:?}" "${ZSHARD_PLUGIN_DIR:?}"
: "${MPIRUN:=mpirun}" "${OMPI_INFO:=ompi_info}" "${ZSHARD_TEST_TIMEOUT:=120}"
: "${ZSHARD_TEST_STOCK:=}"

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

# A folder for the test's own files, removed when it ends.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# Many tests end their jobs by force.
export OMPI_MCA_coll_zshard_journals=$scratch

# Tests run side by side, and share this lock. A stray process that keeps it only delays the rest.
exec 8<"$ZSHARD_BUILDDIR"
flock --shared --wait 900 8 || true

# For a test that needs most of the memory, or in which a slow rank would count as stalled.
runs_alone() {
    flock --exclusive --wait 900 8 || true
    export ZSHARD_TEST_ALONE=1
}

# For a test that keeps a core busy and has no deadline. It may get only the time that a test
# which runs alone leaves, so its jobs need longer before they count as hung.
only_computes() {
    flock --unlock 8
    ZSHARD_TEST_TIMEOUT=$((5 * ZSHARD_TEST_TIMEOUT))
}

# Nearly half of the work of starting a job is hwloc's search for devices, which zshard never asks for.
if [[ ! ${ZSHARD_BUNDLE:-} ]]; then
    export HWLOC_PLUGINS_PATH=/nowhere HWLOC_COMPONENTS=-linux:pci,-linux:io,-x86
fi

# For a test of what users install.
with_all_of_hwloc() {
    unset HWLOC_PLUGINS_PATH HWLOC_COMPONENTS
}

fail() {
    echo "FAIL: $*" >&2
    exit 1
}

skip() {
    echo "SKIP: $*"
    exit 77
}

# Ends a test whose remaining steps stock Open MPI cannot pass.
needs_zshard() {
    [[ -z $ZSHARD_TEST_STOCK ]] || skip "the rest needs zshard, and ZSHARD_TEST_STOCK is set"
}

# use_open_mpi MPIRUN OMPI_INFO: for all later jobs.
use_open_mpi() {
    MPIRUN=$1 OMPI_INFO=$2
    ompi_major=$("$OMPI_INFO" --version | sed -n 's/^Open MPI v\([0-9]*\).*/\1/p')
    # Open MPI 5.0 renamed the shared-memory transport.
    local_btls=self,sm
    if ((ompi_major == 4)); then
        local_btls=self,vader
    fi
}
use_open_mpi "$MPIRUN" "$OMPI_INFO"

# with_plugin COMMAND...: lets Open MPI find the component, without selecting it.
with_plugin() {
    OMPI_MCA_opal_mca_base_component_path=$ZSHARD_PLUGIN_DIR:SYSTEM_DEFAULT "$@"
}

# with_timeout COMMAND...: a hung job ends with status 124.
with_timeout() {
    local seconds=$ZSHARD_TEST_TIMEOUT
    if [[ ${ZSHARD_TEST_DEADLINE:-} ]]; then
        seconds=$((ZSHARD_TEST_DEADLINE - $(date +%s)))
        ((seconds > 0)) || return 124
    fi
    timeout --kill-after 10 "$seconds" "$@" </dev/null
}

# run_stock RANKS [MPIRUN-OPTIONS...] PROGRAM [ARGS...]
# Ranks are not bound, since "make -j check" would bind every job to the same cores.
run_stock() {
    local ranks=$1 yield=0
    shift
    if ((ranks > $(nproc))); then
        yield=1
    fi
    UCX_NET_DEVICES=lo OMPI_MCA_btl=$local_btls OMPI_MCA_pml=${OMPI_MCA_pml:-ob1} \
        OMPI_MCA_mpi_yield_when_idle=${OMPI_MCA_mpi_yield_when_idle:-$yield} \
        with_timeout "$MPIRUN" --oversubscribe --bind-to none -n "$ranks" "$@"
}

# run_zshard RANKS [MPIRUN-OPTIONS...] PROGRAM [ARGS...]
run_zshard() {
    with_plugin run_stock "$1" --mca coll zshard "${@:2}"
}

# run_legal RANKS [MPIRUN-OPTIONS...] PROGRAM [ARGS...]: for programs that any MPI library must run.
run_legal() {
    if [[ $ZSHARD_TEST_STOCK ]]; then
        run_stock "$@"
    else
        run_zshard "$@"
    fi
}

# run_on_hosts LAYOUT [MPIRUN-OPTIONS...] PROGRAM [ARGS...]
# LAYOUT gives each host's ranks, as in 3+2+1. With 2+2/node, ranks go to the hosts in turn.
# The test hosts have a network of their own, so these jobs need not keep to loopback.
run_on_hosts() {
    local slots=${1%/*} pluses=${1//[^+]/} options=(--mca coll zshard)
    if [[ $ZSHARD_TEST_STOCK ]]; then
        options=()
    fi
    if [[ $1 == */* ]]; then
        options+=(--map-by "${1#*/}")
    fi
    ZSHARD_TEST_MANY_HOSTS=1 OMPI_MCA_btl=$local_btls,tcp OMPI_MCA_pml=${OMPI_MCA_pml:-ob1} \
        MPIRUN=$MPIRUN with_plugin with_timeout bash "$ZSHARD_SRCDIR/test/hosts/on-hosts" \
        $((${#pluses} + 1)) "$slots" -- "${options[@]}" "${@:2}"
}

# Starts no job, whose failure must not become a skip. Open MPI 5.0's mpirun also hangs now and then
# on a program that ends at once.
needs_hosts() {
    MPIRUN=true run_on_hosts 1+1 true ||
        skip "cannot make test hosts, which need root, namespaces and iproute2"
}

# needs_memory GIB
needs_memory() {
    local file available
    runs_alone
    available=$(($(awk '/^MemAvailable:/ { print $2 }' /proc/meminfo) * 1024))
    for file in /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes; do
        if [[ -r $file && $(<"$file") =~ ^[0-9]+$ ]] && (($(<"$file") < available)); then
            available=$(<"$file")
        fi
    done
    ((available >= $1 << 30)) || skip "needs $1 GiB of free memory"
}

needs_pml_ucx() {
    "$OMPI_INFO" --parsable | grep '^mca:pml:ucx:' >/dev/null || skip "Open MPI has no pml/ucx"
}

# suite LAUNCHER ARGS... -- [--threads] PATTERN...: runs those cases of test/mpi/suite in one job.
# Stock's vector kernels saturate narrow sums, so the control runs without them.
suite() {
    local launch=()
    while [[ $1 != -- ]]; do
        launch+=("$1")
        shift
    done
    if [[ $ZSHARD_TEST_STOCK ]]; then
        launch+=(--mca op ^avx)
    fi
    echo "== ${launch[*]}"
    "${launch[@]}" "$ZSHARD_BUILDDIR/test/mpi/suite" "$(mktemp -d -p "$scratch")" "${@:2}"
}

# capture COMMAND...: shows the command's output, and keeps it for the expect_ functions.
capture() {
    local status=0
    "$@" >"$scratch/stdout" 2>"$scratch/stderr" || status=$?
    cat "$scratch/stdout" "$scratch/stderr"
    return "$status"
}

# expect_messages COUNT PATTERN: that many of zshard's captured messages match.
expect_messages() {
    local found
    found=$(grep -Ec "^zshard: $2" "$scratch/stderr") || true
    ((found == $1)) || fail "$found messages match '$2', not $1"
}

# quietly COMMAND...: captures a job in which UCX must log no warning or error, at its end either.
quietly() {
    capture "$@"
    ! grep -Eq 'UCX +(WARN|ERROR|FATAL)' "$scratch/stdout" "$scratch/stderr" || fail "UCX complained"
}

# expect_job_ends COMMAND...: captures a job that must fail, and not by hanging.
expect_job_ends() {
    local status=0
    capture "$@" || status=$?
    ((status != 0 && status != 124 && status != 137)) || fail "exit status $status from: $*"
}

# expect_served COLLECTIVE...: the captured report counts calls of each.
expect_served() {
    local name
    for name; do
        [[ $ZSHARD_TEST_STOCK ]] || expect_messages 1 "$name calls=[1-9]"
    done
}

# expect_bad_value PARAMETER VALUE: the job ends at MPI_Init, with a message that names both.
expect_bad_value() {
    # By default, mpirun waits for a second before it ends a job that has failed.
    expect_job_ends suite run_zshard 1 --mca odls_base_sigkill_timeout 0 \
        --mca "coll_zshard_$1" "$2" -- 'sizes.fewer*'
    ! grep -q '^sizes\.' "$scratch/stdout" || fail "coll_zshard_$1=$2 got past MPI_Init"
    grep "^zshard: .*coll_zshard_$1" "$scratch/stderr" | grep -qF -- "$2" ||
        fail "no message names coll_zshard_$1 and $2"
}
