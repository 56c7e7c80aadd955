#!/bin/sh
# After jitmem record, plain perf report names the functions of a process or a command.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=fixtures/tools/common.sh
. "$srcdir/t/fixtures/tools/common.sh"
# shellcheck source=fixtures/tools/service.sh
. "$fixtures/service.sh"

need_perf
can_read_processes || skip_all 'kernel.yama.ptrace_scope forbids reading a process'
unset JITDUMPDIR
mkdir temporary
export TMPDIR="$scratch/temporary"

# profile NAME COMMAND...: one function is there before the recording, and two come during it.
profile() {
    name=$1
    shift
    start "$@" pool=in_early listen
    # shellcheck disable=SC2086 # a list of words
    attach "$jitmem" record $unwinding
    tell pool=in_late block=in_block run
    detach
    stop
    is "$status $(sampled 'in_[a-z]*')" '0 in_block in_early in_late ' "-p: $name"
}

can_unwind || unwinding=
plan 23
profile 'functions from before and during the recording' "$service"
if [ -n "$unwinding" ]; then
    is "$(unwound)" 'in_block in_early in_late ' '-p: call graphs pass through them'
else
    skip 1 'perf cannot record DWARF call graphs here, or programs lack .eh_frame_hdr'
fi

if link_static; then
    profile 'a static and stripped program' ./static
else
    skip 1 'this build cannot link statically'
fi

if contained true 2>/dev/null; then
    profile 'another pid and mount namespace' contained "$service"
else
    skip 1 'cannot make namespaces'
fi

start "$service" unnamed=in_early listen
attach "$jitmem" record
tell unnamed=in_late run
detach
stop
is "$status $(sampled 'in_[a-z]*')" '0 in_early in_late ' "-p: functions that have their pool's name"

start "$service" pool=in_pool listen
# shellcheck disable=SC2086 # a list of words
run "$jitmem" record $sampling -o brief -p "$pid" --duration 0.01
is "$status $(echo brief*)" '0 brief' '--duration ends it, and without samples it needs no folder'
run env PATH=/nonexistent "$jitmem" record -o failed -p "$pid"
like "$status $err" '1 *cannot run perf: *install it, from the package linux-perf*' 'no perf'
stop

# shellcheck disable=SC2086,SC2016 # a list of words; the inner shell expands the rest
run "$jitmem" record $sampling -o data -- sh -c \
    '"$1" pool=in_parent run fork block=in_fork run && "$1" pool=in_second run; exit 7' sh "$service"
is "$(sampled 'in_[a-z]*')" 'in_fork in_parent in_second ' 'a command: its children have names'
is $status 7 'a command: its status is passed on'
is "$(find data* temporary -type f | sed 's|/.*/|/|' | words)" 'data data.jitmem/service data.old ' \
    'its files are beside the output'

# shellcheck disable=SC2086
run "$jitmem" record $sampling -o data -- false
is "$status $(sampled 'in_[a-z]*' data.old)" '1 in_fork in_parent in_second ' \
    'a command that fails at once leaves the recording before it'
run "$jitmem" record -o data -- ./absent
like "$status $err $(sampled in_fork data.old)" '1 *cannot run ./absent: No such file* in_fork ' \
    'and one that cannot start replaces nothing'
mv data.old data

# elsewhere HOME: the functions that a report names in the folder moved, with that home.
elsewhere() (
    cd moved && export HOME="$1" && sampled 'in_[a-z]*' "${2-data}"
)

mkdir moved empty
cp -r data data.jitmem moved
is "$(elsewhere "$scratch/empty")" 'in_fork in_parent in_second ' \
    'a recording can be copied to another machine with its folder'
rm -r moved/data.jitmem
mv moved/data moved/renamed
is "$(elsewhere "$scratch" renamed)" 'in_fork in_parent in_second ' 'or be renamed, and moved without'
if (cd moved && perf archive renamed) >/dev/null 2>&1; then
    mkdir empty/.debug && tar -xf moved/renamed.tar.bz2 -C empty/.debug
    is "$(elsewhere "$scratch/empty" renamed)" 'in_fork in_parent in_second ' 'or be archived'
else
    skip 1 'perf archive is not installed, or lacks bzip2'
fi

# shellcheck disable=SC2086
run "$jitmem" record $sampling -o 'a, b' -- "$service" pool=in_released run release pool=in_next run
if have objdump; then
    run perf annotate --stdio -i 'a, b' -s in_released
    like "$out" '*<in_released>:*[ds][eu][cb]*ret*' 'annotate shows a function that was released'
else
    skip 1 'perf annotate needs objdump'
fi
rm -r 'a, b.jitmem'
is "$(sampled 'in_[a-z]*' 'a, b')" 'in_next in_released ' "a comma in the output's path does no harm"

# shellcheck disable=SC2086
run "$jitmem" record $sampling -g --user-callchains -o chained -- "$service" engine=engine_first run
like "$(perf report -q --stdio -g none --no-children --sort sym,srcline -i chained 2>&1)" \
    '*engine_first *work.c:14*' 'an object that was built with -g has its lines'

start "$service" pool=in_pool listen
attach setsid env --default-signal "$jitmem" record
tell run
kill -HUP -$recorder
wait $recorder
is "$? $(sampled in_pool)" '0 in_pool ' 'a closed terminal ends a recording, and keeps it'
stop

run "$jitmem" record -o failed --no-such-option -- true
like "$status $err" '2 *no-such-option*perf record does not accept these options*' \
    'a typing mistake is called one'

mkdir refusing
printf '#!/bin/sh\nexit 255\n' >refusing/perf
chmod +x refusing/perf
run env PATH="$scratch/refusing" "$jitmem" record -o data -- true
like "$status $err" '1 *perf has made no recording*' 'a perf that fails'
is "$(sampled 'in_[a-z]*')" 'in_pool ' 'a failure spares the last recording'
is "$(find . -name 'failed*')" '' 'and leaves nothing of its own'
