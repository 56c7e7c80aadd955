#!/bin/sh
# seeds.sh DIRECTORY: makes seeds of the tests' fixtures, in objects and archives there, with each
# compiler that is installed. linking.h describes their form.
set -eu
fixtures=$(cd "$(dirname "$0")/../fixtures/api" && pwd)
rm -rf "$1"
mkdir -p "$1/objects" "$1/archives" "$1/work"
cd "$1/work"
count=0

# seed KIND SWITCHES FILE...
seed() {
    count=$((count + 1))
    target=../$1/$count
    {
        printf '%b' "\\0$(printf %o $(($2 + processor + count % 2 * 2)))"
        cat "$3"
        shift 3
        for file; do
            printf '<next>'
            cat "$file"
        done
    } >"$target"
}

# object NAME SOURCE FLAG...: compiles a fixture, and makes a seed of it, if the compiler can.
object() {
    name=$1 source=$2
    shift 2
    $compiler -O1 -fPIC -c -o "$name.o" "$@" "$fixtures/$source" 2>>errors.txt || return 0
    seed objects 0 "$name.o"
}

objects() {
    for name in handlers ifunc imports near order packed parts provider tls static-tls weak; do
        object $name $name.c -fexceptions
    done
    object exceptions exceptions.cpp
    object groups objects.cpp -O0 -fno-inline
    object debug tls.c -g
    object debug-cxx exceptions.cpp -g -ffunction-sections
    object large imports.c -fno-PIC -mcmodel=large
    object fixed parts.c -fno-PIC
    object merging ../../fuzz/merging.cpp
    [ ! -f merging.o ] || seed objects 0 merging.o merging.o
    seed objects 4 order.o parts.o
    seed objects 8 near.o imports.o
    seed objects 80 packed.o provider.o imports.o
    object padded order.c -falign-functions=16 -fexceptions
    if [ "$processor" = 0 ]; then
        object forms forms.c
        [ ! -f forms.o ] || seed objects 8 forms.o
        object compact order.c -Wa,--crel,--allow-experimental-crel
        object dialect tls.c -mtls-dialect=gnu2
        object large-pic imports.c -mcmodel=large
    else
        object dialect tls.c -mtls-dialect=trad
        object tiny parts.c -mcmodel=tiny
    fi
}

# archives COMMAND...
archives() {
    rm -f ./*.a
    cp provider.o a-member-with-a-long-name.o
    echo 'no object' >notes.txt
    "$@" rcs first.a a-member-with-a-long-name.o imports.o
    "$@" rcS unindexed.a notes.txt imports.o provider.o packed.o
    "$@" rcs provider.a provider.o
    "$@" rcs imports.a imports.o tls.o
    seed archives 0 first.a
    seed archives 16 unindexed.a
    seed archives 4 provider.a imports.a
    seed archives 32 imports.a
    seed archives 0 imports.o parts.o provider.a
}

for compiler in "$FUZZ_CC" gcc clang-19 aarch64-linux-gnu-gcc riscv64-linux-gnu-gcc; do
    case $($compiler -dumpmachine 2>>errors.txt) in
    x86_64*) processor=0 ;;
    aarch64*) processor=1 ;;
    riscv64*) processor=128 ;;
    *) continue ;;
    esac
    rm -f ./*.o
    objects
    archives ar
    if command -v llvm-ar >/dev/null; then
        archives llvm-ar --format=bsd
        archives env SYM64_THRESHOLD=0 llvm-ar --format=gnu
    fi
done
