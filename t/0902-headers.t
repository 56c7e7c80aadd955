#!/bin/sh
# Each public header compiles alone, included twice, as strict C99 and as C++, and the flags
# combine without a warning.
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
plan $((2 * $(echo "$headers" | wc -l) + 3))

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

cat >"$scratch/flags.c" <<'END'
#include <jitmem.h>
#if JITMEM_VERSION_MAJOR + JITMEM_VERSION_MINOR + JITMEM_VERSION_PATCH == 0
#error the preprocessor does not see the version
#endif
void combine(unsigned *flags, int is_wanted)
{
    flags[0] = JITMEM_NO_CACHE | JITMEM_TOOL_JITDUMP;
    flags[1] = JITMEM_FORK_OMIT | JITMEM_POOL_HUGE_PAGES | JITMEM_POOL_WRITE_VIEW;
    flags[2] = JITMEM_TOOL_PERFMAP | JITMEM_ENGINE_NO_UNWIND;
    flags[3] = is_wanted ? JITMEM_ALLOW_WX : JITMEM_TOOL_GDB;
    flags[4] |= is_wanted ? JITMEM_BUFFERS_ENTRY_PARAMETERS : 0;
    flags[5] &= ~JITMEM_REQUIRE_NAME;
}
END
cp "$scratch/flags.c" "$scratch/flags.cc"

# check_flags COMPILER STANDARD SUFFIX
check_flags() {
    run "$1" -std="$2" -Wall -Wextra -Wconversion -Werror -Wno-unused-command-line-argument \
        -I"$srcdir/include" -c -o "$scratch/flags.o" "$scratch/flags.$3"
    is $status 0 "flags combine in $2"
}

check_flags compile c99 c
run compile_cxx -std=c++20 -c -o "$scratch/trial.o" "$scratch/trial.cc"
if [ $status -eq 0 ]; then
    check_flags compile_cxx c++20 cc
else
    skip 1 'there is no compiler for C++20'
fi

echo '#include <asmjit/core.h>' >"$scratch/trial.cc"
run compile_cxx -c -o "$scratch/trial.o" "$scratch/trial.cc"
if [ $status -eq 0 ]; then
    check_header jitmem/asmjit.hpp compile_cxx c++11 cc
else
    skip 1 'there is no asmjit'
fi
