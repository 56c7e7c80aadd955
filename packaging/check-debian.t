#!/bin/sh
# Builds the Debian packages from the tarball and gives them to lintian. As root it also installs,
# uses and removes them. DEB_BUILD_OPTIONS=nocheck leaves out the tests that the build runs.
# shellcheck source=common.sh
. "$(dirname "$0")/common.sh"

require dpkg-buildpackage dh lintian man pkg-config
core='libjitmem1 libjitmem-dev jitmem'
companion='libjitmem-llvm1 libjitmem-llvm-dev jitmem-llvm'

# The option only skips the tests. It is the profile that drops their build dependencies.
case " ${DEB_BUILD_OPTIONS-} " in
*' nocheck '*) export DEB_BUILD_PROFILES="${DEB_BUILD_PROFILES:+$DEB_BUILD_PROFILES }nocheck" ;;
esac

# Debian's builders are not root either.
as_user() {
    if [ "$(id -u)" -eq 0 ]; then
        chown -R 65534:65534 "$scratch"
        HOME=$scratch setpriv --reuid=65534 --regid=65534 --clear-groups "$@"
    else
        "$@"
    fi
}

build_packages() {
    cp "$tarball" "jitmem_$VERSION.orig.tar.gz" && unpack "$release" && cd "$release" &&
        cp -R packaging/debian . && as_user dpkg-buildpackage --no-sign
}

# install_packages NAMES
install_packages() {
    for package in $1; do
        echo "$package"_*.deb
    done | xargs dpkg --install
}

remove_packages() {
    echo "$companion $core" | xargs dpkg --purge
}

# Prints the packages of ours that dpkg knows of.
installed() {
    dpkg-query -W -f '${db:Status-Status} ${Package}\n' '*jitmem*' 2>/dev/null |
        grep -v ^not-installed
}

# compile_with MODULE ARGUMENT...
compile_with() {
    module=$1
    shift
    # shellcheck disable=SC2046 # pkg-config prints several words
    $CC "$@" $(pkg-config --cflags --libs "$module")
}

use_core() {
    succeeds 'the core installs by itself' install_packages "$core"
    succeeds "the README's program builds" compile_with jitmem -o answer answer.c
    prints_answer 'it prints 42' ./answer
    runs_objects /usr/bin/jitmem
}

use_companion() {
    succeeds 'the LLVM companion installs' install_packages "$companion"
    prints_answer 'jitmem-llvm runs IR' jitmem-llvm run "$srcdir/packaging/fixtures/answer.ll"
    compile_with jitmem-llvm -o companion "$srcdir/packaging/fixtures/companion.c"
    prints_answer 'a program builds with the companion and runs' ./companion
    is "$(exported_functions "$srcdir/src/jitmem.map" "$srcdir/src/llvm/jitmem-llvm.map" |
        while read -r name; do
            man 3 "$name" 2>&1 | grep -q "$name(" || echo "$name"
        done)" '' 'man 3 answers for every function'
}

plan 14

succeeds 'dpkg-buildpackage builds the source and binary packages' build_packages ||
    bail_out 'there are no packages'
case " ${DEB_BUILD_OPTIONS-} " in
*' nocheck '*) skip 1 'DEB_BUILD_OPTIONS has nocheck' ;;
*) like "$(grep '^# PASS:' output)" '# PASS: *[1-9]*' 'the build ran the tests' ;;
esac
succeeds 'lintian has no error and no warning' as_user lintian --fail-on error,warning ./*.changes
is "$(for package in $core; do dpkg-deb --field "$package"_*.deb Depends; done |
    sed 's/ ([^)]*)//g' | tr -s ', ' '\n' | sort -u | tr '\n' ' ')" 'libc6 libjitmem1 ' \
    'the core depends on nothing but libc'

if [ "$(id -u)" -ne 0 ]; then
    skip 10 'only root can install packages'
elif [ -n "$(installed)" ]; then
    skip 10 'packages of jitmem are installed already, and would be lost'
else
    trap 'remove_packages >/dev/null 2>&1; rm -rf "$scratch"' EXIT
    use_core
    use_companion
    succeeds 'the packages can be removed' remove_packages
    is "$(installed; find /usr/bin /usr/include /usr/lib /usr/share -name '*jitmem*')" '' \
        'they leave nothing behind'
fi
