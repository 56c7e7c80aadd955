#!/bin/sh
# A core file holds all live code and little else, and jitmem symbols names that code.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=fixtures/tools/common.sh
. "$srcdir/t/fixtures/tools/common.sh"
# shellcheck source=fixtures/tools/service.sh
. "$fixtures/service.sh"

need_tool readelf
! sanitized || skip_all "a core would hold the sanitizer's shadow memory"
kinds='pool=in_pool flip=in_flip block=in_block dual=in_dual'
"$service" save=code

# Prints each function that the core has both a record and the bytes of.
held() {
    readelf -lW core | grep '^ *LOAD *[^ ]* 0x0' >segments
    "$jitmem" symbols --core core | grep -Fx -f compiled | while read -r address size _ name; do
        while read -r _ offset base _ stored _; do
            [ $((address >= base && address + size <= base + stored)) -eq 1 ] &&
                cmp -s -n "$size" -i $((offset + address - base)):0 core code && echo "$name"
        done <segments
    done | words
}

# crash STEP...: leaves the kernel's core in the file core.
crash() {
    rm -rf core crashed
    mkdir crashed
    # shellcheck disable=SC2016 # the inner shell expands it
    run sh -c 'ulimit -c unlimited && "$@"; exit' sh "$service" "$@" chdir=crashed crash
    mv crashed/* core 2>/dev/null
}

# shellcheck disable=SC3045 # every shell has it
case $(ulimit -H -c):$(cat /proc/sys/kernel/core_pattern) in
*:\|* | *:@* | *:*/* | *:) obstacle='kernel.core_pattern sends cores elsewhere' ;;
unlimited:*) obstacle= ;;
*) obstacle='the size of cores is limited' ;;
esac
all='in_block in_dual in_flip in_pool '

# shellcheck disable=SC2086 # lists of words
check_backend() {
    crash $kinds
    is "$(held)" "$all" "$1: a core holds the code of each kind"
    small=$(wc -c <core)

    crash $kinds fork
    is "$(held)" "$all" "$1: and so does the core of a child of fork"

    crash pool=in_pool swell=32
    is "$(held)$(($(wc -c <core) < small + (16 << 20)))" 'in_pool 1' \
        "$1: and not the 32 MiB that a pool has given back"

    if ! "$service" harden 2>/dev/null; then
        skip 1 'the kernel has no PR_SET_MDWE'
    else
        crash harden $kinds
        # A copy in a file that cannot be sealed is a private view, which the kernel leaves out.
        [ "$1" != shm ] && kept=$all || kept='in_dual in_pool '
        is "$(held)" "$kept" "$1: a core holds the code under PR_SET_MDWE"
    fi
}

# shellcheck disable=SC2086 # a list of words
set -- $BACKENDS
plan $((4 * $# + 4))
for backend in $BACKENDS; do
    export JITMEM_TEST_BACKEND="$backend"
    if [ -n "$obstacle" ]; then
        skip 4 "$obstacle"
    else
        check_backend "$backend"
    fi
done
unset JITMEM_TEST_BACKEND

if ! can_debug; then
    skip 4 'GDB is not installed, or not allowed to run programs'
    exit 0
fi
rm -f core
# shellcheck disable=SC2086
debug --args "$service" $kinds unnamed=in_common crash <<END
run
gcore core
END
is "$(held)" "in_block in_common ${all#in_block }" "GDB's core holds the code of each kind"
is "$("$jitmem" symbols --core core | grep -c in_common)" 2 "and the functions that have their pool's name"

"$jitmem" symbols --core core --elf names.elf
echo 'void abort(void); int main(void) { abort(); }' >aborts.c
compile -o aborts aborts.c
printf 'run\nbacktrace\n' | { debug ./aborts && backtrace; } >plain
if grep -q 'abort main' plain; then
    debug "$service" core <<END
add-symbol-file names.elf
backtrace
END
    like "$(backtrace)" '*abort in_pool@in_pool.src:12 *main ' \
        'with --elf, GDB has the name, the line and the frame'
else
    skip 1 "GDB cannot unwind this C library's abort, even in a program without jitmem"
fi

head -c 8192 core >short
run "$jitmem" symbols --core short
like "$status $err" '1 *short: *incomplete; check ulimit -c*' 'a core that was cut short'
