#!/bin/sh
# Real work on the system's static libraries, as archives and joined into one object by ld -r.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=lib/oracle.sh
. "$srcdir/t/lib/oracle.sh"

need_engine
is_native || skip_all "the system's libraries are not for this build"

plan 8

for library in z sqlite3 zstd lua5.4; do
    archive=$(fixture_cc -print-file-name=lib$library.a)
    if [ ! -f "$archive" ]; then
        skip 2 "lib$library.a is not installed"
        continue
    fi
    rm -f main.o joined.o
    fixture_cc -O2 -fPIE -c "$programs/libraries/$library.c" -o main.o
    agrees "lib$library.a" fixture_cc main.o "$archive"
    ld -r main.o --whole-archive "$archive" -o joined.o
    agrees "lib$library.a, joined" fixture_cc joined.o
done
