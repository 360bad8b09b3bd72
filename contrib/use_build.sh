# shellcheck shell=bash
# Points the tests' launchers at a build, or at the bundle whose command has set ZSHARD_BUNDLE.

# use_build FOLDER: sets what test/mpi/common.sh needs, but for ZSHARD_SRCDIR.
use_build() {
    ZSHARD_BUILDDIR=$(cd "$1" && pwd)
    if [[ ${ZSHARD_BUNDLE:-} ]]; then
        ZSHARD_PLUGIN_DIR=$ZSHARD_BUNDLE/lib/openmpi
        MPIRUN=$ZSHARD_BUNDLE/bin/mpirun
        OMPI_INFO=$ZSHARD_BUNDLE/bin/ompi_info
    else
        ZSHARD_PLUGIN_DIR=$ZSHARD_BUILDDIR/plugin
        MPIRUN=$(sed -n 's/^MPIRUN = //p' "$1/Makefile")
        OMPI_INFO=$(sed -n 's/^OMPI_INFO = //p' "$1/Makefile")
    fi
    export ZSHARD_BUILDDIR ZSHARD_PLUGIN_DIR MPIRUN OMPI_INFO
}
