#!/bin/sh
# fork takes the library's locks before the allocator's, also where the program brings its own.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"

[ -z "$EMULATOR" ] || skip_all 'this is a cross build'
! sanitized || skip_all 'a sanitizer has an allocator of its own'

# with_jemalloc ARGUMENT...: builds the program "host".
with_jemalloc() {
    compile -I"$srcdir/include" "$@" -Wl,-u,mallctl -l:libjemalloc_pic.a -pthread -ldl -lm \
        -o "$scratch/host"
}

echo 'int main(void) { return 0; }' >"$scratch/empty.c"
run with_jemalloc "$scratch/empty.c"
[ $status -ne 0 ] || run "$scratch/host"
[ $status -eq 0 ] || skip_all 'there is no static jemalloc for this compiler'

# forks KIND LIBRARY. Without its thread caches, every malloc takes a lock.
forks() {
    if [ ! -f "$2" ]; then
        skip 1 "the $1 library is not built"
        return
    fi
    # shellcheck disable=SC2086 # a list of options
    run with_jemalloc "$srcdir/t/fixtures/storage/forker.c" "$2" -Wl,-rpath,"$PWD/.libs" ${LIBS-}
    [ $status -ne 0 ] || run env MALLOC_CONF=tcache:false "$scratch/host"
    is "$status" 0 "fork does not hang with the $1 library"
}

plan 2
forks shared .libs/libjitmem.so
forks static .libs/libjitmem.a
