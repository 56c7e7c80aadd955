#!/bin/sh
# jitmem stats shows the mappers and pools of a process or a core.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=fixtures/tools/common.sh
. "$srcdir/t/fixtures/tools/common.sh"
# shellcheck source=fixtures/tools/service.sh
. "$fixtures/service.sh"

need_tool "$jitmem"
can_read_processes || skip_all 'kernel.yama.ptrace_scope forbids reading a process'
page=$(getconf PAGESIZE)

# figures KIND COLUMN...: those of the first row of that kind in the latest table.
figures() {
    kind=$1
    shift
    echo "$out" | awk -v kind="$kind" -v wanted="$*" '
        NR == 1 { for (i = 1; i <= NF; i++) column[$i] = i }
        $1 == kind { for (i = 1; i <= split(wanted, names); i++) printf "%s ", $column[names[i]]; exit }'
}

plan 13
start "$service" pool=first pool=second block=third listen
size=$(awk 'NR == 1 { print $2 }' compiled)
run "$jitmem" stats -p "$pid"
is "$status $(figures mapper MAPPER FUNCTIONS FAILURES)" '0 service 3 0 ' "a mapper's functions"
is "$(figures pool FUNCTIONS LIVE RESIDENT SHARED)" "2 $((2 * size)) $page 0 " "a pool's bytes"
is "$(figures mapper MAPPINGS)" "$(($(figures pool MAPPINGS) + 1)) " \
    "a mapper has its pool's mappings, and its block's"
before=$(figures pool LIVE RESIDENT MAPPINGS)
run "$jitmem" stats -p "$pid" --json
is "$(echo "$out" | perl -MJSON::PP -0e '
    my $pool = decode_json(<>)->[0]{pools}[0];
    print "$pool->{$_} " for qw(live_bytes resident_bytes mappings)')" "$before" '--json has the same'

tell fail swell=8
run "$jitmem" stats -p "$pid"
is "$(figures pool FUNCTIONS FAILURES)" '10 1 ' 'a failure is counted'
is $(($(figures pool RESIDENT) <= 16 * page)) 1 'memory that has gone back is not resident'
stop

start "$service" pool=first fork listen
tell run
run "$jitmem" stats -p "$pid"
is "$(figures pool FUNCTIONS RESIDENT SHARED)" "1 $page $page " 'a child of fork shares its pages'
stop

if ! sanitized && can_debug; then
    debug --args "$service" pool=first pool=second block=third crash <<END
run
gcore core
END
    run "$jitmem" stats --core core
    is "$status $(figures mapper FUNCTIONS)$(figures pool FUNCTIONS LIVE)" "0 3 2 $((2 * size)) " \
        'a core'
    head -c 8192 core >short
    run "$jitmem" stats --core short
    like "$status $err" '1 *short: *incomplete; check ulimit -c*' 'a core that was cut short'
else
    skip 2 "GDB cannot run programs, or a core would hold the sanitizer's shadow memory"
fi

# The service has at most 501 functions.
sanity() {
    figures pool FUNCTIONS | awk '{ print ($1 <= 1000 ? "sane" : $1) }'
}

start "$service" pool=steady churn listen
for _ in $(repeat '. ' 20); do
    run "$jitmem" stats -p "$pid"
    sanity
done >seen
is "$(words <seen)" 'sane ' 'under change, the figures stay near the truth'
stop

# With a tool on, a function is added in one tally and released in another.
if can_debug; then
    start env JITMEM_TOOLS=gdb "$service" pool=steady churn listen
    debug "$jitmem" <<END
catch syscall pread64
commands
silent
shell sleep 0.002
continue
end
run stats -p $pid >table
END
    stop
    out=$(cat table)
    is "$(sanity)" sane 'also if the command is held up at each read'
else
    skip 1 'GDB is not installed, or not allowed to run programs'
fi

run "$jitmem" stats -p 999999999
like "$status $err" '1 *process 999999999: there is none with that id*' 'no such process'
# shellcheck disable=SC2016 # the inner shell expands it
run sh -c 'exec "$1" stats -p $$ --json' sh "$jitmem"
is "$status $out" '0 []' 'a process without mappers'
