# shellcheck shell=bash
# Runs the tests in an order that keeps the cores busy. Source it with $top set to the source tree.

# shellcheck source=test/support/spare_time.sh
source "${top:?}/test/support/spare_time.sh"

# These start first, so that none of them is left to run by itself at the end.
longest=(test/sim/algorithms/scale test/tools/{dist,ompi_source,bundle}.test
    test/{mpi/promises,cuda}/hosts.test test/mpi/results/collectives.test)

# kind_of TEST: a script tells its kind by the functions of test/mpi/common.sh that it calls.
kind_of() {
    if [[ $1 == test/pytorch/* ]] || grep -qs '^needs_memory' "$top/$1"; then
        echo large
    elif grep -qs '^runs_alone' "$top/$1"; then
        echo alone
    elif [[ $1 == test/@(sim|spin|unit/memory)/* ]] || grep -qs '^only_computes' "$top/$1"; then
        echo computing
    else
        echo sharing
    fi
}

# check_kind KIND JOBS [TEST]...
check_kind() {
    (($# == 2)) || make -s -j "$2" check-TESTS TEST_SUITE_LOG="test/$1.log" TESTS="${*:3}" </dev/null
}

# run_schedule TESTS: in a build of all test programs. The list may name variables of the Makefile.
run_schedule() {
    local all name status=0 cores
    local -A of=([large]='' [alone]='' [computing]='' [sharing]='')

    cores=$(nproc)
    all=" $(make -s list-tests ${1:+"TESTS=$1"}) " || return
    for name in "${longest[@]}" $all; do
        if [[ $all == *" $name "* ]]; then
            of[$(kind_of "$name")]+=" $name"
            all=${all//" $name "/ }
        fi
    done

    # shellcheck disable=SC2086 # the lists are words
    {
        # A test that runs alone mostly sleeps. What only computes gets the time that it leaves, and
        # so needs longer before it counts as hung.
        if [[ ${of[alone]} && ${of[computing]} ]]; then
            in_spare_time test/computing.out "$(declare -f check_kind)
                CK_TIMEOUT_MULTIPLIER=5 check_kind computing $((cores / 8 + 2)) ${of[computing]}" \
                check_kind alone 1 ${of[alone]} || status=1
            cat test/computing.out
        else
            check_kind alone 1 ${of[alone]} || status=1
            check_kind computing $((cores / 8 + 2)) ${of[computing]} || status=1
        fi
        # Each starts several ranks, but mostly waits: see test/mpi/harness/yield.c.
        check_kind sharing $((cores / 8 + 4)) ${of[sharing]} || status=1
        # These leave too little time or memory for any other.
        check_kind large 1 ${of[large]} || status=1
    }
    return "$status"
}
