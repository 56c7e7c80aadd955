#!/bin/sh
# Earlier releases, taken from their commits. Their C examples build and run unchanged with today's
# library, and today's command reads a process and a core of 0.2.0.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=fixtures/tools/common.sh
. "$srcdir/t/fixtures/tools/common.sh"
# shellcheck source=fixtures/tools/service.sh
. "$fixtures/service.sh"

have_machine_code || skip_all 'the examples have no machine code for this processor'
case $host in *-linux*) ;; *) skip_all 'the old releases ran only on Linux' ;; esac

# extract VERSION COMMIT: into a directory that is named after the version.
extract() {
    git -C "$srcdir" archive --prefix="$1/" "$2" 2>/dev/null >release.tar ||
        skip_all 'the source tree has no git history'
    tar xf release.tar
}

# build_example SOURCE...: makes ./example with today's headers and library.
build_example() {
    rm -f example
    # shellcheck disable=SC2086 # LIBS holds several words, or none
    compile -D_GNU_SOURCE -Werror=implicit-function-declaration -I"$srcdir/include" \
        -o example "$@" -L"$built/.libs" -Wl,-rpath,"$built/.libs" -ljitmem $LIBS 2>&1 |
        sed 's/^/# /'
}

# build_object SOURCE: not with CFLAGS, which may ask for LTO bitcode or for a sanitizer's runtime.
build_object() {
    eval "$CC" '-O2 -fPIC -c -o object.o "$1"'
}

# check_examples VERSION: four tests, of the examples that every release has.
check_examples() {
    examples=$1/examples

    build_example "$examples/main.c" "$examples/parse.c" "$examples"/emit*.c
    run target ./example 'x*x + 1'
    like "$status $out" "0 jitmem $VERSION, *f1(1) = 2 *f1(2) = 5 *f1(10) = 101*" \
        "$1's expr computes with today's library"

    build_example "$examples"/brainfuck/*.c
    run target ./example --trace '++++++++[>+++++++++<-]>.<++++[>++++++++<-]>+.'
    is "$status $out $(echo "$err" | tr '\n' ,)" \
        '0 Hi compiling program,compiling loop_at_8,compiling loop_at_29,' \
        "$1's brainfuck compiles and patches its loops"

    build_example "$examples/host.c"
    build_object "$examples/kernel.c"
    run target ./example object.o
    like "$status $out" '0 *sum of squares = 25*percentage: 4 16 16 64' "$1's host calls its kernel"

    if linked_statically; then
        skip 1 'a static command has no C library for the object'
        return
    fi
    build_object "$examples/hello.c"
    run target "$jitmem" run object.o
    is "$status $out" '0 Hello from an object file.' "$1's hello runs"
}

check_crash_handler() {
    case $host in x86_64-*) offset=0x1 ;; *) offset=0x4 ;; esac
    build_example 0.2.0/examples/crash.c
    run crash_without_core 2>/dev/null
    is "$(kill -l "$status") $(echo "$err" | sed 1q)" "SEGV fault in my-jit: load_field+$offset" \
        "0.2.0's crash names the function that faults"
}

crash_without_core() (
    # shellcheck disable=SC3045 # every shell has it
    ulimit -c 0
    target ./example
)

# Prints what keeps the command from reading a process of 0.2.0, if anything does.
obstacle() {
    if [ -n "$EMULATOR" ]; then
        echo 'the command would see only the emulator'
    elif ! can_read_processes; then
        echo 'kernel.yama.ptrace_scope forbids reading a process'
    elif ! have autoreconf; then
        echo 'autoreconf is not installed'
    fi
}

build_old_service() {
    (cd 0.2.0 && ./bootstrap && ./configure --disable-shared LLVM_CONFIG=false CFLAGS=-O0 &&
        "$MAKE" libjitmem.la &&
        cc -Iinclude -o service t/fixtures/tools/service.c -D_GNU_SOURCE .libs/libjitmem.a \
            -pthread -ldl) >build.log 2>&1 || sed 's/^/# /' build.log
}

kinds='pool=in_pool flip=in_flip block=in_block dual=in_dual'

# Four tests.
check_process() {
    # shellcheck disable=SC2086 # a list of words
    start 0.2.0/service $kinds listen
    run "$jitmem" symbols -p "$pid"
    is "$status $(echo "$out" | sort)" "0 $(sort compiled)" 'a process is listed whole'
    "$jitmem" symbols -p "$pid" --elf process.elf
    like "$(readelf -wL process.elf)" '*in_block.src  *12*' 'with its lines'
    run "$jitmem" stats -p "$pid"
    like "$status $err" '1 *it has jitmem 0.2.0*' 'stats says why it has no figures'
    if have perf && record --no-buildid true && [ "$status" -eq 0 ]; then
        # shellcheck disable=SC2086 # a list of words
        run "$jitmem" record $sampling -o data -p "$pid" --duration 0.1
        like "$status $err" '1 *has jitmem 0.2.0*restart it*' 'record says what to do'
    else
        skip 1 'perf is not installed, or not allowed to record'
    fi
    stop
}

# Three tests.
check_core() {
    if ! can_debug; then
        skip 3 'GDB is not installed, or not allowed to run programs'
        return
    fi
    # shellcheck disable=SC2086 # a list of words
    debug --args 0.2.0/service $kinds crash <<END
run
gcore core
END
    run "$jitmem" symbols --core core
    is "$status $(echo "$out" | sort)" "0 $(sort compiled)" 'a core is listed whole'
    "$jitmem" symbols --core core --elf core.elf
    is "$(readelf -wf core.elf | grep -c ' FDE ')" 4 'with its frames'
    is "$(readelf -wL core.elf | grep -o '^in_[a-z]*\.src' | words)" \
        'in_block.src in_dual.src in_flip.src in_pool.src ' 'and the lines of each function'
}

extract 0.1.0 d257d80
extract 0.2.0 ea1de3b

plan 16
check_examples 0.1.0
check_examples 0.2.0
check_crash_handler

why=$(obstacle)
if [ -n "$why" ]; then
    skip 7 "$why"
else
    build_old_service
    check_process
    check_core
fi
