#!/bin/sh
# jitmem symbols reads records of version 1 for ever, and trusts none of them.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=fixtures/tools/common.sh
. "$srcdir/t/fixtures/tools/common.sh"
# shellcheck source=fixtures/tools/service.sh
. "$fixtures/service.sh"

writer=$built/t/fixtures/tools/version-1
pointer_size=$(compile -dM -E - </dev/null | sed -n 's/.* __SIZEOF_POINTER__ //p')
expected=$(printf '%s\t%s\told-jit\t%s\n' 0x40000 32 described 0x50000 48 eight_ch 0x60000 1 '')

# symbols ARGUMENT...: with a minute of processor time, and if it can be, in 256 MiB.
memory=262144
if sanitized || [ -n "$EMULATOR" ]; then memory=; fi
# shellcheck disable=SC3045 # every shell has them
symbols() (
    ulimit -t 60
    [ -z "$memory" ] || ulimit -v $memory
    target "$jitmem" symbols "$@"
)

# Prints "listed", or "refused" if all it said is one message of its own, or else what happened.
outcome() {
    status=0
    symbols "$@" >/dev/null 2>stderr || status=$?
    { read -r first; read -r second; } <stderr
    case $status:$first:$second in
    0::) echo listed ;;
    1:jitmem:*:) echo refused ;;
    *) echo "$*: $status $first $second" ;;
    esac
}

form=--json
! have_machine_code || form='--elf names.elf'
is_live=false
case $host in *-linux*) [ -n "$EMULATOR" ] || is_live=true ;; esac
total=7
! have_machine_code || total=$((total + 2))
! $is_live || total=$((total + 2))
plan $total

target "$writer" core 4 1
run symbols --core core
is "$status $out" "0 $expected" 'a core with pointers of 32 bits'
target "$writer" core "$pointer_size" 1
run symbols --core core
is "$status $out" "0 $expected" 'a core with pointers like ours'
run symbols --core core --perf-map
is "$(echo "$out" | sed -n '$p')" '60000 1 old-jit' "in a map, an unnamed function has its mapper's name"

if have_machine_code && have readelf; then
    symbols --core core --elf names.elf
    like "$(readelf -wL names.elf)" '*old.src  *7  *0x40000*old.src  *300  *0x40010*' 'its lines'
    like "$(readelf -wf names.elf)" '*pc=*40000..*40020*to *40004*def_cfa_offset: 56*' 'its frame'
elif have_machine_code; then
    skip 2 'readelf is not installed'
fi

head -c 6000 core >short
run symbols --core short
like "$status $err" '1 *incomplete for short: *the file is cut short' 'a core that was cut short'
run symbols --core "$writer"
like "$status $err" '1 *it is not a core file*unpack it first*' 'a file that is no core'
target "$writer" core "$pointer_size" 999
run symbols --core core
like "$status $err" '1 *they have version 999, *use a newer one' 'a version from the future'

# Where a process is slow to start, a part of them has to do.
target "$writer" damaged
if [ -n "$memory" ]; then set -- damaged-*; else set -- damaged-*[27]; fi
# shellcheck disable=SC2086 # an option and its value
is "$(for core; do outcome --core "$core" $form; done | words)" 'listed refused ' \
    'whichever word is damaged, there is a list or a message'

$is_live || exit 0
if ! can_read_processes; then
    skip 2 'kernel.yama.ptrace_scope forbids reading a process'
    exit 0
fi
start "$writer" live
# shellcheck disable=SC2086
is "$(for _ in $(repeat '. ' 20); do outcome -p "$pid" $form; done | sed s/refused/listed/ | words)" \
    'listed ' 'and so it is while a live process damages them'
stop
start "$writer" idle
run symbols -p "$pid"
like "$status $err" "1 *no records of code in process $pid: it has not loaded jitmem*" \
    'a process without jitmem'
stop
