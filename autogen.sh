#!/bin/sh
# Generates ./configure in a git checkout. A release tarball already has it.
set -eu
cd "$(dirname "$0")"

for tool in autoconf:autoconf automake:automake libtoolize:libtool pkg-config:pkg-config; do
    if ! command -v "${tool%:*}" >/dev/null; then
        echo "autogen.sh: ${tool%:*} is missing. On Debian: apt-get install ${tool#*:}" >&2
        exit 1
    fi
done
exec autoreconf --install --warnings=all
