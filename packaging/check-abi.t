#!/bin/sh
# Programs built against the baseline still work with these sources. The baseline is the revision
# in ABI_BASELINE, else the latest release tag, else 0.2.0. The source of earlier
# releases' examples also still compiles, and runs as it did.
# shellcheck source=common.sh
. "$(dirname "$0")/common.sh"

require abidiff abidw git nm readelf

# constants NAMES-TREE VALUES-TREE: prints the enumerators and flags of one with their values in the
# other. abidiff sees no macro, and no enumerator that is passed as a plain integer.
constants() {
    {
        echo '#include <stdio.h>'
        echo "#include <$header>"
        echo 'int main(void) {'
        echo "#include <$header>" | $CC -E -P -dD -I"$1/include" -I"$llvm_include" - |
            sed -E 's/^#define (JITMEM_[A-Z0-9_]*) (0x|JITMEM_).*/\1/; /^#/d' |
            grep -ow 'JITMEM_[A-Z0-9_]*' | sort -u | sed 's/.*/printf("& %ld\\n", (long)&);/'
        echo '}'
    } | $CC -I"$2/include" -I"$llvm_include" -o constants -xc - && ./constants
}

# GDB's symbols have no type, so abidw cannot see them. The list of exports covers them instead.
printf '[suppress_%s]\nsymbol_name_regexp = ^__jit_debug_\ndrop = yes\n' function variable >gdb.ignore

# compare OLD-TREE NEW-TREE: sets out to the differences in $library and $header, and result.
compare() {
    result=error
    for tree in "$1" "$2"; do
        # A struct that no installed header defines is opaque.
        abidw --headers-dir "$tree/include" --drop-private-types --suppressions gdb.ignore \
            --out-file "$tree/abi.xml" "$tree/$library" &&
            grep -q "<function-decl name='jitmem_" "$tree/abi.xml" &&
            constants "$1" "$tree" >"$tree/constants" &&
            nm -D --defined-only -j "$tree/$library" | sed 's/@@/@/' >"$tree/exports" || return
    done
    run abidiff --no-added-syms "$1/abi.xml" "$2/abi.xml"
    # The two lowest bits are abidiff's own failures.
    [ $((status & 3)) -eq 0 ] || return
    result=incompatible
    lost=$(diff "$1/constants" "$2/constants"; grep -Fxv -f "$2/exports" "$1/exports")
    out=$out$lost
    [ -z "$lost" ] && [ $status -eq 0 ] && result=compatible
}

# sample TREE SED-SCRIPT: builds the sample library after that change.
sample() {
    rm -rf "$1" && mkdir -p "$1/include/jitmem" &&
        sed "$2" "$srcdir/packaging/fixtures/sample.h" >"$1/include/$header" &&
        sed "$2" "$srcdir/packaging/fixtures/sample.c" >"$1/sample.c" &&
        echo 'SAMPLE_1 { global: jitmem_*; local: *; }; SAMPLE_2 {} SAMPLE_1;' >"$1/sample.map" &&
        $CC -g -shared -fPIC -I"$1/include/jitmem" -Wl,--version-script="$1/sample.map" \
            -o "$1/$library" "$1/sample.c"
}

# judges EXPECTED NAME SED-SCRIPT
judges() {
    result=error
    if sample changed "$3" && ! { cmp -s original/sample.c changed/sample.c &&
        cmp -s "original/include/$header" "changed/include/$header"; }; then
        compare original changed
    fi
    is $result "$1" "$2 is $1"
}

check_the_check() {
    library=libsample.so header=jitmem/sample.h
    sample original ''
    append='s/size_t total;/& size_t added;/'
    judges compatible 'an appended field with a new version of its call' \
        "$append; s/HAS_TWO_VERSIONS 0/HAS_TWO_VERSIONS 1/"
    judges compatible 'an added function' 's/^struct jitmem_sample {/void jitmem_added(void) {} &/'
    judges compatible 'an added flag' 's/^#define JITMEM_SAMPLE_FLAG.*/&\n#define JITMEM_ADDED 0x2U/'
    judges compatible 'a change inside a handle' 's/size_t secret;/int added; &/'
    judges incompatible 'an appended option' 's/unsigned last;/& size_t added;/'
    judges incompatible 'an appended statistic' "$append"
    judges incompatible 'a changed signature' 's/size_t count/unsigned count/'
    judges incompatible 'a removed function' 's/_get_stats/_renamed/'
    judges incompatible 'a moved field' '/size_t first;/d; s/size_t second;/& size_t first;/'
    judges incompatible 'an inserted field' 's/size_t first;/size_t added; &/'
    judges incompatible 'a field in the old padding' 's/unsigned last;/& unsigned added;/'
    judges incompatible "a field's new type" 's/size_t second/double second/'
    judges incompatible 'a larger array element' 's/const char \*name;/& size_t added;/'
    judges incompatible "a flag's new value" 's/FLAG 0x1U/FLAG 0x2U/'
    judges incompatible "an enumerator's new value" 's/KIND = 1/KIND = 2/'
}

# build_libraries TREE LLVM-CONFIG: the second may be empty.
build_libraries() {
    "$1/bootstrap" && build "$1" "libjitmem.la ${2:+libjitmem-llvm.la}" CFLAGS=-g \
        --disable-static --with-llvm="${2:-no}"
}

soname() {
    readelf -d "$1/$library" | sed -n 's/.*(SONAME).*\[\(.*\)\]/\1/p'
}

# check_library NAME HEADER
check_library() {
    library=_build/.libs/$1.so header=$2
    if [ "$(soname baseline)" != "$(soname current)" ]; then
        skip 1 "$1 has a new soname, and so may change"
    else
        out=''
        compare baseline current
        verdict "$([ $result = compatible ]; echo $?)" "$result $out" compatible \
            "$1 is compatible with $revision"
    fi
}

llvm_config=$(command -v "${LLVM_CONFIG:-llvm-config-19}")
llvm_include=$("${llvm_config:-false}" --includedir) || llvm_config='' llvm_include=.
revision=${ABI_BASELINE:-$(git -C "$srcdir" describe --tags --abbrev=0 --match 'v[0-9]*' \
    2>/dev/null || echo ea1de3b)}

# extract REVISION DIRECTORY
extract() {
    git -C "$srcdir" archive -o "$scratch/$2.tar" "$1" || bail_out "this clone has no revision $1"
    mkdir "$2" && tar -C "$2" -xf "$2.tar"
}

# example_output LIBRARY-TREE SOURCES [ARGUMENT...]: builds an example, and prints what it prints and its
# status, without addresses and the version.
example_output() (
    libraries=$scratch/$1/_build/.libs
    # shellcheck disable=SC2086 # a list of files
    $CC -D_GNU_SOURCE -Wall -Wextra -Werror -I"$1/include" -o example $2 -L"$libraries" \
        -Wl,-rpath,"$libraries" -ljitmem 2>&1 || exit
    shift 2
    { ./example "$@" 2>&1; echo "status $?"; } | grep -v -e region -e '^jitmem [0-9]'
)

# check_example NAME SOURCES [ARGUMENT...]: of $old_release, whose library is built in $old_tree.
check_example() {
    name=$1
    shift
    example_output "$old_tree" "$@" >old.output
    example_output current "$@" >new.output
    like "$(diff old.output new.output):$(cat new.output)" ':?*status 0' \
        "$old_release's example $name compiles and runs unchanged"
}

# check_examples VERSION REVISION: three tests.
check_examples() {
    old_release=$1 old_tree=baseline
    if [ "$2" != "$revision" ]; then
        old_tree=release-$1
        extract "$2" "$old_tree"
        build_libraries "$old_tree" '' >build.log 2>&1 || bail_out "$1 does not build"
    fi
    examples=$old_tree/examples
    $CC -O2 -fPIC -c "$examples/kernel.c"
    check_example expr "$examples/main.c $examples/parse.c $examples/emit*.c" 'x*x + 1'
    check_example host "$examples/host.c" kernel.o
    check_example brainfuck "$examples/brainfuck/*.c" --trace '++++++++[>++++++++<-]>+.'
}

plan 25
check_the_check

extract "$revision" baseline
mkdir current
(cd "$srcdir" && git ls-files -z | tar --null -T - -cf -) | tar -C current -xf -
succeeds 'the baseline builds' build_libraries baseline "$llvm_config" ||
    bail_out 'nothing to compare with'
succeeds 'these sources build' build_libraries current "$llvm_config" || bail_out 'nothing to compare'

check_library libjitmem jitmem.h
if [ -n "$llvm_config" ]; then
    check_library libjitmem-llvm jitmem/llvm.h
else
    skip 1 'there is no llvm-config-19; LLVM_CONFIG names another'
fi

check_examples 0.1.0 d257d80
check_examples 0.2.0 ea1de3b
