# shellcheck shell=bash
# What CI passes to configure. Full debug information is slow to compile, and changes no instruction.
# shellcheck disable=SC2034
options=(--enable-werror CFLAGS='-O2 -g1' CXXFLAGS='-O2 -g1')
