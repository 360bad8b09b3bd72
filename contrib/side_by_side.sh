# shellcheck shell=bash
# Runs several checks at once, for the scripts that source this file.

# side_by_side LABEL FUNCTION NAME...: calls the function with each name, prints their outputs in
# order, and ends with the counts. Call it last, and not as a condition, which turns off "set -e".
side_by_side() {
    local label=$1 function=$2 name failed=0 status
    local -A pids
    shift 2

    outputs=$(mktemp -d)
    trap 'rm -rf "$outputs"' EXIT
    for name in "$@"; do
        (
            # Job control is off, and so they would otherwise ignore Ctrl-C.
            trap - INT
            "$function" "$name"
        ) >"$outputs/$name" 2>&1 &
        pids[$name]=$!
    done
    for name in "$@"; do
        status=0
        wait "${pids[$name]}" || status=$?
        cat "$outputs/$name"
        if ((status == 0)); then
            echo "PASS: $label $name"
        else
            echo "FAIL: $label $name"
            failed=$((failed + 1))
        fi
    done
    echo "$(($# - failed)) passed, $failed failed, 0 skipped"
    ((failed == 0))
}
