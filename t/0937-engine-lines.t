#!/bin/sh
# The functions of an object that was built with -g have the lines that its own table gives them.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=fixtures/tools/common.sh
. "$srcdir/t/fixtures/tools/common.sh"
# shellcheck source=fixtures/tools/service.sh
. "$fixtures/service.sh"

need_tool readelf
can_read_processes || skip_all 'kernel.yama.ptrace_scope forbids reading a process'

lines_of() {
    readelf -W -wL "$1" | awk '$1 ~ /work\.c$/ && $2 + 0 > 0 { print $2 }' | sort -nu | tr '\n' ' '
}

# check COMPILER FLAG...
check() {
    if ! have "$1" || ! "$@" -fPIC -c "$fixtures/work.c" 2>/dev/null; then
        skip 1 "there is no $*"
        return
    fi
    start "$service" engine=engine_first listen
    "$jitmem" symbols -p "$pid" --elf names.elf
    stop
    is "$(lines_of names.elf)" "$(lines_of work.o | grep .)" "$*"
}

plan 13
for compiler in gcc clang; do
    for version in 2 3 4 5; do
        check $compiler -gdwarf-$version
    done
    check $compiler -g -ffunction-sections
    check $compiler -g -gdwarf64
done

cc -g -fPIC -c "$fixtures/work.c"
if have perf && record --no-buildid true && [ "$status" -eq 0 ]; then
    # shellcheck disable=SC2086 # a list of words
    run "$jitmem" record $sampling -o data -- "$service" engine=engine_first run
    like "$(perf report -q --stdio -i data --sort sym,srcline 2>&1)" '*engine_first*work.c:14*' \
        "perf shows the loop's line"
else
    skip 1 'perf is not installed, or not allowed to record'
fi
