# ZS_MISSING(WHAT, DEBIAN-PACKAGE, [ADVICE])
# ------------------------------------------
# Stops configure, and names the package that provides WHAT.
AC_DEFUN([ZS_MISSING],
[AC_MSG_ERROR([cannot find $1.
On Debian: apt-get install $2[]m4_ifnblank([$3], [
$3])])])
