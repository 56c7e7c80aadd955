#!/bin/sh
# Exceptions pass through generated code in hosts that throw, profile, trace and fork meanwhile.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"

case ${host:?} in
x86_64-*-linux-gnu) ;;
*) skip_all 'the host has machine code for x86-64, and replaces the malloc of glibc' ;;
esac
have_machine_code || skip_all 'the host has machine code for 64-bit programs'
! sanitized || skip_all 'a sanitizer has a malloc of its own'
[ -f .libs/libjitmem.so ] || skip_all 'this build has no shared library'
eval "${CXX?}" -O1 -c -I'"$srcdir/include"' -o '"$scratch/thrower.o"' \
    '"$srcdir/t/fixtures/hosts/thrower.cpp"' 2>/dev/null || skip_all 'there is no C++ compiler'
plan 7

# link OPTION...
link() {
    eval "$CXX" -o '"$scratch/thrower" "$scratch/thrower.o" "$@"' -pthread -L.libs -ljitmem \
        '-Wl,-rpath,"$PWD/.libs"'
}

# survives MODE NAME
survives() {
    run timeout 120 "$scratch/thrower" "$1"
    is "$status $out" '0 caught' "$2"
}

link
survives churn 'functions of all sizes come and go'
survives throws 'while another thread throws'
if ldd "$scratch/thrower" | grep -q 'libunwind\.so\.1'; then
    skip 1 "LLVM's libunwind can crash if the signal comes at a function's first instruction"
else
    survives profiler 'while a signal handler takes backtraces'
fi
survives malloc 'while malloc takes a backtrace for each allocation'
survives fork 'in a child that was forked while a thread listed the libraries'

if link -static-libgcc -static-libstdc++ 2>/dev/null; then
    survives churn 'in a program whose unwinder is linked statically'
else
    skip 1 'the C++ runtime cannot be linked statically'
fi
if link -Wl,--no-as-needed -l:libunwind.so.8 2>/dev/null; then
    survives throws 'while another thread throws through libunwind.so.8'
else
    skip 1 'libunwind.so.8 is not installed'
fi
