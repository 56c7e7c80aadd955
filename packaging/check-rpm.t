#!/bin/sh
# Builds the RPMs from the tarball, and uses what is in them without installing it.
# RPMBUILD_OPTIONS=--nocheck leaves out the tests that the build runs.
# shellcheck source=common.sh
. "$(dirname "$0")/common.sh"

require rpmbuild rpm2archive pkg-config readelf
root=$scratch/root
libraries=$root$(rpm --eval '%{_libdir}')

# --nodeps, because rpm knows of no installed package on a system that another tool manages.
build_packages() {
    # shellcheck disable=SC2086 # there may be several options
    rpmbuild -ta --nodeps --define "_topdir $scratch/rpm" --dbpath "$scratch/database" \
        ${RPMBUILD_OPTIONS-} "$tarball"
}

# query OPTION PACKAGE...
query() {
    option=$1
    shift
    for package; do
        rpm --dbpath "$scratch/database" -qp "$option" rpm/RPMS/*/"$package-$VERSION"-*.rpm
    done
}

# extract PACKAGE...
extract() {
    mkdir -p "$root"
    for package; do
        cat rpm/RPMS/*/"$package-$VERSION"-*.rpm | rpm2archive - | tar -C "$root" -xzf -
    done
}

plan 9

succeeds 'rpmbuild builds the source and binary packages' build_packages ||
    bail_out 'there are no packages'
case " ${RPMBUILD_OPTIONS-} " in
*' --nocheck '*) skip 1 'RPMBUILD_OPTIONS has --nocheck' ;;
*) like "$(grep '^# PASS:' output)" '# PASS: *[1-9]*' 'the build ran the tests' ;;
esac
is "$(query --requires jitmem jitmem-libs jitmem-devel | grep -i llvm)" '' 'the core needs no LLVM'
like "$(query --requires jitmem-llvm)" '*libLLVM*' 'the companion does'
is "$(query --list jitmem jitmem-libs jitmem-devel jitmem-llvm jitmem-llvm-devel |
    grep -v /.build-id | sort | uniq -d)" '' 'no file is in two packages'

extract jitmem jitmem-libs jitmem-devel
# shellcheck disable=SC2046 # pkg-config prints several words
$CC -o answer answer.c $(PKG_CONFIG_LIBDIR=$libraries/pkgconfig PKG_CONFIG_SYSROOT_DIR=$root \
    pkg-config --cflags --libs jitmem)
prints_answer "the README's program prints 42" env LD_LIBRARY_PATH="$libraries" ./answer
runs_objects "$root/usr/bin/jitmem"

extract jitmem-llvm
prints_answer 'jitmem-llvm runs IR' env LD_LIBRARY_PATH="$libraries" \
    "$root/usr/bin/jitmem-llvm" run "$srcdir/packaging/fixtures/answer.ll"
is "$(readelf -d "$root"/usr/bin/* "$libraries"/*.so.* | grep -E 'RPATH|RUNPATH')" '' \
    'no binary has a search path of its own'
