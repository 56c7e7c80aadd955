#!/bin/sh
# Every export and command has a manual page, and the pages are complete and well formed.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=lib/interface.sh
. "$srcdir/t/lib/interface.sh"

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

plan 9

like "$functions" '*jitmem_allocate*jitmem_llvm_load*' 'the exports are found'
is "$(names ./*.3 | sed 's/ 3$//' | sort)" "$(echo "$functions" | sort)" \
    'each export is named by one page, and nothing else is'
is "$(documented)" "$(declared)" "the pages' prototypes are those of the headers"
is "$(names ./*.[17] | tr '\n' ,)" 'jitmem 1,jitmem 7,jitmem-llvm 1,' \
    'the commands and the overview have pages'
for heading in '.Sh ERRORS' '.Ss Ownership' '.Ss Thread safety'; do
    is "$(grep -L -Fx "$heading" ./*.3)" '' "every page of functions has \"${heading#* }\""
done

names ./*.[137] >"$scratch/names"
is "$(awk '$1 == ".Xr" && $2 ~ /^jitmem/ { print $2, $3 }' ./*.[137] |
    grep -v -Fx -f "$scratch/names")" '' 'references to our own pages lead somewhere'

if have mandoc; then
    # mandoc looks for referenced pages among those installed, which says nothing about ours.
    run mandoc -T lint ./*.[137]
    like "$status:$(echo "$out" | grep -v 'referenced manual not found')" '[01]:' \
        'mandoc finds no fault'
else
    skip 1 'mandoc is not installed'
fi
