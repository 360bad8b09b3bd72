# shellcheck shell=bash
# What the tests of the tools add to the functions that launch MPI jobs.

# shellcheck source=test/mpi/common.sh
source "$ZSHARD_SRCDIR/test/mpi/common.sh"

output=$scratch/output

# expect_status STATUS COMMAND...: leaves what the command printed in $output.
expect_status() {
    local status=0
    "${@:2}" >"$output" 2>&1 || status=$?
    cat "$output"
    ((status == $1)) || fail "'${*:2}' ended with status $status, not $1"
}

# expect_lines COUNT REGEX: that many lines of $output match.
expect_lines() {
    local found
    found=$(grep -cE -e "$2" "$output" || true)
    ((found == $1)) || fail "$found lines match '$2', not $1"
}

needs_toolkit() {
    [[ ${ZSHARD_NVCC:-} ]] || skip "this build is without the CUDA Toolkit"
}

# configured NAME: the value that configure gave a variable of this build.
configured() {
    sed -n "s/^$1 = //p" "$ZSHARD_BUILDDIR/Makefile"
}

needs_unconfigured_source() {
    [[ ! -f $ZSHARD_SRCDIR/config.status ]] ||
        skip "configure refuses a source tree that is configured"
}
