#!/bin/sh
# Every export and command has a manual page, the pages are complete and well formed, and their
# examples compile. The examples that are whole programs are run too.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=lib/interface.sh
. "$srcdir/t/lib/interface.sh"
# shellcheck source=lib/llvm.sh
. "$srcdir/t/lib/llvm.sh"

libraries=$PWD/.libs
cd "$srcdir/man" || exit 1
functions=$(exported_functions ../src/jitmem.map ../src/llvm/jitmem-llvm.map)

# Puts each declaration on a line, without the spacing in which C and mdoc differ.
squeeze() {
    tr -d ' \n' | tr ';' '\n' | sort
}

declared() {
    cat ../include/jitmem/*.h | awk '/^JITMEM_API/ { inside = 1 } inside; /;/ { inside = 0 }' |
        sed 's/JITMEM_API//; s/JITMEM_PRINTF//' | squeeze
}

documented() {
    sed -n '/^\.Sh SYNOPSIS/,/^\.Sh DESCRIPTION/p' ./*.3 |
        sed -n -e 's/" \("*\)/,\1/g' -e 's/"//g' -e 's/^\.Ft //p' \
            -e 's/^\.Fn \([a-z_]*\) \(.*\)/\1(\2);/p' | squeeze
}

# Prints "NAME SECTION" for each name that a page answers to.
names() {
    awk '$1 == ".Dt" { section = $3 } $1 == ".Sh" { inside = $2 == "NAME" }
        inside && $1 == ".Nm" { print $2, section }' "$@" | sort
}

# example PAGE NUMBER: prints that block of the page's EXAMPLES.
example() {
    awk -v wanted="$2" '$1 == ".Sh" { section = $2 } $1 == ".Ed" { inside = 0 } inside
        section == "EXAMPLES" && $1 == ".Bd" { inside = ++block == wanted }' "$1" | sed 's/\\e/\\/g'
}

# check_example PAGE NUMBER INPUT
check_example() {
    example "$1" "$2" >"$scratch/example.c"
    # shellcheck disable=SC2086 # LIBS and EMULATOR hold several words, or none
    run compile -Wall -Wextra -Wpedantic -Werror -I../include -o "$scratch/example" \
        "$scratch/example.c" -L"$libraries" -ljitmem $LIBS
    # shellcheck disable=SC2086
    [ $status -ne 0 ] || out=$(LD_LIBRARY_PATH=$libraries DYLD_LIBRARY_PATH=$libraries \
        $EMULATOR "$scratch/example" <"$3" 2>&1) || status=$?
    is "$status $out" '0 42' "the example in $1 prints 42"
}

# compile_examples PAGES [OPTION...]: compiles each example that is not a whole program, and
# prints what goes wrong.
compile_examples() {
    pages=$1
    shift
    for page in $pages; do
        number=1
        while example "$page" $number >"$scratch/part.c" && [ -s "$scratch/part.c" ]; do
            grep -q '^int main' "$scratch/part.c" ||
                compile -Wall -Wextra -Wpedantic -Werror -I../include "$@" -include jitmem.h \
                    -include stdio.h -include stdlib.h -include string.h \
                    -c -o "$scratch/part.o" "$scratch/part.c" 2>&1 || echo "$page: example $number"
            number=$((number + 1))
        done
        [ $number -gt 1 ] || echo "$page has no example"
    done
}

plan 17

like "$functions" '*jitmem_allocate*jitmem_llvm_load*' 'the exports are found'
is "$(names ./*.3 | sed 's/ 3$//' | sort)" "$(echo "$functions" | sort)" \
    'each export is named by one page, and nothing else is'
is "$(documented)" "$(declared)" "the pages' prototypes are those of the headers"
is "$(names ./*.1 | tr '\n' ,)" 'jitmem 1,jitmem-llvm 1,' 'the commands have pages'
is "$(for page in jitmem-*.7; do
    grep -q "^\.Xr ${page%.7} 7" jitmem.7 || echo "$page"
done)" '' 'the overview leads to every other page of section 7'
is "$(for page in *.[137]; do
    grep -Fq "man/$page" local.mk || echo "$page"
done)" '' 'the makefile lists every page'
for heading in '.Sh ERRORS' '.Ss Ownership' '.Ss Thread safety'; do
    is "$(grep -L -Fx "$heading" ./*.3)" '' "every page of functions has \"${heading#* }\""
done

names ./*.[137] >"$scratch/names"
is "$(awk '$1 == ".Xr" && $2 ~ /^jitmem/ { print $2, $3 }' ./*.[137] |
    grep -v -Fx -f "$scratch/names")" '' 'references to our own pages lead somewhere'

if have mandoc; then
    # mandoc looks for referenced pages among those installed, which says nothing about ours.
    run mandoc -T lint ./*.[137]
    like "$status:$(echo "$out" | grep -v -e 'referenced manual not found' -e 'outdated mandoc.db')" '[01]:' \
        'mandoc finds no fault'
else
    skip 1 'mandoc is not installed'
fi

is "$(compile_examples "$(grep -L '^#include <.*llvm' ./*.3)")" '' \
    'every page of functions has examples, and they compile'
if [ -n "${LLVM_CPPFLAGS?}" ]; then
    # shellcheck disable=SC2086 # LLVM_CPPFLAGS holds several words
    is "$(compile_examples "$(grep -l '^#include <.*llvm' ./*.3)" $LLVM_CPPFLAGS)" '' \
        "so do those that need LLVM's headers"
else
    skip 1 'configure found no LLVM'
fi

if have_machine_code; then
    check_example jitmem_allocate.3 1 /dev/null
    check_example jitmem_pool_add.3 1 /dev/null
    check_example jitmem_pool_patch.3 1 /dev/null
else
    skip 3 'the examples have no machine code for this processor'
fi

if have_machine_code && compile -dM -E - </dev/null | grep -q __ELF__; then
    example jitmem_engine_load.3 1 >"$scratch/plugin.c"
    # Not with CFLAGS, which may ask for LTO bitcode or for a sanitizer's runtime.
    run eval "$CC" '-fPIC -c -o "$scratch/plugin.o" "$scratch/plugin.c"'
    check_example jitmem_engine_load.3 2 "$scratch/plugin.o"
else
    skip 1 'the engine loads only ELF, on x86-64 and aarch64'
fi
