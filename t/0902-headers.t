#!/bin/sh
# Each public header compiles alone, included twice, as strict C99 and as C++.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=lib/llvm.sh
. "$srcdir/t/lib/llvm.sh"

compile_cxx() {
    eval "$CXX" '"$@"'
}

# check_header HEADER COMPILER STANDARD SUFFIX
check_header() {
    printf '#include <%s>\n#include <%s>\nint main(void) { return 0; }\n' "$1" "$1" >"$scratch/use.$4"
    # shellcheck disable=SC2086 # a list of words
    run "$2" -std="$3" -pedantic -Wall -Wextra -Werror -Wno-unused-command-line-argument \
        -I"$srcdir/include" ${LLVM_CPPFLAGS?} -c -o "$scratch/use.o" "$scratch/use.$4"
    is $status 0 "$1 compiles as $3"
}

headers=$(cd "$srcdir/include" && find . -name '*.h' | sed 's|^\./||' | sort)
plan $((2 * $(echo "$headers" | wc -l) + 1))

echo 'int value;' >"$scratch/trial.cc"
run compile_cxx -c -o "$scratch/trial.o" "$scratch/trial.cc"
cxx_status=$status

for header in $headers; do
    if [ "$header" = jitmem/llvm.h ] && [ -z "$LLVM_CPPFLAGS" ]; then
        skip 2 'configure found no LLVM'
        continue
    fi
    check_header "$header" compile c99 c
    if [ $cxx_status -eq 0 ]; then
        check_header "$header" compile_cxx c++11 cc
    else
        skip 1 'there is no C++ compiler'
    fi
done

echo '#include <asmjit/core.h>' >"$scratch/trial.cc"
run compile_cxx -c -o "$scratch/trial.o" "$scratch/trial.cc"
if [ $status -eq 0 ]; then
    check_header jitmem/asmjit.hpp compile_cxx c++11 cc
else
    skip 1 'there is no asmjit'
fi
