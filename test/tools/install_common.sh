# shellcheck shell=bash
# What the tests of an installation share: a user who has set nothing, and has no privileges.

# shellcheck source=test/tools/common.sh
source "$ZSHARD_SRCDIR/test/tools/common.sh"

unset OMPI_MCA_opal_mca_base_component_path OMPI_MCA_mca_base_component_path MAKEFLAGS
with_all_of_hwloc
umask 022
chmod 755 "$scratch"
export HOME=$scratch/home
prefix=$HOME/zshard
mkdir -p "$HOME/.openmpi"

# The words to put before a command of that user's.
as_user=(env)

# As root, hands the home folder to nobody, who then runs all jobs.
drop_root() {
    local drop=(setpriv --reuid=65534 --regid=65534 --clear-groups
        env -u OMPI_ALLOW_RUN_AS_ROOT -u OMPI_ALLOW_RUN_AS_ROOT_CONFIRM -C "$HOME" TMPDIR="$HOME")

    ((EUID == 0)) || return 0
    if ! "${drop[@]}" "$OMPI_INFO" --version; then
        echo "Staying root, since this Open MPI is out of nobody's reach."
        return 0
    fi
    chown -R 65534:65534 "$HOME"
    # shellcheck disable=SC2034 # only some tests use it
    as_user=("${drop[@]}")
    printf '#!/usr/bin/env bash\nexec %s "$@"\n' "$(printf '%q ' "${drop[@]}" "$MPIRUN")" \
        >"$scratch/mpirun"
    chmod +x "$scratch/mpirun"
    MPIRUN=$scratch/mpirun
}

# make_staged TARGET: DESTDIR keeps every file in $stage, wherever configure was told to put it.
stage=$scratch/stage
make_staged() {
    ln -sfn "$stage$prefix" "$prefix"
    make -C "$ZSHARD_BUILDDIR" --no-print-directory DESTDIR="$stage" prefix="$prefix" \
        exec_prefix="$prefix" bindir="$prefix/bin" libdir="$prefix/lib" \
        includedir="$prefix/include" datarootdir="$prefix/share" mandir="$prefix/share/man" "$@"
}

# Sets $step to the last line of "make install", whose output is in $output.
read_step() {
    step=$(tail -n 1 "$output" | xargs)
    [[ $step == "export OMPI_MCA_opal_mca_base_component_path=$prefix/lib/openmpi:SYSTEM_DEFAULT" ]] ||
        fail "make install did not end with the step"
}

job=(--mca coll zshard "$prefix/bin/zshard-bench" -c allreduce -e 1K -n 1)

# expect_job_served [MPIRUN-OPTION...]
# shellcheck disable=SC2120 # only some tests pass options
expect_job_served() {
    expect_status 0 run_stock 2 "$@" "${job[@]}"
    expect_lines 1 '^# served by: zshard$'
}

# The Open MPI under test comes first on PATH, by the names that zshard-info looks for.
put_open_mpi_on_path() {
    mkdir "$scratch/open-mpi"
    ln -s "$(command -v "$MPIRUN")" "$scratch/open-mpi/mpirun"
    ln -s "$(command -v "$OMPI_INFO")" "$scratch/open-mpi/ompi_info"
    PATH=$scratch/open-mpi:$PATH
}

is_git_checkout() {
    [[ $(git -C "$ZSHARD_SRCDIR" rev-parse --show-toplevel 2>/dev/null) -ef $ZSHARD_SRCDIR ]]
}
