#!/bin/sh
# The examples for LLJIT and MLIR on every backend: the result, and the name in the maps and in perf.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=lib/llvm.sh
. "$srcdir/t/lib/llvm.sh"

case ${llvm_examples?} in
*lljit*) ;;
*) skip_all 'configure found no LLVM 19 or later with a C++17 compiler' ;;
esac

record() {
    perf record --quiet --no-buildid --no-buildid-cache --no-bpf-event -e cpu-clock:u \
        -o "$scratch/data" "$@"
}

no_perf=
if [ -n "$EMULATOR" ]; then
    no_perf='perf would see only the emulator'
elif ! record true >/dev/null 2>&1; then
    no_perf='perf is not installed, or not allowed to record here'
fi

# check_example NAME COMMAND...
check_example() {
    name=$1
    shift
    if [ -n "$no_perf" ]; then run target "$@"; else run record "$@"; fi
    like "$status $out" '0 sum: 210000000*blocks left: 0' "$backend, $name: runs, and returns its memory"
    [ "$backend" != anon ] || return 0
    if [ -r /proc/self/maps ]; then
        like "$out" "*mapping: * r-x*$name*" "$backend, $name: the maps show the name"
    else
        skip 1 'there is no /proc'
    fi
    if [ -n "$no_perf" ]; then
        skip 1 "$no_perf"
    else
        run perf script -F ip,dso -i "$scratch/data"
        like "$(echo "$out" | sed 's/^[^(]*//' | sort -u)" "*$name*" "$backend, $name: perf shows it"
    fi
}

# checks_on BACKEND: how many each example gets. Anonymous memory has no name to look for.
checks_on() {
    if [ "$1" = anon ]; then echo 1; else echo 3; fi
}

planned=1
for backend in $BACKENDS; do
    planned=$((planned + 4 * $(checks_on "$backend")))
done
plan $planned
for backend in $BACKENDS; do
    if [ "$backend" = shm ] && grep -qs '^[^ ]* /dev/shm .*noexec' /proc/mounts; then
        skip 12 '/dev/shm is mounted noexec'
        continue
    fi
    export JITMEM_TEST_BACKEND="$backend"
    check_example my-runtimedyld examples/llvm/lljit-test runtimedyld
    check_example my-jitlink examples/llvm/lljit-test jitlink
    check_example my-lazy-jit examples/llvm/lljit-test lazy
    case $llvm_examples in
    *mlir*) check_example my-mlir examples/llvm/mlir-test ;;
    *) skip "$(checks_on "$backend")" 'configure found no MLIR beside this LLVM' ;;
    esac
done

if [ -n "$no_perf" ]; then
    skip 1 "$no_perf"
else
    export JITMEM_TEST_BACKEND=anon JITMEM_TOOLS=perf JITDUMPDIR="$scratch"
    run record examples/llvm/lljit-test lazy
    run perf script -F ip,sym,dso -i "$scratch/data"
    like "$(echo "$out" | awk '{ print $2, $3 }' | sort -u)" '*sum (*/my-lazy-jit)*' \
        'under the perf tool, a function that was compiled lazily has its name'
fi
