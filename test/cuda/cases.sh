# shellcheck shell=bash
# A test's cases are its functions case_NAME, stand_in_case_NAME and gpu_case_NAME. The last two run
# on that driver only. contrib/gpu-check gives each a minute, so keep a GPU's cases short.

# cases_of TEST-FILE KIND: the names of those for the stand_in, or for a gpu.
cases_of() {
    sed -nE "s/^($2_)?case_([a-z0-9_]+)\(\) \{\$/\2/p" "$1"
}

# run_cases [NAME]...: by default, all for this driver.
run_cases() {
    local kind=gpu name names=("$@")

    ! on_stand_in || kind=stand_in
    (($# > 0)) || mapfile -t names < <(cases_of "$0" "$kind")
    ((${#names[@]} > 0)) || skip "this needs the controls of the stand-in driver"
    for name in "${names[@]}"; do
        if declare -F "case_$name" >/dev/null; then
            "case_$name"
        elif declare -F "${kind}_case_$name" >/dev/null; then
            "${kind}_case_$name"
        elif declare -F "gpu_case_$name" >/dev/null; then
            skip "this needs a real GPU"
        else
            fail "$0 has no case $name for this driver"
        fi
    done
}
