#!/bin/sh
# C and C++ programs behave under "jitmem run" as they do when linked, whatever compiled them.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=lib/oracle.sh
. "$srcdir/t/lib/oracle.sh"
# shellcheck source=lib/matrix.sh
. "$srcdir/t/lib/matrix.sh"

need_engine
libc=$(predefines __GLIBC__ compile && echo glibc)
gcc='' gxx='' clang='' clangxx=''
# shellcheck disable=SC2086 # CXX may hold options
if is_native; then
    gcc=$(usable gcc) gxx=$(usable g++) clang=$(usable clang) clangxx=$(usable clang++)
elif predefines __clang__ fixture_cc; then
    clang=$CC clangxx=$(usable $CXX)
else
    gcc=$CC gxx=$(usable $CXX)
fi

large='large-pic'
[ "$architecture" = x86_64 ] || large=large

check_matrix \
    'gcc -O0 pie debug all' \
    'gcc -O2 pic split all' \
    "gcc -O3 $large joined" \
    'gcc -Os large plain' \
    'clang -O0 pic joined all' \
    'clang -O2 pie split' \
    'clang -O3 large debug' \
    "clang -Os $large plain"
