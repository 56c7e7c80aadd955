#!/bin/sh
# Builds and installs in the ways that packagers and users do, and builds programs against each.
# shellcheck source=common.sh
. "$(dirname "$0")/common.sh"

require cmake dpkg-buildflags git meson ninja pkg-config readelf

prefix=$scratch/prefix
libraries=$prefix/lib/custom
export PKG_CONFIG_LIBDIR="$libraries/pkgconfig" LLVM_CONFIG=false

# install_from SOURCES [CONFIGURE-ARGUMENT...]: stages with DESTDIR, then moves that into place.
install_from() {
    sources=$1
    shift
    rm -rf "$prefix" &&
        build "$sources" "install DESTDIR=$scratch/stage" --prefix="$prefix" --libdir="$libraries" "$@" &&
        [ ! -e "$prefix" ] && mv "$scratch/stage$prefix" "$prefix"
}

# install_plain SOURCES: not optimised, for speed. The compiler is told to leave the folder out.
install_plain() {
    install_from "$1" CFLAGS="-g -ffile-prefix-map=$scratch/$1=."
}

# install_hardened SOURCES CONFIGURE-ARGUMENT
install_hardened() {
    eval "$(DEB_BUILD_OPTIONS='' DEB_BUILD_MAINT_OPTIONS='hardening=+all optimize=+lto' \
        dpkg-buildflags --export=sh)"
    case $CFLAGS in
    *-flto*-fstack-protector*) unpack "$1" && install_from "$@" ;;
    *) echo "dpkg-buildflags gave no LTO or no hardening: $CFLAGS" && return 1 ;;
    esac
}

install_clone() {
    git clone --quiet "file://$srcdir" "$1" && "$1/bootstrap" && install_plain "$1"
}

# build_consumer TOOL STATIC: leaves consumer/build/answer.
build_consumer() {
    rm -rf consumer && cp -R "$srcdir/packaging/consumer" . && cp answer.c consumer &&
        mkdir consumer/build && cd consumer/build || return
    case $1 in
    make) $MAKE -f ../Makefile VPATH=.. STATIC="$2" ;;
    cmake) cmake -Djitmem_DIR="$libraries/cmake/jitmem" -Djitmem_USE_STATIC_LIBS="$2" .. && cmake --build . ;;
    meson) meson setup -Dprefer_static="$2" .. && ninja ;;
    esac
}

# check_consumer ORIGIN TOOL shared|static: one test.
check_consumer() {
    link_statically=false needs=1
    [ "$3" = shared ] || link_statically=true needs=0
    if log=$(build_consumer "$2" $link_statically 2>&1); then
        run env LD_LIBRARY_PATH="$libraries" consumer/build/answer
        log="$out, needs $(readelf -d consumer/build/answer | grep -c 'NEEDED.*libjitmem')"
    fi
    is "$log" "42, needs $needs" "$1: a $3 consumer builds with $2 and runs"
}

# check_consumers ORIGIN: six tests.
check_consumers() {
    for tool in make cmake meson; do
        check_consumer "$1" $tool shared
        check_consumer "$1" $tool static
    done
}

# check_uninstall SOURCES: one test.
check_uninstall() {
    run "$MAKE" -C "$1/_build" uninstall
    is "$status:$(find "$prefix" ! -type d -o -name 'jitmem*')" 0: "$1: uninstall leaves nothing"
}

# check_only shared|static DISABLED FILES: six tests.
check_only() {
    succeeds "$1-only: builds with Debian's hardening and LTO" install_hardened "$1-only" "--disable-$2"
    is "$(cd "$libraries" && ls libjitmem.a libjitmem.so 2>/dev/null)" "$3" \
        "$1-only: there is no $2 library"
    check_consumer "$1-only" make "$1"
    check_consumer "$1-only" cmake "$1"
    runs_objects "$prefix/bin/jitmem"
    check_uninstall "$1-only"
}

checksums() {
    (cd "$libraries" && cksum libjitmem.so libjitmem.a)
}

plan 29

unpack tarball
succeeds 'tarball: builds in parallel, out of tree, with DESTDIR and its own libdir' \
    install_plain tarball || bail_out 'nothing is installed'
first=$(checksums)
check_consumers tarball
check_uninstall tarball

if [ -e "$srcdir/.git" ]; then
    succeeds 'clone: bootstraps, builds and installs' install_clone deeper/clone
    check_consumers clone
    if git -C "$srcdir" diff --quiet HEAD -- include src configure.ac Makefile.am; then
        is "$(checksums)" "$first" 'the two builds, in different folders, give identical libraries'
    else
        skip 1 'the tarball has changes that are not committed'
    fi
    check_uninstall deeper/clone
else
    skip 9 'the sources are not a git checkout'
fi

check_only shared static libjitmem.so
check_only static shared libjitmem.a
