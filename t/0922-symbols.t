#!/bin/sh
# jitmem symbols lists the functions of a live process.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=fixtures/tools/common.sh
. "$srcdir/t/fixtures/tools/common.sh"
# shellcheck source=fixtures/tools/service.sh
. "$fixtures/service.sh"

need_tool "$jitmem"
can_read_processes || skip_all 'kernel.yama.ptrace_scope forbids reading a process'
kinds='pool=in_pool flip=in_flip block=in_block dual=in_dual'

# lists NAME: checks that the list is just what the service has compiled, by address.
lists() {
    run "$jitmem" symbols -p "$pid"
    is "$status $out" "0 $(awk '{ print length($1), $0 }' compiled | sort | cut -d' ' -f2-)" "$1"
}

# lists_for NAME COMMAND...
lists_for() {
    name=$1
    shift
    # shellcheck disable=SC2086 # a list of words
    start "$@" $kinds listen
    lists "$name"
    stop
}

plan 15
# shellcheck disable=SC2086
start "$service" $kinds listen
lists 'pools and blocks'
tell pool=short_lived release
sed -i /short_lived/d compiled
lists 'not a function that was released'
tell engine=engine_first
is "$("$jitmem" symbols -p "$pid" | cut -f4 | grep engine | words)" \
    'engine_first engine_last engine_local ' "an engine's functions"
stop

lists_for "functions that have their pool's name" "$service" unnamed=in_common

# A quote, a backslash, a tab, a newline, an escape, a byte that is not UTF-8, and an e with accent.
accent=$(printf '\303\251')
start "$service" "pool=$(printf 'a"b\\c\td\ne\033f\377')$accent" listen
read -r address size _ <compiled
run "$jitmem" symbols -p "$pid"
is "$(printf '%s' "$out" | cut -f4-)" "a\"b\\c_d_e_f_$accent" 'an odd name is plain text'
run "$jitmem" symbols -p "$pid" --perf-map
is "$out" "$(printf '%x %x %s' "$address" "$size" "a\"b\\c_d_e_f_$accent")" 'and in --perf-map'
run "$jitmem" symbols -p "$pid" --json
is "$out" "[
  {\"start\": \"$address\", \"size\": $size, \"mapper\": \"service\", \
\"symbol\": \"a\\\"b\\\\c_d_e_f_$accent\"}
]" 'and in --json'

tell hide
# Root may read any process, but not from a user namespace of its own.
unprivileged=
[ "$(id -u)" -ne 0 ] || unprivileged='unshare -U'
if $unprivileged true 2>/dev/null; then
    # shellcheck disable=SC2086 # a command with options
    run $unprivileged "$jitmem" symbols -p "$pid"
    like "$status $err" "1 *ptrace is not allowed to read process $pid: run this as root*" \
        'a refusal has its remedy'
else
    skip 1 'root cannot make a user namespace to be refused from'
fi
stop

run "$jitmem" symbols -p 999999999
like "$status $err" '1 *process 999999999: there is none with that id*' 'no such process'
# shellcheck disable=SC2016 # the inner shell expands it
run sh -c 'exec "$1" symbols -p $$ --json' sh "$jitmem"
is "$status $out" '0 []' 'a process that has compiled nothing'

if link_static; then
    lists_for 'a static and stripped program' ./static
else
    skip 1 'this build cannot link statically'
fi

if [ -f "$built/.libs/libjitmem.so" ] && have strip; then
    cp -P "$built"/.libs/libjitmem.so* . && strip libjitmem.so
    compile -s -o stripped "$service.o" -pthread -L. -ljitmem -Wl,-rpath,"$scratch"
    lists_for 'a stripped shared library' ./stripped
else
    skip 1 'there is no shared library, or no strip'
fi

if contained true 2>/dev/null; then
    lists_for 'another pid and mount namespace' contained "$service"
else
    skip 1 'cannot make namespaces'
fi

# The process changes its records all the while. A list may say that it is incomplete.
start "$service" pool=steady churn listen
lists=0 whole=0
: >all
while [ $lists -lt 20 ] || { [ $lists -lt 2000 ] && ! grep -q churn_ all; }; do
    lists=$((lists + 1))
    run "$jitmem" symbols -p "$pid"
    echo "$out" >>all
    case "$status $out$err" in
    '0 '*steady* | '1 '*'the list is incomplete'*) whole=$((whole + 1)) ;;
    esac
done
stop
is $whole $lists 'under change, a list has what stays, or says that it may not'
is "$(awk 'NF && $4 != "steady" { print (substr($4, 7) + 0 == $2 ? "whole" : $0) }' all | words)" \
    'whole ' 'and no name is torn, or has the size of another'
