# ZS_CHECK_CUDA
# -------------
# Looks for the CUDA Toolkit. Sets the conditional HAVE_CUDA and zs_cuda_summary, and substitutes:
#   NVCC, NVCC_WERROR
#   CUDA_CFLAGS     for cuda.h; no CUDA library is linked
#   CUDA_PTX_ARCH   the oldest architecture listed, whose PTX every newer GPU can compile
#   CUDA_CODE       what the fatbin holds, as nvcc's -code takes it
AC_DEFUN([ZS_CHECK_CUDA], [
AC_ARG_WITH([cuda],
    [AS_HELP_STRING([--with-cuda@<:@=DIR@:>@],
        [serve GPU buffers, with the CUDA Toolkit in DIR (default: if a Toolkit is found)])],
    [], [with_cuda=auto])
AC_ARG_WITH([cuda-arch],
    [AS_HELP_STRING([--with-cuda-arch=LIST],
        [compute capabilities to compile the kernels for; newer GPUs use the PTX of the oldest
         (default: 75,80,90)])],
    [], [with_cuda_arch=75,80,90])
AC_ARG_VAR([NVCC], [CUDA's compiler (default: on PATH, in CUDA_HOME, or in /usr/local/cuda)])
AC_ARG_VAR([NVCCFLAGS], [more flags for NVCC, such as -ccbin g++-12])

zs_have_cuda=no
zs_cuda_summary="no (--without-cuda)"
AS_IF([test "x$with_cuda" != xno], [
    _ZS_CUDA_ARCHITECTURES
    _ZS_CUDA_TOOLKIT
    AS_IF([test -z "$zs_cuda_lack"],
        [zs_have_cuda=yes
         zs_cuda_summary="yes (Toolkit $zs_cuda_version, $NVCC, $CUDA_CODE)"],
        [test "x$with_cuda" = xauto],
        [zs_cuda_summary="no (cannot find $zs_cuda_lack)"],
        [ZS_MISSING([$zs_cuda_lack], [$zs_cuda_package],
            [$zs_cuda_advice
To build without GPU support, pass --without-cuda.])])])

AS_IF([test $zs_have_cuda = no], [NVCC= CUDA_CFLAGS=])
AS_IF([test "x$enable_werror" = xyes], [NVCC_WERROR="-Werror all-warnings"])
AM_CONDITIONAL([HAVE_CUDA], [test $zs_have_cuda = yes])
AC_SUBST([NVCC_WERROR])
AC_SUBST([CUDA_CFLAGS])
AC_SUBST([CUDA_PTX_ARCH])
AC_SUBST([CUDA_CODE])
])

# The kernels' __grid_constant__ arguments need 70.
AC_DEFUN([_ZS_CUDA_ARCHITECTURES], [
CUDA_PTX_ARCH=
for zs_arch in `echo "$with_cuda_arch" | tr ', ' '\n\n' | sed 's/^sm_//' | sort -u | sort -n`; do
    AS_CASE([$zs_arch],
        [[[7-9][0-9] | [1-9][0-9][0-9]]], [],
        [CUDA_PTX_ARCH=; break])
    AS_IF([test -z "$CUDA_PTX_ARCH"], [CUDA_PTX_ARCH=compute_$zs_arch CUDA_CODE=compute_$zs_arch])
    CUDA_CODE=$CUDA_CODE,sm_$zs_arch
done
AS_IF([test -z "$CUDA_PTX_ARCH"],
    [AC_MSG_ERROR([--with-cuda-arch needs numbers from 70 up, such as 80,90, not '$with_cuda_arch'])])
])

# Leaves zs_cuda_lack empty, or says in it what is missing.
AC_DEFUN([_ZS_CUDA_TOOLKIT], [
zs_cuda_lack=
zs_cuda_package=nvidia-cuda-toolkit
zs_cuda_advice="Debian 12's is too old: NVIDIA's own package is cuda-toolkit.
To use another installation, pass --with-cuda=DIR, where DIR/bin/nvcc is."

AC_MSG_CHECKING([for nvcc])
AS_CASE([$with_cuda],
    [yes | auto],
    [zs_cuda_place=${NVCC:+" at $NVCC"}
     AS_IF([test -n "$NVCC"], [NVCC=`command -v "$NVCC"`],
        [NVCC=`PATH=$PATH${CUDA_HOME:+:$CUDA_HOME/bin}:/usr/local/cuda/bin; command -v nvcc`])],
    [zs_cuda_place=" in $with_cuda"
     NVCC=`cd "$with_cuda" 2>/dev/null && pwd`/bin/nvcc
     test -d "$with_cuda" || NVCC=])
zs_cuda_version=`"$NVCC" --version 2>/dev/null | sed -n 's/.*release \([[0-9]][[0-9.]]*\),.*/\1/p'`
AS_IF([test -z "$zs_cuda_version"],
    [AC_MSG_RESULT([no])
     zs_cuda_lack="the CUDA Toolkit 12.0 or later$zs_cuda_place"],
    [AC_MSG_RESULT([$NVCC, $zs_cuda_version])
     AS_IF([test "${zs_cuda_version%%.*}" -lt 12],
        [zs_cuda_lack="the CUDA Toolkit 12.0 or later: $NVCC is of $zs_cuda_version"])])

AS_IF([test -z "$zs_cuda_lack"], [
    AC_MSG_CHECKING([whether nvcc compiles for $CUDA_CODE])
    echo '#include <cuda.h>
__global__ void kernel() {}' >conftest.cu
    AS_IF([$NVCC $NVCCFLAGS -std=c++17 -arch=$CUDA_PTX_ARCH -code=$CUDA_CODE -fatbin \
            -MD -MF conftest.d -o conftest.fatbin conftest.cu >&AS_MESSAGE_LOG_FD 2>&1],
        [AC_MSG_RESULT([yes])
         # Toolkits keep their headers in different places, and nvcc knows where.
         zs_dir=`tr ' ' '\n' <conftest.d | sed -n 's|/cuda\.h$||p' | sed 1q`
         zs_dir=`cd "$zs_dir" && pwd -P`
         AS_IF([test "$zs_dir" != /usr/include], [CUDA_CFLAGS="-isystem $zs_dir"])],
        [AC_MSG_RESULT([no])
         zs_cuda_lack="an nvcc that compiles for $CUDA_CODE"
         zs_cuda_package=g++
         zs_cuda_advice="config.log has the error. 'nvcc --list-gpu-code' lists what --with-cuda-arch
may name, and NVCCFLAGS='-ccbin COMPILER' gives nvcc another C++ compiler."])
    rm -f conftest.cu conftest.d conftest.fatbin])
])
