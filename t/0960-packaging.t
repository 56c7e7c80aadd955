#!/bin/sh
# The packaging keeps up with the sources: the same version, and the same symbols.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=lib/interface.sh
. "$srcdir/t/lib/interface.sh"

debian=$srcdir/packaging/debian
spec=$srcdir/packaging/jitmem.spec

# check_symbols LIBRARY MAP
check_symbols() {
    # libtool names the library after current minus age.
    variable=$(echo "$1" | tr - _)_la_LDFLAGS
    major=$(sed -n "s/^$variable = -version-info \([0-9:]*\).*/\1/p" "$srcdir/Makefile.am" |
        awk -F: '{ print $1 - $3 }')
    symbols=$debian/$1$major.symbols
    is "$(head -n 1 "$symbols")" "$1.so.$major $1$major #MINVER#" "Debian's $1 has the right soname"
    is "$(awk '/^ / { print $1 }' "$symbols" | sort)" "$(versioned_symbols "$srcdir/$2")" \
        "Debian's symbols of $1 are those of its version script"
}

plan 9

in_header=$(awk '$2 ~ /^JITMEM_VERSION_/ { printf "%s%s", dot, $3; dot = "." }' \
    "$srcdir/include/jitmem/base.h")
is "$VERSION" "$in_header" "configure.ac has the header's version"
is "$(sed -n '1s/^jitmem (\(.*\)-.*/\1/p' "$debian/changelog")" "$in_header" \
    "Debian's changelog has the version"
is "$(awk '$1 == "Version:" { print $2 }' "$spec")" "$in_header" 'the RPM spec has the version'
like "$(grep '^\* ' "$spec" | head -n 1)" "* - $in_header-*" "the spec's changelog has the version"
is "$(head -n 1 "$srcdir/NEWS")" "jitmem $in_header" 'NEWS starts with the version'
check_symbols libjitmem src/jitmem.map
check_symbols libjitmem-llvm src/llvm/jitmem-llvm.map
