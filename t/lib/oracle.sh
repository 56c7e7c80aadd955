# shellcheck shell=sh
# The system linker as the oracle: a program must behave under "jitmem run" as it does when linked.
# Sourced after tap.sh. It leaves the test in the scratch directory.

# shellcheck disable=SC2034 # the tests read it
programs=${srcdir:?}/t/fixtures/programs
jitmem=$PWD/jitmem
build_directory=$PWD
cd "${scratch:?}" || exit 1

# predefines MACRO COMPILER...
predefines() {
    macro=$1
    shift
    echo '#include <limits.h>' | "$@" -dM -E -x c - 2>/dev/null | grep -q "define $macro "
}

# Sets architecture, or skips the file if the engine loads nothing in this build.
need_engine() {
    architecture=
    if predefines __ELF__ compile && predefines __LP64__ compile; then
        predefines __x86_64__ compile && architecture=x86_64
        predefines __aarch64__ compile && architecture=aarch64
        predefines __riscv compile && architecture=riscv64
    fi
    [ -n "$architecture" ] || skip_all 'the engine loads only ELF for x86-64, aarch64 and riscv64'
    ! linked_statically || skip_all 'a statically linked command cannot give objects the C library'
}

# glibc_version COMPILER...
glibc_version() {
    echo '#include <limits.h>' | "$@" -dM -E -x c - 2>/dev/null | grep 'define __GLIBC_MINOR__ '
}

# Whether what the system's own compilers and libraries hold suits this build's command.
is_native() {
    [ -z "$EMULATOR" ] && predefines __GLIBC__ compile &&
        [ "$(glibc_version compile)" = "$(glibc_version cc)" ]
}

# fixture_cc ARGUMENT...: the build's C compiler without the user's flags.
fixture_cc() {
    eval "$CC" '"$@"'
}

# observe COMMAND...: prints all that a program does with some arguments and some input.
observe() {
    printf 'first line\nsecond\n' | target "$@" -v -n 3 operand 2>observed-errors
    echo "status $?"
    cat observed-errors
}

# agrees NAME LINKER FILE...: every fixture ends with status 42, so that two failures do not agree.
agrees() {
    name=$1 linker=$2
    shift 2
    # shellcheck disable=SC2086 # a command with options
    run $linker "$@" -o linked -pthread -lm
    observe ./linked >expected
    if ! grep -q '^status 42$' expected; then
        verdict 1 "$(cat expected)" 'a linked program that ends with status 42' "$name"
    else
        observe "$jitmem" run "$@" -- >seen
        is "$(diff expected seen)" '' "$name"
    fi
    rm -f linked expected seen
}

# object NAME SOURCE [FLAG...]: compiles a line or two of C to NAME.o.
object() {
    printf '#include <stdio.h>\n#include <stdlib.h>\n%s\n' "$2" >"$1.c"
    source=$1.c
    shift 2
    fixture_cc -fPIE "$@" -c "$source"
}
