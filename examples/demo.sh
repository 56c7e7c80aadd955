#!/bin/sh
# Runs the expression JIT, then runs it again under perf to show each region and function.
# Then it does the same for the Brainfuck JIT and its pool. Given no expression, it also loads two objects with the engine.
set -eu

if [ $# -eq 0 ]; then
    echo 'Usage: demo.sh PATH-TO-EXPR [EXPRESSION...]' >&2
    exit 2
fi
program=$1
shift
built=./$program
case $program in /*) built=$program ;; esac
built=${built%/*}

make_scratch() {
    [ -n "$scratch" ] || scratch=$(mktemp -d)
}
scratch=
trap '[ -z "$scratch" ] || rm -rf "$scratch"' EXIT
trap 'exit 1' HUP INT TERM

show_hello() {
    # shellcheck disable=SC2086 # CC may hold options after the program
    set -- ${CC:-cc}
    echo "\$ $* -c hello.c && jitmem run hello.o"
    if command -v "$1" >/dev/null 2>&1; then
        make_scratch
        "$@" -c -o "$scratch/hello.o" "$(dirname "$0")/hello.c"
        "$built/../jitmem" run "$scratch/hello.o"
    else
        echo "Not run: $1 is not installed."
    fi
}

show_engine() {
    echo '$ host kernel.o'
    status=0
    "$built/host" "$built/kernel.o" || status=$?
    echo
    case $status in
    0) show_hello ;;
    3) echo 'The engine does not support this system, so the demo goes on without it.' ;;
    *) exit "$status" ;;
    esac
    echo
}

no_report() {
    printf 'No perf report: %s\n' "$1"
    exit 0
}

# perf_failed REASON: adds the start of what perf itself said.
perf_failed() {
    no_report "$1
$(sed -n '1,5s/^/    /p' "$scratch/log")"
}

"$program" "$@"
[ "${1-}" != --help ] || exit 0
echo
[ $# -gt 0 ] || show_engine

command -v perf >/dev/null 2>&1 ||
    no_report 'perf is not installed (it is for Linux; Debian calls the package linux-perf).'

make_scratch

# report TITLE COMMAND...: cpu-clock needs no hardware counters, which virtual machines often lack.
report() {
    title=$1
    shift
    JITMEM_TOOLS=perf JITDUMPDIR=$scratch \
        perf record -q --no-buildid-cache -e cpu-clock:u -o "$scratch/data" -- \
        "$@" >/dev/null 2>"$scratch/log" ||
        perf_failed 'perf cannot record here. It needs kernel.perf_event_paranoid at 2 or less and,
in a container, permission to call perf_event_open.'
    echo "$title"
    grep 'bytes of pages' "$scratch/log" || :
    perf report --stdio --sort dso,sym -i "$scratch/data" >"$scratch/report" 2>"$scratch/log" ||
        perf_failed 'perf cannot read what it recorded.'
    sed -e '/^#/d' -e 's/ *$//' -e '/^$/d' "$scratch/report" | head -n 12
}

report 'Share of the time, from JITMEM_TOOLS=perf and perf report --sort dso,sym:' "$program" --busy "$@"
grep -q 'f[0-9][0-9]* = ' "$scratch/report" ||
    echo 'The code has no name here, because its file could not be written; try another TMPDIR.'

# Three small loops, each run 260,100 times.
echo
report 'The same for a Brainfuck JIT, whose loops are functions packed in a pool:' \
    "$built/brainfuck/brainfuck" --stats \
    '++++[>-[>-[>-[-]>+[+++]>--[--]<<<-]<-]<-]'
