#!/bin/sh
# Installs into a staging directory, and builds the README's own program against that.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=lib/interface.sh
. "$srcdir/t/lib/interface.sh"

stage=$scratch/stage
libraries=$stage${libdir:?}

package() {
    PKG_CONFIG_PATH='' PKG_CONFIG_LIBDIR=$libraries/pkgconfig PKG_CONFIG_SYSROOT_DIR=$stage \
        PKG_CONFIG_ALLOW_SYSTEM_CFLAGS=1 PKG_CONFIG_ALLOW_SYSTEM_LIBS=1 pkg-config "$@" jitmem
}

# check_program KIND [PKG-CONFIG-OPTION]
check_program() {
    kind=$1
    shift
    # shellcheck disable=SC2046 # pkg-config prints several words
    run compile -Wall -Wextra -Werror -o "$scratch/$kind" "$scratch/readme.c" \
        $(package --cflags --libs "$@")
    is $status 0 "the README's program builds against the $kind library"
    if have_machine_code; then
        # shellcheck disable=SC2086 # the emulator is a command with options, or nothing
        run env LD_LIBRARY_PATH="$libraries" DYLD_LIBRARY_PATH="$libraries" $EMULATOR "$scratch/$kind"
        is "$status $out" '0 42' "with the $kind library it prints 42"
    else
        skip 1 'the README has no machine code for this processor'
    fi
}

plan 12

run "$MAKE" install DESTDIR="$stage"
is $status 0 'make install succeeds'
run target "$stage${bindir:?}/jitmem" --version
like "$status $out" "0 jitmem $VERSION*" 'the installed command runs'

headers=$(cd "$srcdir/include" && find . -type f | sort)
functions=$(exported_functions "$srcdir/src/jitmem.map")
if [ -f libjitmem-llvm.la ]; then
    functions="$functions $(exported_functions "$srcdir/src/llvm/jitmem-llvm.map")"
else
    headers=$(echo "$headers" | grep -Fvx ./jitmem/llvm.h)
fi
is "$(cd "$stage${includedir:?}" && find . -type f | sort)" "$headers" 'every header is installed'
like "$(ls "$stage${mandir:?}/man1")" '*jitmem.1*' "the command's manual page is installed"
is "$(for name in $functions; do
    grep -Eqs "^\.Nm $name( |\$)" "$stage$mandir/man3/$name.3" || echo "$name"
done)" '' "every function has a manual page under its own name"

readme_program >"$scratch/readme.c"
if have pkg-config; then
    is "$(package --modversion)" "$VERSION" 'pkg-config knows the version'
    is "$(package --variable=backend)" "$BACKEND" 'pkg-config knows the backend'
    if [ "${shared:?}" = yes ]; then
        check_program shared
    else
        skip 2 'configured without a shared library'
    fi
    # Leaves the linker and the loader no choice but the archive.
    rm -f "$libraries"/libjitmem.so* "$libraries"/libjitmem*.dylib
    if [ "${static:?}" = yes ]; then
        check_program static --static
    else
        skip 2 'configured without a static library'
    fi
else
    skip 6 'pkg-config is not installed'
fi

run "$MAKE" uninstall DESTDIR="$stage"
is "$status:$(find "$stage" ! -type d -o -name jitmem)" 0: 'make uninstall leaves nothing'
