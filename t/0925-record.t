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

# What a recording has left, without the parts of names that change.
left() {
    find data* temporary -type f | sed 's|/.*/|/|' | words
}

can_unwind || unwinding=
plan 13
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
is "$(find data.jitmem -name service | wc -l) $(left)" \
    '1 data data.jitmem/frames data.jitmem/service ' '-p: only what the last report needs is left'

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
is "$(left)" 'data data.jitmem/frames data.jitmem/service ' 'a command: its files are beside the output'

mkdir refusing
printf '#!/bin/sh\nexit 255\n' >refusing/perf
chmod +x refusing/perf
run env PATH="$scratch/refusing" "$jitmem" record -o data -- true
like "$status $err" '1 *perf has made no recording: *lower kernel.perf_event_paranoid*' \
    'a perf that is refused'
is "$(sampled 'in_[a-z]*')" 'in_fork in_parent in_second ' 'a failure spares the last recording'
is "$(find . -name 'failed*')" '' 'and leaves nothing of its own'
