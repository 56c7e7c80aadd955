#!/bin/sh
# t/faults/rows.txt names only tests and cases that exist. Nothing here runs them or causes a fault:
# "make check-faults" does that.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=faults/rows.sh
. "$srcdir/t/faults/rows.sh"

unset JITMEM_TEST_BACKEND

check_row() {
    if [ -z "$word" ]; then
        [ -x "$test" ]
        verdict $? 'no such test' "$test" "row ${fault%%.*} names a test that exists: $test"
        return
    fi
    case "$BACKENDS:$word" in
    *memfd*:*) ;;
    *memfd) skip 1 'the build has no memfd backend' && return ;;
    esac
    run sh "$srcdir/t/lib/launch.sh" "$test" --list
    case $out in
    '1..0 # SKIP '*) skip 1 "$test: ${out#*SKIP }" ;;
    *) like "$status $out" "0 *$word*" "row ${fault%%.*} names a case that $test lists: $word" ;;
    esac
}

plan "$(grep -c '^fault ' "$rows")"
each_row check_row
