#!/bin/sh
# The installed libjitmem-llvm: its exports, its pkg-config file, and an object that outlives LLVM.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=lib/llvm.sh
. "$srcdir/t/lib/llvm.sh"
need_companion
[ -f .libs/libjitmem-llvm.so ] || skip_all 'this build has no ELF shared library'
have readelf || skip_all 'readelf is not installed'
have pkg-config || skip_all 'pkg-config is not installed'
# shellcheck source=lib/oracle.sh
. "$srcdir/t/lib/oracle.sh"
need_engine

stage=$scratch/stage
libraries=$stage${libdir:?}
export LD_LIBRARY_PATH="$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"

# Not with a sysroot, which would move LLVM's directories too.
package() {
    PKG_CONFIG_PATH='' PKG_CONFIG_LIBDIR=$libraries/pkgconfig pkg-config \
        --define-variable=libdir="$libraries" --define-variable=includedir="$stage${includedir:?}" "$@"
}

plan 8
run "$MAKE" -C "$build_directory" install DESTDIR="$stage"
is $status 0 'make install succeeds'

is "$(readelf -W --dyn-syms "$libraries/libjitmem-llvm.so" |
    awk '$1 ~ /^[0-9]+:/ && $5 != "LOCAL" && !/ (UND|ABS) / { print $NF }' |
    sed 's/@@JITMEM_LLVM_[0-9.]*$/(/' | sort)" \
    "$(grep -o 'jitmem_llvm_[a-z_]*(' "$stage${includedir:?}/jitmem/llvm.h" | sort)" \
    'the exports are the declarations, under a JITMEM_LLVM_* version'
is "$({ readelf -W -d --dyn-syms "$libraries/libjitmem.so" | grep -E 'NEEDED| UND ' &&
    package --libs --static jitmem; } | grep -c LLVM)" 0 'libjitmem needs nothing of LLVM'

run target "$stage${bindir:?}/jitmem-llvm" run "$fixtures/hello.ll" -- installed
is "$status $out" '2 installed' 'the installed command runs'

is "$(package --modversion jitmem-llvm)" "$VERSION" 'pkg-config knows the version'
# shellcheck disable=SC2046 # pkg-config prints several words
run compile -Wall -Wextra -Werror -o save "$fixtures/save.c" $(package --cflags --libs jitmem-llvm)
is $status 0 "a program builds with pkg-config's flags"
target ./save "$(cat "$fixtures/hello.ll")" >saved.o
is $? 0 'it saves the object that its engine kept'
fixture_cc -fPIC -c "$fixtures/caller.c"
run target "$stage$bindir/jitmem" run --entry call_twice saved.o caller.o
is "$status:$out" '0:42 without LLVM' 'which runs in a process without LLVM'
