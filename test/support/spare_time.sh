# shellcheck shell=bash
# Gives the time in which tests only wait to work that has no deadline.
#
# "nice" will not do: a rank that yields hands its core to any process of its session, and tests then
# take twice as long. So the work gets a session of its own, which Linux schedules as one group.

# The process group of what runs in the background, for the caller to end if it is interrupted.
background=''

# Without root's rights, Linux takes one such change in a tenth of a second.
lowest_session=(setsid bash -c 'sleep 0.1; echo 19 >/proc/self/autogroup && exec "$@"' lowest_session)

# They have none in a control group of the CPU, and no file tells that from within a container.
# So two loops race on one core.
sessions_have_priorities() {
    local core usual lowest loop

    core=$(awk -F '[^0-9]+' '/^Cpus_allowed_list:/ { print $2 }' /proc/self/status)
    # shellcheck disable=SC2016
    loop=(taskset -c "$core" bash -c 'for ((n = 0; ${EPOCHREALTIME/[.,]} < $0; n++)); do :; done
        echo "$n"' "$((${EPOCHREALTIME/[.,]/} + 1000000))")
    {
        usual=$("${loop[@]}") && read -r lowest
    } < <("${lowest_session[@]}" "${loop[@]}") && ((lowest * 4 < usual))
} 2>/dev/null

# in_spare_time LOG SCRIPT COMMAND...: runs the script beside the command, or after it where it
# would slow the command down. Fails if either does.
in_spare_time() {
    local log=$1 script=$2 status=0
    shift 2

    if ! sessions_have_priorities; then
        echo "Sessions have no priorities here, so the work for spare time runs afterwards."
        "$@" || status=$?
        bash -c "$script" >"$log" 2>&1 </dev/null || status=$?
        return "$status"
    fi
    # A core that runs only the idle class counts as free when a rank wakes.
    "${lowest_session[@]}" chrt --idle 0 bash -c "$script" >"$log" 2>&1 </dev/null &
    background=$!
    "$@" || status=$?
    # What is left must not starve behind the machine's other users.
    { echo 0 >"/proc/$background/autogroup"; } 2>/dev/null || true
    wait "$background" || status=$?
    background=''
    return "$status"
}
