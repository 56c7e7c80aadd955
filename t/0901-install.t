#!/bin/sh
# Installs into a staging directory, and builds the README's own program against that.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"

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

plan 11

run "$MAKE" install DESTDIR="$stage"
is $status 0 'make install succeeds'
run target "$stage${bindir:?}/jitmem" --version
like "$status $out" "0 jitmem $VERSION*" 'the installed command runs'
is "$(cd "$stage${includedir:?}" && find . -name '*.h' | sort)" \
    "$(cd "$srcdir/include" && find . -name '*.h' | sort)" 'every header is installed'
like "$(ls "$stage${mandir:?}/man1")" '*jitmem.1*' "the command's manual page is installed"

awk '/^```/ { inside = $0 == "```c" && !seen++; next } inside' "$srcdir/README.md" >"$scratch/readme.c"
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
is "$status:$(find "$stage" ! -type d)" 0: 'make uninstall leaves no file'
