# shellcheck shell=bash
# Runs the victim. Source it: the test starts again with its own /dev/shm and System V, so that it
# can limit them, and so that whatever is left there is its own.
if [[ ${ZSHARD_TEST_ISOLATED-} != "$$" ]]; then
    if ((EUID != 0)) || ! unshare --ipc --mount mount -t tmpfs tmpfs /dev/shm; then
        echo "SKIP: needs root, and namespaces"
        exit 77
    fi
    ZSHARD_TEST_ISOLATED=$$ exec unshare --ipc --mount bash "$0" "$@"
fi
# shellcheck source=test/mpi/common.sh
. "$ZSHARD_SRCDIR/test/mpi/common.sh"

needs_zshard
for folder in "$ZSHARD_BUILDDIR" "$scratch"; do
    [[ $(realpath "$folder") != /dev/shm/* ]] || skip "a private /dev/shm would hide $folder"
done
mount -t tmpfs -o size=4g tmpfs /dev/shm
victim=$ZSHARD_BUILDDIR/test/faults/victim

leftovers() {
    tail -n +2 /proc/sysvipc/shm
    find /dev/shm -mindepth 1 ! -name 'vader_segment.*' ! -name 'sm_segment.*'
}

# mpirun can return before the ranks that it has killed are gone.
expect_nothing_left() {
    local tries
    for ((tries = 0; tries < 100; tries++)); do
        [[ $(leftovers) ]] || return 0
        sleep 0.1
    done
    fail "left behind: $(leftovers)"
}

# launch LAYOUT [MPIRUN-OPTIONS...] -- SCENARIO [NUMBER]: a layout such as 2+1 uses test hosts.
# Sets `status`, and `ranks`.
launch() {
    local layout=$1 launcher=run_zshard options=()
    echo "== $*"
    while shift && [[ $1 != -- ]]; do
        options+=("$1")
    done
    [[ $layout != *+* ]] || launcher=run_on_hosts
    status=0 ranks=$((layout))
    capture "$launcher" "$layout" "${options[@]}" "$victim" "${@:2}" || status=$?
    ((status != 124 && status != 137)) || [[ $2 == killed ]] || fail "the job hung"
    ! grep -Eq '^FAIL|Segmentation fault|Bus error|Aborted|[Ss]ignal:? +(6|7|11)\b' \
        "$scratch/stdout" "$scratch/stderr" || fail "wrong data, or a crash"
    expect_nothing_left
}

survivors() { # PATTERN: of their counts of errors
    grep -Ecx "survivor: $1 errors" "$scratch/stdout" || true
}

expect_right_results() {
    ((status == 0 && $(survivors 0) == ranks)) || fail "not all ranks got right results"
}

# Every call returned, with a right result or an explained error. Or zshard ended the job, and said why.
expect_clear_end() {
    expect_messages 0 'stall in'
    if ((status != 0)); then
        grep -Eq '^zshard: rank [0-9]+ (cannot start|has no memory left)' "$scratch/stderr" ||
            fail "the job ended with no reason given"
        return
    fi
    (($(survivors '[0-9]+') == ranks)) || fail "a rank did not finish"
    (($(survivors 0) == ranks)) || grep '^zshard: ' "$scratch/stderr" | grep -v 'only once' >/dev/null ||
        fail "an error came with no message"
}
