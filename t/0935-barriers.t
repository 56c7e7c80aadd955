#!/bin/sh
# On aarch64 new code needs a barrier on every core, and released code none. qemu-user shows both.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"

gcc=aarch64-linux-gnu-gcc
case ${host:?} in *-linux-gnu) ;; *) skip_all "this build's config.h is not for glibc" ;; esac
have_machine_code || skip_all "this build's config.h is for another kind of processor"
! sanitized || skip_all 'it builds a library of its own, so a sanitizer adds nothing'
have $gcc || skip_all "$gcc is not installed"
have qemu-aarch64 || skip_all 'qemu-aarch64 is not installed'
[ -f "$($gcc -print-file-name=libc.a)" ] || skip_all "$gcc has no C library"
unset JITMEM_TOOLS

# Only the layers up to the pool, and without configure, which would take longer than the rest.
sed /HAVE_CPU_MODEL/d config.h >"$scratch/config.h"
set --
for file in ${command_sources:?}; do
    case $file in
    src/cli/* | src/engine/* | src/linkers/*) ;;
    *.c) set -- "$@" "$srcdir/$file" ;;
    esac
done
run $gcc -static -include "$scratch/config.h" -I"$srcdir/include" -I"$srcdir/src" "$@" \
    "$srcdir/t/fixtures/storage/barriers.c" -o "$scratch/barriers" -pthread -ldl -lrt

# barriers_after MARK: up to the next one.
barriers_after() {
    echo "$err" | awk -v mark="$1" '/getppid\(/ { marks++ }
        marks == mark && /membarrier/ { count++ } END { print count + 0 }'
}

plan 7
is "$status" 0 'the program builds for aarch64'
for strategy in auto flip; do
    run env JITMEM_STRATEGY=$strategy qemu-aarch64 -strace "$scratch/barriers"
    adding=$(barriers_after 1) patching=$(barriers_after 2) releasing=$(barriers_after 3)
    err=$(echo "$err" | tail -n 3)
    like "$status $adding" '0 [1-9]*' "$strategy: adding calls membarrier"
    is "$status $patching" '0 1' "$strategy: many patches call it once"
    is "$status $releasing" '0 0' "$strategy: releasing does not"
done
