#!/bin/sh
# Measures how much of the core library the tests run. Builds in the current directory.
set -eu
for tool in gcc gcov gcovr; do
    command -v $tool >/dev/null || {
        echo "make coverage needs $tool" >&2
        exit 1
    }
done
unset MAKEFLAGS MFLAGS MAKELEVEL
gcc -fPIC -c t/coverage-exit.c && ar rc libexit.a coverage-exit.o
# gcc's own fork would clear what the fork handlers have counted in the child.
./configure --quiet --disable-shared CC=gcc CXX=g++ LLVM_CONFIG=false \
    LDFLAGS="--coverage -Wl,--wrap=_exit,-u,__wrap__exit,$PWD/libexit.a" \
    CFLAGS='-O0 --coverage -fprofile-update=atomic -fno-builtin-fork'
# This build's make expands the list, because the tree that called us may have LLVM's tests in it.
${MAKE:-make} -s -j2 check TESTS="\$(coverage_tests)"
# The stand-ins hold files of src/ as other systems compile them, which gcovr cannot merge with ours.
rm -f ./*conftest*.gcno t/077[0-9]-*.gcno t/077[0-9]-*.gcda
mkdir report
# gcov derives some counts from others, and gets a negative one where a process forks or exits.
gcovr --gcov-ignore-parse-errors --filter src/ --exclude 'src/(cli|llvm)/' \
    --txt - --html-details report/index.html \
    --print-summary --fail-under-line 97 --fail-under-branch 93
