# shellcheck shell=sh
# Builds each program in t/fixtures/programs in many ways, and holds each against the oracle.
# The test sets architecture, and gcc, gxx, clang and clangxx to commands or to nothing.

matrix_programs='symbols runtime threads classes streams once'

# Each row is a compiler, a level, a model and a style. By default each compiler meets each model
# and each style. The programs that take long to compile get only the rows that end in "all".
matrix_rows() {
    if [ "${JITMEM_TEST_MATRIX-}" != full ]; then
        printf '%s\n' "$@"
        return
    fi
    for compiler in gcc clang; do
        for level in -O0 -O2 -O3 -Os; do
            for model in pic pie large large-pic; do
                # No compiler has that model for aarch64.
                [ "${architecture:?} $model" != 'aarch64 large-pic' ] || continue
                for style in plain debug split joined; do
                    echo "$compiler $level $model $style all"
                done
            done
        done
    done
}

# Sets cc, cxx, flags and link_flags for the current row.
choose_flags() {
    link_flags=-pie
    case $model in
    pic) flags=-fPIC ;;
    pie) flags=-fPIE ;;
    large) flags='-fno-pic -mcmodel=large' link_flags=-no-pie ;;
    large-pic) flags='-fPIC -mcmodel=large' ;;
    esac
    # riscv64 has no large model. Its padding is for the linker to cut, so there is to be some.
    if [ "$architecture" = riscv64 ]; then
        flags="$(echo "$flags" | sed s/=large/=medany/) -falign-functions=16 -falign-loops=8"
    fi
    case $style in
    debug) flags="$flags -g -fcommon -fstack-protector-all" ;;
    split) flags="$flags -ffunction-sections -fdata-sections -fno-plt" ;;
    joined) flags="$flags -g -gz -ffunction-sections -fcommon" ;;
    esac
    case "$compiler $style $architecture $model" in
    'gcc split x86_64 pic') flags="$flags -mtls-dialect=gnu2" ;;
    'gcc split aarch64 pic') flags="$flags -mtls-dialect=trad" ;;
    esac
    flags="$level $flags"
    case $compiler in
    gcc) cc=${gcc?} cxx=${gxx?} ;;
    clang) cc=${clang?} cxx=${clangxx?} ;;
    esac
}

# shellcheck disable=SC2086 # commands and flags are lists of words
build_objects() {
    rm -f ./*.o
    $driver $standard $flags ${helpers:+-DNO_UNWINDER} -c "${programs:?}/$program"/*.c* || return
    [ "$style" = joined ] || return 0
    $driver -r -nostdlib ./*.o -o joined && rm ./*.o && mv joined joined.o
}

check_program() {
    case $program in
    classes | streams | once) driver=$cxx standard=-std=c++17 ;;
    *) driver=$cc standard=-std=gnu11 ;;
    esac
    name="$program: $compiler $flags"
    [ "$style" != joined ] || name="$name, ld -r"
    if [ -z "$driver" ]; then
        skip 1 "$program: there is no such $compiler for this target"
        return
    fi
    run build_objects
    if [ "${status:?}" -ne 0 ]; then
        verdict 1 'an error' 'objects' "$name"
        return
    fi
    case "$program $model ${libc?}" in
    'threads pie ' | 'threads large ' | 'once pie ' | 'once large ') # only glibc has static TLS to give
        run target "${jitmem:?}" run ./*.o
        like "$status:${out?}:${err?}" '1::jitmem: *-fPIC*' "$name is refused"
        ;;
    *) agrees "$name" "$driver $link_flags" ./*.o ${helpers:+"$helpers"} ;;
    esac
}

# A wrapper such as musl-gcc has only the libgcc of another C library. Its unwinder cannot be linked
# nor its libgcc_s opened, so the programs do without the one and get their helpers from libgcc.a.
find_helpers() {
    helpers=
    [ -z "${libc?}" ] || return 0
    object unwinds 'int _Unwind_Backtrace(void); int main(void) { return _Unwind_Backtrace(); }'
    fixture_cc unwinds.o -o unwinds 2>/dev/null || helpers=$(fixture_cc -print-libgcc-file-name)
}

# check_matrix ROW...: the rows are those of the default run.
check_matrix() {
    # In an emulator the command cannot start again to get more static TLS.
    [ -z "$EMULATOR" ] || export GLIBC_TUNABLES=glibc.rtld.optional_static_tls=8192
    find_helpers
    matrix_rows "$@" | while read -r compiler level model style extent; do
        for program in $matrix_programs; do
            # aarch64's large model has no thread-locals.
            case "$program $model $architecture" in
            'threads large aarch64' | 'once large aarch64') continue ;;
            esac
            case "$program $extent" in
            'streams ' | 'once ') ;;
            *) echo "$compiler $level $model $style $program" ;;
            esac
        done
    done >cases
    plan $(($(wc -l <cases) + ${further_cases:-0}))
    while read -r compiler level model style program <&3; do
        choose_flags
        check_program
    done 3<cases
}

# usable COMMAND...: prints the command if that compiler works, for the command's C library.
usable() {
    if predefines __ELF__ "$@" &&
        [ "$(predefines __GLIBC__ "$@" && echo glibc)" = "${libc?}" ]; then
        echo "$*"
    fi
}
