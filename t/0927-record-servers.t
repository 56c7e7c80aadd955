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

# Prints how many samples in the server's functions have the right name, a wrong one, and none.
tally() {
    perf script -i data -F ip,sym,dso,uregs 2>/dev/null | awk '
        $2 ~ /^fn_/ && $NF != "R10:0x0" { if ("R10:0x" substr($2, 4) == $NF) right++; else wrong++ }
        $2 == "[unknown]" && $3 ~ /memfd:|shm|zero|anon|perf-.*map|\[jit/ { none++ }
        END { print right + 0, wrong + 0, none + 0 }'
}

# judge NAME LEAST-PERCENT: none is wrong, that share is right, and record has counted the rest.
# How many samples there are depends on the machine's load, so a few are enough.
judge() {
    read -r right wrong none <<END
$(tally)
END
    counted=$(echo "$err" | awk '/samples have no name/ { sum += $2 } END { print sum + 0 }')
    echo "# $1: $right right, $wrong wrong, $none without a name"
    is "$status $wrong $((right > 10 && 100 * right >= $2 * (right + none))) $counted" \
        "0 0 1 $none" "$1"
}

# profile NAME LEAST-PERCENT COMMAND...
profile() {
    name=$1 least=$2
    shift 2
    serve "$@"
    run ${recorder_prefix-} "$jitmem" record $sampling -o data -p "$pid" --duration 0.7
    end_serving
    judge "$name" "$least"
}

# await CONDITION: for up to a minute.
await() {
    timeout 60 sh -c "until $1; do sleep 0.02; done"
}

set -- $BACKENDS
plan $(($# + 21))
for backend; do
    profile "$backend: functions of 2 ms in workers of 300" 99 \
        env JITMEM_TEST_BACKEND="$backend" "$server"
done
profile 'workers of 3 ms' 99 "$server" worker=1
profile 'two threads in each of two workers' 99 "$server" threads lanes=2
profile 'blocks' 99 "$server" blocks
profile 'adopted memory' 99 "$server" adopted
profile 'workers that close all descriptors' 99 "$server" closes
profile 'a limit on the size of files' 50 "$server" limit=4096

# What these run before the reader has found their library has no name.
profile 'workers that run exec' 90 "$server" execs
if [ -f "$built/.libs/libjitmem.so" ] && ! sanitized && ! linked_statically; then
    set -- -include "$built/config.h" -I"$srcdir/include" "$fixtures/server.c" -pthread -ldl
    compile -shared -fPIC -o plugin.so "$@" -L"$built/.libs" -ljitmem -Wl,-rpath,"$built/.libs"
    compile -DWITHOUT_LIBRARY -o master "$@"
    profile 'workers that open the library, which their master lacks' 90 ./master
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
    sh "$server" alone worker=20
judge 'a command: programs of 20 ms have all their names' 100
if [ "$(id -u)" -eq 0 ] && "$server" alone setuid worker=1 2>/dev/null; then
    run "$jitmem" record $sampling -o data -- "$server" workers=2 worker=50 setuid
    judge 'a command: names survive a change of user' 100
else
    skip 1 'only root has another user to become'
fi

serve "$server" worker=100000 workers=1
"$server" worker=100000 workers=1 >other 8>&- 9<&- &
await '[ -s other ]'
run "$jitmem" record $sampling -o data -p "$pid,$(cat other)" --duration 0.3
judge 'several masters, whose workers run already' 99
is "$(perf script -i data -F pid,ip,sym | awk '$3 ~ /^fn_/ { print $1 }' | sort -u | wc -l)" 2 \
    'and both workers have samples'
end_serving
wait

# journals: how many the worker has open.
journals() {
    find "/proc/$(pgrep -P "$pid")/fd" -lname '*jitmem-journal*' | wc -l
}

serve "$server" worker=100000 workers=1
rm data
"$jitmem" record $sampling -o data -p "$pid" 2>log 8>&- 9<&- &
recorder=$!
await '[ -s data.jitmem/*.data ]' && sleep 0.3
run "$jitmem" record $sampling -o second -p "$pid" --duration 0.1
like "$status $err" '1 *another jitmem record is recording the process' 'a second recorder is refused'
kill -STOP $recorder
: >flood
await '[ -f flooded ]' && sleep 0.1
is "$(($(find -L "/proc/$recorder/fd" -size +80M | wc -l) + $(journals)))" 1 \
    'the journal of a reader that has stopped stays within its limit'
kill -CONT $recorder
sleep 0.5
detach
err=$(cat log)
judge 'a reader that falls behind loses names, and gets them again' 30
like "$err" '*samples have no name: the process dropped entries*' 'and it says why'

"$jitmem" record $sampling -o data -p "$pid" 2>log 8>&- 9<&- &
recorder=$!
await '[ -s data.jitmem/*.data ]' && sleep 0.3
perf=$(pgrep -P $recorder) before=$(journals)
kill -KILL $recorder
wait $recorder 2>/dev/null
await "! grep -qs '^State:.[RSD]' /proc/$perf/status"
is $? 0 'perf does not outlive a recorder that is killed'
sleep 0.3
is "$before $(journals)" '1 0' 'and the process closes its journal'
end_serving
