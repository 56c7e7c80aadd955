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

# configure_with_cmake SOURCES [OPTION...]: the stage is not where the files were meant to be.
configure_with_cmake() {
    sources=$1
    shift
    rm -rf "$scratch/cmake"
    run env CC="$CC" CFLAGS="$CPPFLAGS $CFLAGS" LDFLAGS="$LDFLAGS" cmake -S "$sources" \
        -B "$scratch/cmake" -Djitmem_DIR="$libraries/cmake/jitmem" "$@"
}

# check_cmake NAME LIBRARY-PATTERN [OPTION]: one test.
check_cmake() {
    title=$1 library=$2
    shift 2
    configure_with_cmake "$scratch/consumer" "$@"
    [ $status -ne 0 ] || run cmake --build "$scratch/cmake" --verbose
    commands=$out
    [ $status -ne 0 ] || run target "$scratch/cmake/answer"
    like "$status $out $commands" "0 42 *$stage${includedir:?}*$libraries/$library*" "$title"
}

check_cmake_versions() {
    mkdir "$scratch/versions"
    cat >"$scratch/versions/CMakeLists.txt" <<END
cmake_minimum_required(VERSION 3.19)
project(versions C)
function(ask)
  set(jitmem_DIR "$libraries/cmake/jitmem" CACHE PATH "" FORCE)
  find_package(jitmem \${ARGN} CONFIG QUIET NO_DEFAULT_PATH)
  message(STATUS "found \${jitmem_FOUND}")
endfunction()
ask()
ask($VERSION EXACT)
ask(0.1...$VERSION)
ask(0.1...<$VERSION)
ask($VERSION.1)
ask(99)
set(CMAKE_SIZEOF_VOID_P 2)
ask()
END
    configure_with_cmake "$scratch/versions"
    is "$(echo "$out" | sed -n 's/^-- found //p' | tr -d '\n')" 1110000 \
        'CMake takes only a version that fits'
}

# Prints why CMake cannot be tried, if it cannot.
why_no_cmake() {
    if ! have cmake; then
        echo 'cmake is not installed'
    elif cmake --version | grep -Eq 'version (2|3\.([0-9]|1[0-8]))\.'; then
        echo 'cmake is older than 3.19'
    elif [ "${build:?}" != "${host:?}" ]; then
        echo 'cmake would need a toolchain file for this cross build'
    elif ! have_machine_code; then
        echo 'the README has no machine code for this processor'
    fi
}

plan 17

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
is "$(ls "$stage${docdir:?}/docs")" "$(cd "$srcdir/docs" && ls)" 'every guide is installed'
like "$(ls "$stage${mandir:?}/man1")" '*jitmem.1*' "the command's manual page is installed"
is "$(for name in $functions; do
    grep -Eqs "^\.Nm $name( |\$)" "$stage$mandir/man3/$name.3" || echo "$name"
done)" '' "every function has a manual page under its own name"

readme_program >"$scratch/readme.c"
cp -R "$srcdir/packaging/consumer" "$scratch" && chmod -R u+w "$scratch/consumer"
cp "$scratch/readme.c" "$scratch/consumer/answer.c"
no_cmake=$(why_no_cmake)
if [ -n "$no_cmake" ]; then
    skip 3 "$no_cmake"
else
    check_cmake_versions
    if [ "${shared:?}${static:?}" = yesyes ]; then
        check_cmake 'CMake prefers the shared library' 'libjitmem.[sd]'
        check_cmake 'and takes the static one on request' libjitmem.a -Djitmem_USE_STATIC_LIBS=true
    else
        skip 2 'configured with only one kind of library'
    fi
fi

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

if [ -n "$no_cmake" ]; then
    skip 1 "$no_cmake"
elif [ "$static" = yes ]; then
    rm -f "$libraries"/libjitmem.so* "$libraries"/libjitmem*.dylib
    check_cmake 'CMake takes the static library if that is the only one' libjitmem.a
else
    "$MAKE" install DESTDIR="$stage" >/dev/null 2>&1
    check_cmake 'CMake takes the shared library if that is the only one' 'libjitmem.[sd]'
fi

run "$MAKE" uninstall DESTDIR="$stage"
is "$status:$(find "$stage" ! -type d -o -name jitmem)" 0: 'make uninstall leaves nothing'
