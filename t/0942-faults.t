#!/bin/sh
# Every edit in t/faults/rows.txt still applies. "make check-faults" shows that each is caught.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=faults/rows.sh
. "$srcdir/t/faults/rows.sh"

check_row() {
    problem=
    edited >/dev/null || problem="$file does not have '$find' exactly once; change t/faults/rows.txt"
    [ -f "$(test_file)" ] || [ -f "$srcdir/$(test_file | sed 's/\.t$/.c/')" ] ||
        problem="there is no $(test_file)"
    is "$problem" '' "$fault"
}

plan "$(count_rows '')"
each_row check_row
