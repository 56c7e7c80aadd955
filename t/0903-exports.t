#!/bin/sh
# The shared library exports what the headers declare and three symbols for tools, and needs only libc.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"

library=.libs/libjitmem.so
[ -f $library ] || skip_all 'this build has no ELF shared library'
have readelf || skip_all 'readelf is not installed'
plan 8

# Leaves out the version nodes themselves, which are absolute symbols.
exported=$(readelf -W --dyn-syms $library |
    awk '$1 ~ /^[0-9]+:/ && $5 != "LOCAL" && !/ (UND|ABS) / { print $NF }')
for_gdb='^__jit_debug_(descriptor|register_code)@@JITMEM_GDB$'
is "$(echo "$exported" | grep -Ec "$for_gdb")" 2 "GDB's two symbols have a version of their own"
like "$exported" '*jitmem_records@@JITMEM_RECORDS*' 'and so has the root of the records'
exported=$(echo "$exported" | grep -Ev "$for_gdb|^jitmem_records@")
declared=$(echo '#include <jitmem.h>' | compile -E -fPIC -I"$srcdir/include" - 2>/dev/null |
    grep -v '^#' | grep -o 'jitmem_[a-z0-9_]*(' | tr -d '(' | sort -u)

like "$declared" '*jitmem_allocate*' 'the declarations are found'
is "$(echo "$exported" | sed 's/@.*//' | sort -u)" "$declared" 'exports and declarations are the same'
is "$(echo "$exported" | grep -Ev '^jitmem_[a-z0-9_]+@@?JITMEM_[0-9.]+$')" '' \
    'every other export is jitmem_* under a JITMEM_* version'
is "$(for name in $declared; do
    grep -q "$name(" "$srcdir/t/0370-errno.c" || echo "$name"
done)" '' 'the test of errno names every function'
is "$(readelf -rW $library | grep -Eo ' (jitmem_[a-z_]*|__jit_debug_[a-z_]*)' | sort -u | tr -d '\n')" \
    ' __jit_debug_descriptor __jit_debug_register_code jitmem_host_unwinder' \
    "the library's own calls cannot go to another copy, and GDB's symbols can"

if sanitized; then
    skip 1 'sanitizers add libraries of their own'
else
    # The loader is part of the C library, and so were libdl, libpthread and librt before glibc 2.34.
    like "$(readelf -d $library | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p' |
        grep -Ev '^(ld-|ld64\.|lib(dl|pthread|rt|thr)\.)' | sed 's/\..*//')" libc 'only libc is needed'
fi
