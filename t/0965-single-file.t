#!/bin/sh
# The library as one file, with and without its upper layers, and as a copy that keeps to itself.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=lib/interface.sh
. "$srcdir/t/lib/interface.sh"

have_machine_code || skip_all 'the README has no machine code for this processor'
plan 11
readme_program >"$scratch/readme.c"
archive=$PWD/.libs/libjitmem.a library=$PWD/.libs/libjitmem.so
cd "$scratch" || exit 1

# single OBJECT OPTION...: compiles the library, with nothing that configure has found.
single() {
    run compile -c -o "$@" -Wall -Wextra -Werror -I"$srcdir/include" -I"$srcdir/src" \
        "$srcdir/src/jitmem.c"
}

# prints SOURCE OBJECT-OR-OPTION...: what the program and its compiler print.
prints() {
    # shellcheck disable=SC2086 # a list of words
    compile -o program -I"$srcdir/include" "$@" $LIBS 2>&1 && target ./program 2>&1
}

single whole.o -O0 -fPIC
is "$status $(prints readme.c whole.o)" '0 42' "the README's program runs on the single file"

core=$srcdir/t/fixtures/single/core.c
single core.o -O2 -DJITMEM_CORE_ONLY
is "$status $(prints readme.c core.o)" '0 42' 'and on the core alone'
is "$(prints "$core" core.o)" "the core works on ${BACKENDS%% *}" \
    'which has the backend that configure would choose, and refuses tools and frames'
is "$(nm -u core.o | grep -E 'dlopen|_Unwind|register_frame|mkdtemp')" '' \
    'it refers to no loader, unwinder or file of a tool'

single anon.o -O0 -DJITMEM_CORE_ONLY -DJITMEM_BACKEND_ANON
is "$(prints "$core" anon.o)" 'the core works on anon' 'a macro chooses another backend'
single both.o -DJITMEM_BACKEND_ANON -DJITMEM_BACKEND_SHM
like "$status $err" '1 *define only one of*' 'two such macros are an error'

case ${host:?} in
*-linux-*) sanitized && obstacle='a sanitizer has symbols of its own' || obstacle='' ;;
*) obstacle='the test needs the tools of Linux' ;;
esac
if [ -n "$obstacle" ]; then
    skip 5 "$obstacle"
    exit
fi

# holders COPY: builds two libraries that each hold that copy, and runs a program that has both.
holders() {
    for name in first second; do
        # shellcheck disable=SC2086 # a list of words
        compile -shared -fPIC -DNAME=$name -I"$srcdir/include" -o lib$name.so \
            "$srcdir/t/fixtures/single/holder.c" "$1" $LIBS 2>&1
    done
    nm -D --defined-only libfirst.so | grep -E ' (jm|jitmem)_' | grep -v jm_gdb_list
    prints "$srcdir/t/fixtures/single/holders.c" -L. -lfirst -lsecond -Wl,-rpath,"$scratch"
}

if linked_statically; then
    skip 2 'the build makes no shared libraries'
else
    is "$(holders whole.o)" apart 'two libraries each hold a hidden copy of the single file'
    if [ -f "$archive" ]; then
        is "$(holders "$archive")" apart 'or of the static library'
    else
        skip 1 'configured without a static library'
    fi
fi

# shellcheck disable=SC2086 # a list of words
compile -o namespace -I"$srcdir/include" "$srcdir/t/fixtures/single/namespace.c" $LIBS
run target ./namespace "$library"
if [ $status = 77 ] || [ ! -f "$library" ] || linked_statically; then
    skip 1 'there is no dlmopen, or no shared library'
else
    is "$status $out" '0 0 first' 'a copy in a namespace of its own deals with fork'
fi

echo 'int main(void) { return 0; }' >empty.c
if ! compile -static -o empty empty.c 2>/dev/null; then
    skip 2 'the C library cannot be linked statically'
    exit
fi
is "$(prints readme.c -static core.o)" 42 'a static program gets no warning with the core alone'
if [ -f "$archive" ]; then
    is "$(prints readme.c -static "$archive")" 42 'nor with the static library'
else
    skip 1 'configured without a static library'
fi
