#!/bin/sh
# jitmem record names the short-lived functions of a server's short-lived workers, and never wrongly.
# shellcheck disable=SC2086 # lists of words
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=fixtures/tools/common.sh
. "$srcdir/t/fixtures/tools/common.sh"
# shellcheck source=fixtures/tools/service.sh
. "$fixtures/service.sh"

need_perf
have pgrep || skip_all 'pgrep is not installed'
can_read_processes || skip_all 'kernel.yama.ptrace_scope forbids reading a process'
case $host in x86_64-*) ;; *) skip_all 'the server has machine code only for x86-64' ;; esac
server=$built/t/fixtures/tools/server
sampling="${sampling#-q} -B --user-regs=R10"
chmod 755 .

# serve COMMAND...: sets pid.
serve() {
    rm -f stop
    start "$@"
}

end_serving() {
    : >stop
    stop
}

# Prints how many samples in the server's functions have a wrong name and none, and how many of
# those that were promised a name have it and lack it. A function's first instruction sets R10.
tally() {
    perf script -i data -F ip,sym,symoff,dso,uregs 2>/dev/null | awk '
        { promised = $NF ~ /^R10:0x[89a-f].......$/; split($2, symbol, "+") }
        $2 ~ /^fn_/ && symbol[2] != "0x0" && $NF != "R10:0x0" {
            if ("R10:0x" substr(symbol[1], 4) == $NF) kept += promised; else wrong++ }
        $2 == "[unknown]" && $3 ~ /memfd:|shm|zero|anon|perf-.*map|\[jit/ { none++; broken += promised }
        END { print wrong + 0, none + 0, kept + 0, broken + 0 }'
}

# judge NAME LEAST-PERCENT: no name is wrong, that share of the promises is kept, and record has
# counted the samples without a name. With 100 there are no such samples.
judge() {
    read -r wrong none kept broken <<END
$(tally)
END
    counted=$(echo "$err" | awk '/samples have no name/ { sum += $2 } END { print sum + 0 }')
    echo "# $1: $wrong wrong, $none without a name, $kept promises kept and $broken broken"
    [ "$2" -lt 100 ] || broken=$none
    is "$status $wrong $((kept > 10 && 100 * kept >= $2 * (kept + broken))) $counted" \
        "0 0 1 $none" "$1"
}

# await COMMAND...: until it succeeds. It gives up after a minute or more.
await() {
    tries=3000
    until "$@"; do
        tries=$((tries - 1))
        [ $tries -gt 0 ] || return 1
        sleep 0.02
    done
}

# await_work FOLDER...: until the server in each has run 300 functions that were promised a name.
await_work() {
    for folder; do : >"$folder/progress"; done
    for folder; do await test ! -f "$folder/progress"; done
}

# has_workers MASTER COUNT
has_workers() {
    [ "$(pgrep -P "$1" | wc -l)" -eq "$2" ]
}

# Sets recorder and perf. perf starts a shell once it samples.
is_sampling() {
    [ -s recorder ] && recorder=$(cat recorder) && perf=$(pgrep -d, -P "$recorder") &&
        pgrep -x -P "$perf" sh >/dev/null
}

# begin_recording ID,...
begin_recording() {
    rm -f data recorder
    # shellcheck disable=SC2016 # the inner shell expands it
    ${recorder_prefix-} sh -c 'echo $$ >recorder && exec "$@"' sh \
        "$jitmem" record $sampling -o data -p "$1" 2>log 8>&- 9<&- &
    job=$!
    await is_sampling
}

# Sets status and err.
end_recording() {
    kill -INT "$recorder"
    status=0
    wait $job || status=$?
    err=$(cat log)
}

# profile NAME LEAST-PERCENT COMMAND...
profile() {
    name=$1 least=$2
    shift 2
    serve "$@"
    begin_recording "$pid"
    await_work .
    end_recording
    end_serving
    judge "$name" "$least"
}

set -- $BACKENDS
plan $(($# + 25))
for backend; do
    profile "$backend: functions of 2 ms in workers of 200" 99 \
        env JITMEM_TEST_BACKEND="$backend" "$server"
done
profile 'workers of 4 ms' 99 "$server" functions=1
profile 'two threads in each of two workers' 99 "$server" threads lanes=2 functions=40
profile 'blocks' 99 "$server" blocks
profile 'adopted memory' 99 "$server" adopted
profile 'workers that close all descriptors' 99 "$server" closes patient
profile 'a limit on the size of files' 50 "$server" limit=4096 patient
profile 'the same, with workers that are slow to start after their master has lost entries' 10 \
    "$server" limit=1024 replacements=30 drowsy functions=20

# What these run before the reader has found their library has no name.
profile 'workers that run exec' 99 "$server" execs
if [ -f "$built/.libs/libjitmem.so" ] && ! sanitized && ! linked_statically; then
    set -- -include "$built/config.h" -I"$srcdir/include" "$fixtures/server.c" -pthread -ldl
    compile -shared -fPIC -o plugin.so "$@" -L"$built/.libs" -ljitmem -Wl,-rpath,"$built/.libs"
    compile -DWITHOUT_LIBRARY -o master "$@"
    profile 'workers that open the library, which their master lacks' 99 ./master patient
else
    skip 1 'there is no shared library that a plain program can open'
fi

if contained true 2>/dev/null; then
    profile 'a server in another pid namespace' 99 contained "$server"
else
    skip 1 'cannot make namespaces'
fi
if [ "$(id -u)" -eq 0 ] && unshare -T --monotonic 1 --fork true 2>/dev/null; then
    profile 'a server in a time namespace' 99 unshare -T --monotonic 7 --fork "$server"
    recorder_prefix='unshare -T --monotonic 1 --fork'
    profile 'a recorder in a time namespace' 99 "$server"
    recorder_prefix=
else
    skip 2 'only root can make a time namespace and still use perf'
fi

rm -f stop
run "$jitmem" record $sampling -o data -- sh -c 'for _ in 1 2 3 4 5 6; do "$@" || exit; done' \
    sh "$server" alone functions=10
judge 'a command: programs of 20 ms have all their names' 100
if [ "$(id -u)" -eq 0 ] && "$server" alone setuid functions=1 2>/dev/null; then
    run "$jitmem" record $sampling -o data -- "$server" workers=2 functions=25 setuid
    judge 'a command: names survive a change of user' 100
else
    skip 1 'only root has another user to become'
fi

lasting='functions=1000000 workers=1'
mkdir other
serve "$server" $lasting
(cd other && exec "$server" $lasting >id) 8>&- 9<&- &
other=$!
await has_workers "$pid" 1
await has_workers $other 1
begin_recording "$pid,$other"
await_work . other
end_recording
judge 'several masters, whose workers run already' 99
is "$(perf script -i data -F pid,ip,sym | awk '$3 ~ /^fn_/ { print $1 }' | sort -u | wc -l)" 2 \
    'and both workers have samples'
: >other/stop
end_serving
wait

# larger_files SIZE: how many of the files without a name that the recorder has open are larger.
larger_files() {
    find -L "/proc/$recorder/fd" -type f -links 0 -size "+$1" 2>/dev/null | wc -l
}

# The names and the code of these functions take nearly 2 MB.
serve "$server" crowd=20000 workers=4 lanes=4
await has_workers "$pid" 4
begin_recording "$pid"
await_work .
is "$(larger_files 1M) $(larger_files 3M)" '1 0' 'what workers have inherited is copied once'
end_recording
end_serving
judge 'and each worker has its own names where it differs from the others' 99

# has_journals COUNT: whether the worker has so many open.
has_journals() {
    [ "$(find "/proc/$(pgrep -P "$pid")/fd" -lname '*jitmem-journal*' 2>/dev/null | wc -l)" -eq "$1" ]
}

serve "$server" $lasting
await has_workers "$pid" 1
begin_recording "$pid"
await_work .
run "$jitmem" record $sampling -o second -p "$pid" --duration 0.1
like "$status $err" '1 *another jitmem record is recording the process' 'a second recorder is refused'
kill -STOP "$recorder"
: >flood
await test -f flooded
is "$(larger_files 60M) $(larger_files 80M) $(has_journals 1 && echo one)" '1 0 one' \
    'the journal of a reader that has stopped stays within its limit'
kill -CONT "$recorder"
await_work .
end_recording
judge 'a reader that falls behind loses names, and gets them again' 99
like "$err" '*samples have no name: the process dropped entries*' 'and it says why'

has_ended() {
    ! grep -qs '^State:.[RSD]' "/proc/$1/status"
}

begin_recording "$pid"
await_work .
has_journals 1
had_journal=$?
kill -KILL "$recorder"
wait $job 2>/dev/null
await has_ended "$perf"
is $? 0 'perf does not outlive a recorder that is killed'
await has_journals 0
is "$had_journal $?" '0 0' 'and the process closes its journal'
end_serving

# perf misses the mappings of a worker that is forked while it starts. With --synth=no it misses all.
if perf record -h 2>&1 | grep -q -e --synth; then
    sampling="$sampling --synth=no"
    serve "$server" $lasting limit=1024
    await has_workers "$pid" 1
    begin_recording "$pid"
    await_work .
    kill -STOP "$recorder"
    rm flooded
    : >flood
    await test -f flooded
    kill -CONT "$recorder"
    await_work .
    end_recording
    end_serving
    judge 'samples without a name are counted where perf has seen no mapping' 10
else
    skip 1 'perf is too old for --synth'
fi
