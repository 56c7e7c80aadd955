#!/bin/sh
# The programs once more on aarch64: with cross compilers, under qemu-user.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=lib/oracle.sh
. "$srcdir/t/lib/oracle.sh"
# shellcheck source=lib/matrix.sh
. "$srcdir/t/lib/matrix.sh"

triplet=aarch64-linux-gnu
is_native || skip_all 'this build is not for the machine and its C library'
! predefines __aarch64__ compile || skip_all 'the other matrix is on aarch64 already'
! sanitized || skip_all 'it builds a command of its own, so a sanitizer adds nothing'
have $triplet-gcc || skip_all "$triplet-gcc is not installed"
have qemu-aarch64 || skip_all 'qemu-aarch64 is not installed'

libc=glibc architecture=aarch64
gcc=$(usable $triplet-gcc) gxx=$(usable $triplet-g++)
[ -n "$gcc" ] || skip_all "$triplet-gcc has no C library"
clang=$(usable clang --target=$triplet) clangxx=
[ -z "$gxx" ] || clangxx=$(usable clang++ --target=$triplet)

# Without configure, which would take as long as the rest and refuses a tree that is built in place.
build_command() {
    sed /HAVE_CPU_MODEL/d "$build_directory/config.h" >config.h
    set --
    for file in ${command_sources:?}; do
        case $file in *.c) set -- "$@" "$srcdir/$file" ;; esac
    done
    $gcc -fPIC -include config.h -I"$srcdir/include" -I"$srcdir/src" "$@" -o jitmem \
        -pthread -ldl -lrt
}

run build_command
if [ $status -ne 0 ]; then
    plan 1
    verdict 1 'an error' 'a program' 'the command builds for aarch64'
    exit
fi
jitmem=$PWD/jitmem
EMULATOR="qemu-aarch64 -L $(dirname "$($gcc -print-file-name=libc.so.6)")/.."

check_matrix \
    'gcc -O2 pic split all' \
    'gcc -O0 pie joined' \
    'gcc -Os large debug' \
    'clang -O3 pic debug' \
    'clang -O2 large joined'
