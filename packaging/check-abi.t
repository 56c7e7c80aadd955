#!/bin/sh
# Programs built against the baseline still work with these sources. The baseline is the revision
# in ABI_BASELINE, else the latest release tag, else the first release.
# shellcheck source=common.sh
. "$(dirname "$0")/common.sh"

require abidiff abidw git nm readelf

# constants NAMES-TREE VALUES-TREE: prints the enumerators of one with their values in the other.
# abidiff sees none that is passed as a plain integer, as flags are.
constants() {
    {
        echo '#include <stdio.h>'
        echo "#include <$header>"
        echo 'int main(void) {'
        echo "#include <$header>" | $CC -E -P -I"$1/include" -I"$llvm_include" - |
            grep -ow 'JITMEM_[A-Z0-9_]*' | sort -u | sed 's/.*/printf("& %ld\\n", (long)&);/'
        echo '}'
    } | $CC -I"$2/include" -I"$llvm_include" -o constants -xc - && ./constants
}

# compare OLD-TREE NEW-TREE: sets out to the differences in $library and $header, and result.
compare() {
    result=error
    for tree in "$1" "$2"; do
        abidw --out-file "$tree/abi.xml" "$tree/$library" &&
            grep -q "<function-decl name='jitmem_" "$tree/abi.xml" &&
            awk -f "$srcdir/packaging/abi.awk" "$1/abi.xml" "$tree/abi.xml" >"$tree/public.xml" &&
            constants "$1" "$tree" >"$tree/constants" &&
            nm -D --defined-only -j "$tree/$library" >"$tree/exports" || return
    done
    run abidiff --no-added-syms "$1/public.xml" "$2/public.xml"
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
        $CC -g -shared -fPIC -I"$1/include/jitmem" -o "$1/$library" "$1/sample.c"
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
    append='s/unsigned last;/& size_t added;/'
    judges compatible 'an appended option' "$append"
    judges compatible 'an appended statistic' 's/size_t total;/& size_t added;/'
    judges compatible 'an added function' 's/^struct jitmem_sample {/void jitmem_added(void) {} &/'
    judges compatible 'an added flag' 's/FLAG = 1/&, JITMEM_ADDED = 2/'
    judges compatible 'a change inside a handle' 's/size_t secret;/int added; &/'
    judges incompatible 'a changed signature' 's/size_t count/unsigned count/'
    judges incompatible 'a removed function' 's/_get_stats/_renamed/'
    judges incompatible 'a moved field' '/size_t first;/d; s/size_t second;/& size_t first;/'
    judges incompatible 'an inserted field' 's/size_t first;/size_t added; &/'
    judges incompatible 'a field in the old padding' 's/unsigned last;/& unsigned added;/'
    judges incompatible 'a new type beside an appended field' "$append; s/size_t second/double second/"
    judges incompatible 'a larger array element' 's/const char \*name;/& size_t added;/'
    judges incompatible "a flag's new value" 's/FLAG = 1/FLAG = 2/'
}

build_libraries() {
    "$1/bootstrap" && build "$1" "${2-} libjitmem.la ${llvm_config:+libjitmem-llvm.la}" CFLAGS=-g \
        --disable-static --with-llvm="${llvm_config:-no}"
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
    2>/dev/null || echo d257d80)}

plan 21
check_the_check

mkdir baseline current
git -C "$srcdir" archive -o "$scratch/baseline.tar" "$revision" ||
    bail_out "there is no revision $revision; set ABI_BASELINE"
tar -C baseline -xf baseline.tar
(cd "$srcdir" && git ls-files -z | tar --null -T - -cf -) | tar -C current -xf -
succeeds 'the baseline builds' build_libraries baseline \
    'examples/expr examples/host examples/kernel.o examples/brainfuck/brainfuck' || bail_out 'nothing to compare with'
succeeds 'these sources build' build_libraries current || bail_out 'nothing to compare'

check_library libjitmem jitmem.h
if [ -n "$llvm_config" ]; then
    check_library libjitmem-llvm jitmem/llvm.h
else
    skip 1 'there is no llvm-config-19; LLVM_CONFIG names another'
fi

# example PROGRAM [ARGUMENT...]: without addresses and the version, which may differ.
example() {
    (cd baseline/_build/examples && "$@" 2>&1; echo "status $?") | grep -v -e region -e '^jitmem [0-9]'
}

# The baseline's own examples find today's library in the place of theirs.
run_examples() {
    example ./expr 'x*x + 1' >"expr.$1"
    example ./host kernel.o >"host.$1"
    example brainfuck/brainfuck --trace '++++++++[>++++++++<-]>+.' >"brainfuck.$1"
}

run_examples old
cp current/_build/.libs/libjitmem.so.0 baseline/_build/.libs/libjitmem.so.0
# shellcheck disable=SC2003,SC2307 # this expr is ours
like "$(baseline/_build/examples/expr x)" "jitmem $VERSION,*" "its examples get today's library"
run_examples new
for name in expr host brainfuck; do
    like "$(diff $name.old $name.new):$(cat $name.new)" ':?*status 0' "its example $name runs unchanged"
done
