dnl The peers and inputs of "make bench". Each is optional. A few tests use them too.

dnl JITMEM_PEER(NAME, CONDITION): defines HAVE_NAME for both C and make.
AC_DEFUN([JITMEM_PEER], [
  AS_IF([$2], [AC_DEFINE([HAVE_$1], [1], [Define if the benchmarks can use $1.])])
  AM_CONDITIONAL([HAVE_$1], [$2])])

dnl JITMEM_PEER_ARCHIVE(NAME, HEADER, FILE): substitutes the path of a static library as NAME.
AC_DEFUN([JITMEM_PEER_ARCHIVE], [
  AC_CHECK_HEADER([$2], [$1=$($CC -print-file-name=$3 2>&AS_MESSAGE_LOG_FD)], [$1=])
  AC_SUBST([$1])
  JITMEM_PEER([$1], [test -f "$$1"])])

dnl Comes after JITMEM_FIND_LLVM.
AC_DEFUN([JITMEM_PEERS], [
  AC_LANG_PUSH([C++])
  AC_CHECK_HEADER([asmjit/core.h], [], [], [/* nothing else */])
  AC_CHECK_HEADER([exception], [], [], [/* nothing else */])
  AC_LANG_POP([C++])
  JITMEM_PEER([ASMJIT], [test "$ac_cv_header_asmjit_core_h" = yes])
  JITMEM_PEER([EXCEPTIONS], [test "$ac_cv_header_exception" = yes])

  JITMEM_PEER([LLJIT], [test "$have_llvm" = yes])
  AC_CHECK_HEADER([libtcc.h], [AC_CHECK_LIB([tcc], [tcc_new], [:], [], [-ldl])])
  JITMEM_PEER([LIBTCC], [test "$ac_cv_lib_tcc_tcc_new" = yes])

  JITMEM_PEER_ARCHIVE([ZLIB_ARCHIVE], [zlib.h], [libz.a])
  JITMEM_PEER_ARCHIVE([SQLITE_ARCHIVE], [sqlite3.h], [libsqlite3.a])])
