dnl JITMEM_FIND_LLVM([LLVM-CONFIG])
dnl Looks for LLVM 19 or later, through the given llvm-config or else the usual names. Sets
dnl have_llvm to yes or no, and substitutes LLVM_CPPFLAGS and LLVM_LIBS, which are empty without it.
AC_DEFUN([JITMEM_FIND_LLVM], [
  AC_ARG_VAR([LLVM_CONFIG], [llvm-config of LLVM 19 or later])
  m4_ifnblank([$1], [AS_IF([test -n "$1"], [LLVM_CONFIG=$1])])
  AC_CHECK_PROGS([LLVM_CONFIG], [llvm-config-19 llvm-config], [false])
  AC_MSG_CHECKING([for LLVM 19 or later])
  have_llvm=no
  AS_IF([llvm_include=$("$LLVM_CONFIG" --includedir 2>&AS_MESSAGE_LOG_FD)], [
    dnl As system headers, so that their warnings are not ours.
    LLVM_CPPFLAGS="-isystem $llvm_include"
    LLVM_LIBS=$("$LLVM_CONFIG" --ldflags --libs --system-libs | tr '\n' ' ')
    saved_CPPFLAGS=$CPPFLAGS saved_LIBS=$LIBS
    CPPFLAGS="$CPPFLAGS $LLVM_CPPFLAGS" LIBS="$LLVM_LIBS $LIBS"
    AC_LINK_IFELSE([AC_LANG_PROGRAM([[
      #include <llvm-c/LLJIT.h>
      #include <llvm/Config/llvm-config.h>
      #if LLVM_VERSION_MAJOR < 19
      #error older than LLVM 19
      #endif]], [[return !LLVMOrcCreateLLJITBuilder();]])], [have_llvm=yes])
    CPPFLAGS=$saved_CPPFLAGS LIBS=$saved_LIBS])
  AC_MSG_RESULT([$have_llvm])
  AS_IF([test $have_llvm = no], [LLVM_CPPFLAGS= LLVM_LIBS=])
  AC_SUBST([LLVM_CPPFLAGS])
  AC_SUBST([LLVM_LIBS])
  JITMEM_FIND_LLVM_CXX])

dnl For the examples and tests of llvm.hpp: the conditionals HAVE_LLVM_CXX and HAVE_MLIR, and
dnl LLVM_CXXFLAGS and MLIR_LIBS. The probes avoid the large headers, which take seconds each.
AC_DEFUN([JITMEM_FIND_LLVM_CXX], [
  have_llvm_cxx=no have_mlir=no
  AS_IF([test $have_llvm = yes], [
    LLVM_CXXFLAGS=-std=c++17
    test "$("$LLVM_CONFIG" --has-rtti)" = YES || LLVM_CXXFLAGS="$LLVM_CXXFLAGS -fno-rtti"
    dnl Debian keeps libMLIR where the loader does not look.
    MLIR_LIBS="-Wl,-rpath,$("$LLVM_CONFIG" --libdir) -lMLIRExecutionEngine -lMLIR"
    AC_LANG_PUSH([C++])
    saved_CXXFLAGS=$CXXFLAGS saved_LIBS=$LIBS
    CXXFLAGS="$CXXFLAGS $LLVM_CPPFLAGS $LLVM_CXXFLAGS" LIBS="$LLVM_LIBS $LIBS"
    AC_MSG_CHECKING([whether $CXX can use LLVM from C++17])
    AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <llvm/Support/Errno.h>
      #include <optional>]], [[return llvm::sys::StrError(*std::optional(1)).empty();]])],
      [have_llvm_cxx=yes])
    AC_MSG_RESULT([$have_llvm_cxx])
    AC_MSG_CHECKING([for MLIR])
    LIBS="$MLIR_LIBS $LIBS"
    AS_IF([test $have_llvm_cxx = yes && test -f "$llvm_include/mlir/ExecutionEngine/ExecutionEngine.h"],
      [AC_LINK_IFELSE([AC_LANG_PROGRAM], [have_mlir=yes])])
    AC_MSG_RESULT([$have_mlir])
    CXXFLAGS=$saved_CXXFLAGS LIBS=$saved_LIBS
    AC_LANG_POP([C++])])
  AC_SUBST([LLVM_CXXFLAGS])
  AC_SUBST([MLIR_LIBS])
  AM_CONDITIONAL([HAVE_LLVM_CXX], [test $have_llvm_cxx = yes])
  AM_CONDITIONAL([HAVE_MLIR], [test $have_mlir = yes])])
