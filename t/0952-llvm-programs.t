#!/bin/sh
# C and C++ programs from clang -emit-llvm behave under "jitmem-llvm run" as their native builds do.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=lib/llvm.sh
. "$srcdir/t/lib/llvm.sh"
need_companion
# shellcheck source=lib/oracle.sh
. "$srcdir/t/lib/oracle.sh"
need_engine
is_native || skip_all "the system's clang does not build for this target"

# LLVM reads the text of its own version only.
clang=$("${LLVM_CONFIG:?}" --bindir)/clang text=ll
have "$clang" || clang=clang text=bc
have "$clang" || skip_all 'clang is not installed'

# check_program PROGRAM SUFFIX LEVEL FLAG...: the level is jitmem-llvm's, and the flags are clang's.
check_program() {
    program=$1 suffix=$2 level=$3
    shift 3
    name="$program: .$suffix from clang $*, run at $level"
    mkdir "$scratch/$test_number" && cd "$scratch/$test_number" || exit
    [ "$suffix" = ll ] && stage=-S || stage=-c
    case $program in
    classes | streams | once) run "$clang" -std=c++17 -emit-llvm "$stage" "$@" "$programs/$program"/*.cpp ;;
    *) run "$clang" -emit-llvm "$stage" "$@" "$programs/$program"/*.c ;;
    esac
    run "$clang" --driver-mode=g++ ./*."$suffix" -o linked -pthread -lm
    observe ./linked >expected
    observe "$jitmem_llvm" run "$level" ./*."$suffix" -- >seen
    is "$(grep '^status 42$' expected)$(diff expected seen)" 'status 42' "$name"
}

plan 9
check_program symbols $text -O2 -O0 -g
check_program symbols bc -O0 -O2 -fPIC -fcommon
check_program runtime $text -O3 -O1
check_program threads $text -O0 -O0
check_program threads bc -O2 -O2 -g -ftls-model=initial-exec
check_program classes $text -O1 -O1 -g
check_program classes bc -O0 -O0 -fPIC
check_program streams bc -O0 -O0
check_program once bc -O2 -O0
