AC_PREREQ([2.69])
AC_INIT([jitmem], [0.3.0])
AC_CONFIG_SRCDIR([include/jitmem.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AC_CONFIG_HEADERS([config.h])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
AC_PROG_CXX dnl for tests only: the library builds without it
AC_PROG_AWK
AC_PROG_SED
AM_PROG_AR
LT_INIT

dnl The static library's objects, which get no -DPIC, hide the public names. Two shared libraries
dnl that each hold it would otherwise get a mixture of both copies. --with-pic would give both
dnl libraries the same objects, and -fPIC is given anyway.
pic_mode=default
AH_BOTTOM([#if defined JM_INSTALLED_LIBRARY && !defined PIC
#define JITMEM_API __attribute__((visibility("hidden")))
#endif])

dnl Every probe compiles or links and none runs, so that cross builds get the same answers.

AC_CACHE_CHECK([for the option that gives C11 with atomics], [jitmem_cv_c11], [
  jitmem_cv_c11=unsupported
  saved_CC=$CC
  for option in '' -std=gnu11; do
    CC="$saved_CC $option"
    AC_COMPILE_IFELSE([AC_LANG_SOURCE([[
      #include <stdatomic.h>
      #if __STDC_VERSION__ < 201112L
      #error older than C11
      #endif
      _Thread_local atomic_int value;]])], [jitmem_cv_c11=${option:-none}; break])
  done
  CC=$saved_CC])
AS_CASE([$jitmem_cv_c11],
  [unsupported], [AC_MSG_ERROR([$CC lacks C11 with <stdatomic.h>; set CC to a newer compiler])],
  [none], [],
  [CC="$CC $jitmem_cv_c11"])

AC_SEARCH_LIBS([pthread_mutexattr_settype], [pthread], [],
  [AC_MSG_ERROR([POSIX threads are required])])
AC_SEARCH_LIBS([dlsym], [dl], [], [AC_MSG_ERROR([dlsym is required])])
AC_CACHE_CHECK([for the compiler runtime's __cpu_model], [jitmem_cv_cpu_model], [
  AC_LINK_IFELSE([AC_LANG_PROGRAM([[extern unsigned __cpu_model[4];]],
      [[__builtin_cpu_init(); return (int)__cpu_model[0];]])],
    [jitmem_cv_cpu_model=yes], [jitmem_cv_cpu_model=no])])
AS_IF([test "$jitmem_cv_cpu_model" = yes],
  [AC_DEFINE([HAVE_CPU_MODEL], [1], [Define if the compiler runtime has __cpu_model.])])
dnl For the tests. 32-bit Arm has no such search, and the unwinder of musl-gcc links only with glibc.
AC_CHECK_FUNCS([_Unwind_Find_FDE])

dnl JITMEM_LINKER_FLAG(CACHE-NAME, FLAG, ACTION-IF-ACCEPTED)
AC_DEFUN([JITMEM_LINKER_FLAG], [
  AC_CACHE_CHECK([whether the linker accepts $2], [jitmem_cv_ld_$1], [
    saved_LDFLAGS=$LDFLAGS
    LDFLAGS="$LDFLAGS $2"
    echo 'CONFTEST { global: *; };' >conftest.map
    AC_LINK_IFELSE([AC_LANG_PROGRAM], [jitmem_cv_ld_$1=yes], [jitmem_cv_ld_$1=no])
    rm -f conftest.map
    LDFLAGS=$saved_LDFLAGS])
  AS_IF([test "$jitmem_cv_ld_$1" = yes], [$3])])
JITMEM_LINKER_FLAG([version_script], [-Wl,--version-script=conftest.map], [:])
AM_CONDITIONAL([HAVE_VERSION_SCRIPT], [test "$jitmem_cv_ld_version_script" = yes])

JITMEM_LINKER_FLAG([dynamic_list], [-Wl,--dynamic-list=$srcdir/src/interposable.list], [:])
AM_CONDITIONAL([HAVE_DYNAMIC_LIST], [test "$jitmem_cv_ld_dynamic_list" = yes])

JITMEM_LINKER_FLAG([defsym], [-Wl,--defsym=jitmem_alias=main], [:])
AM_CONDITIONAL([HAVE_DEFSYM], [test "$jitmem_cv_ld_defsym" = yes])

dnl Backends. missing_NAME holds the reason why one cannot be built, and is empty if it can.

missing_anon=
missing_memfd='the C library has no memfd_create (glibc has it from 2.27, musl from 1.1.20)'
AC_CHECK_DECL([memfd_create], [AC_CHECK_FUNC([memfd_create], [missing_memfd=])], [],
  [[#include <sys/mman.h>]])
AS_CASE([$host_os],
  [netbsd*], [missing_memfd='on NetBSD a mapping of a memfd can never gain a protection'])
AS_CASE([$host_os],
  [darwin*], [missing_shm='macOS cannot map shm objects privately or run code from them'],
  [missing_shm='the C library has no shm_open'
   AC_SEARCH_LIBS([shm_open], [rt], [missing_shm=])])

backends=
for candidate in memfd shm anon; do
  eval "missing=\$missing_$candidate"
  test -n "$missing" || backends="${backends:+$backends }$candidate"
done

AC_ARG_WITH([backend],
  [AS_HELP_STRING([--with-backend=auto|memfd|shm|anon],
    [where pages come from; auto, the default, takes the first that is available])],
  [], [with_backend=auto])
AS_CASE([$with_backend],
  [auto], [backend=${backends%% *}],
  [memfd|shm|anon], [
    backend=$with_backend
    eval "missing=\$missing_$backend"
    AS_IF([test -n "$missing"],
      [AC_MSG_ERROR([the $backend backend is not available: $missing; choose one of: $backends])])],
  [AC_MSG_ERROR([unknown backend '$with_backend'; choose auto, memfd, shm or anon])])

AC_SUBST([BACKEND], [$backend])
AC_SUBST([BACKENDS], [$backends])
AM_CONDITIONAL([BACKEND_MEMFD], [test "$backend" = memfd])
AM_CONDITIONAL([BACKEND_SHM], [test "$backend" = shm])
AM_CONDITIONAL([BACKEND_ANON], [test "$backend" = anon])
AM_CONDITIONAL([CAN_BUILD_MEMFD], [test -z "$missing_memfd"])
AM_CONDITIONAL([CAN_BUILD_SHM], [test -z "$missing_shm"])
AS_IF([test -z "$missing_memfd"],
  [AC_DEFINE([CAN_BUILD_MEMFD], [1], [Define if the memfd backend can be built.])])
AS_IF([test -z "$missing_shm"],
  [AC_DEFINE([CAN_BUILD_SHM], [1], [Define if the shm backend can be built.])])

AC_ARG_ENABLE([core-only],
  [AS_HELP_STRING([--enable-core-only],
    [build only the mapper and the pool: no engine, tools, frames or commands])],
  [], [enable_core_only=no])
AM_CONDITIONAL([CORE_ONLY], [test "$enable_core_only" = yes])

dnl Without the option, LLVM is still looked for: the tests of llvm.hpp and the benchmarks use it.
AC_ARG_WITH([llvm],
  [AS_HELP_STRING([--with-llvm@<:@=LLVM-CONFIG@:>@],
    [also build libjitmem-llvm and jitmem-llvm, which compile IR; needs LLVM 19 or later])],
  [], [with_llvm=no])
AS_CASE([$with_llvm], [yes|no], [llvm_config=], [llvm_config=$with_llvm])
JITMEM_FIND_LLVM([$llvm_config])
AS_IF([test "$with_llvm" = no], [build_llvm=no], [build_llvm=yes])
AS_IF([test $build_llvm = yes && test $have_llvm = no],
  [AC_MSG_ERROR([--with-llvm needs LLVM 19 or later, and none works (tried: $LLVM_CONFIG); install it, or name its llvm-config])])
AS_IF([test $build_llvm = yes && test "$enable_core_only" = yes],
  [AC_MSG_ERROR([--with-llvm needs the engine; do without --enable-core-only])])
AM_CONDITIONAL([WITH_LLVM], [test $build_llvm = yes])
JITMEM_PEERS

dnl CMake passes over an installation for another size of pointer.
AC_CACHE_CHECK([the size of a pointer], [jitmem_cv_pointer_size],
  [AC_COMPILE_IFELSE([AC_LANG_SOURCE([[_Static_assert(sizeof(void *) == 8, "");]])],
    [jitmem_cv_pointer_size=8], [jitmem_cv_pointer_size=4])])
AC_SUBST([POINTER_SIZE], [$jitmem_cv_pointer_size])

AC_CONFIG_FILES([Makefile jitmem.pc jitmem-llvm.pc])
AC_OUTPUT

AS_ECHO(["
$PACKAGE_STRING

  backend:          $backend
  tested backends:  $backends
  core only:        $enable_core_only
  libjitmem-llvm:   $build_llvm
  host:             $host
  compiler:         $CC $CFLAGS
  shared library:   $enable_shared
  static library:   $enable_static
  prefix:           $prefix
"])
