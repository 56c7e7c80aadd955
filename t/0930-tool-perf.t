#!/bin/sh
# Real perf names every function, in each of its three modes and on every backend.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=fixtures/tools/common.sh
. "$srcdir/t/fixtures/tools/common.sh"

need_tool perf
record() {
    run perf record -q --no-bpf-event --no-buildid-cache -k 1 -e cpu-clock:u -o data -- "$@" \
        2>/dev/null
}
record true
[ $status -eq 0 ] || skip_all 'perf is not allowed to record here'

# profile TOOL COMMAND...: writes a line "REGION;FUNCTION" for all that ran outside the program and
# its libraries. A sample without a name shows as an address.
profile() {
    tool=$1
    shift
    rm -rf data data.* files
    record "$@"
    if [ "$tool" = jitdump ]; then
        perf inject --jit -i data -o data.jit && mv data.jit data
    fi
    perf report -q --stdio -t ';' -F dso,sym -i data 2>&1 |
        sed -E -n -e 's/ *; *\[\.\] /;/' -e 's/ *$//' -e 's/^ *//' \
            -e '/^(region|memfd:|\[JIT\]|jitted-|anon|zero)/p' >samples
    for process in $(echo "$out" | sed -n 's/^process //p'); do
        rm -f "/tmp/perf-$process.map"
    done
}

functions() {
    sed 's/.*;//' samples | words
}

# expected NAME...
expected() {
    printf '%s\n' "$@" pool_function named_before 'named after/with_odd bytes' engine_first \
        engine_local before_growth after_growth thread_1 thread_2 thread_3 thread_4 inherited \
        parent_function child_function untouched k neighbour_early neighbour_late \
        dual_first dual_second viewed | words
}

# The function that only calls another is sampled now and then.
busy_functions() {
    functions | sed 's/engine_last //'
}

check_annotation() {
    if have objdump; then
        run perf annotate --stdio -i data -s pool_old
        like "$out" '*<pool_old>:*[ds][eu][cb]*ret*' "$1: annotate shows code that was replaced"
    else
        skip 1 'perf annotate needs objdump'
    fi
}

# check_packed TOOL BACKEND
check_packed() {
    asked "$1, $2" 2 || return 0
    profile "$1" env JITMEM_TOOLS="$1" "$packed" profile
    sides=';(child|late|parent)_'
    is "$status $(grep -Ev "$sides" samples | sed 's/.*;//' | words)" \
        '0 first fourth second_patched third_released third_successor ' \
        "$1, $2: neighbours in a page"
    is "$(grep -E "$sides" samples | sed 's/.*;//' | words)" "$(for side in child late parent; do
        printf '%s_%s\n' $side added $side kept $side patched $side spared
    done | words)" "$1, $2: changes on both sides of a fork, and after it"
}

packed=$built/t/fixtures/tools/packed
steps='pool blocks views engine=0 growth neighbours threads fork'
reused='pool_old pool_new pool_survivor block_old block_new'
# shellcheck disable=SC2086 # lists of words
set -- $BACKENDS
plan $((12 * $# + 5))
# shellcheck disable=SC2086
for backend in $BACKENDS; do
    export JITMEM_TEST_BACKEND="$backend"
    if asked "perf, $backend" 3; then
        profile perf env JITMEM_TOOLS=perf "$subject" mapper=0 reuse $steps kill
        is "$(busy_functions)" "$(expected $reused)" "perf, $backend: functions after SIGKILL"
        is "$(sed 's/;.*//; s/~[0-9]*\.[0-9]*$/~PID/' samples | words)" 'region region~PID ' \
            "perf, $backend: all in the mapper's name, to which a child adds its id"
        check_annotation "perf, $backend"
    fi

    if asked "perfmap, $backend" 1; then
        profile perfmap env JITMEM_TOOLS=perfmap "$subject" mapper=0 $steps
        is "$(busy_functions)" "$(expected)" "perfmap, $backend: functions"
    fi

    if asked "jitdump, $backend" 2; then
        profile jitdump env JITMEM_TOOLS=jitdump "$subject" mapper=0 reuse $steps kill
        is "$(busy_functions)" "$(expected $reused)" "jitdump, $backend: functions after SIGKILL"
        check_annotation "jitdump, $backend"
    fi

    for mode in perf perfmap jitdump; do
        check_packed $mode $backend
    done
done
unset JITMEM_TEST_BACKEND

asked flags 5 || exit 0
profile perf "$subject" mapper=0x100 pool
is "$(words <samples)" 'region;pool_function ' "a mapper's flag, after a normal exit"
for pair in perf=0x100 perfmap=0x200 jitdump=0x400; do
    profile "${pair%=*}" "$subject" mapper=0 pool "engine=${pair#*=}"
    is "$(grep -v -e ';0x' -e ';00' -e engine_last samples | sed 's/.*;//' | words)" \
        'engine_first engine_local ' "${pair%=*}: an engine's flag names its functions and no others"
done
profile perf env JITMEM_TOOLS=perf,perfmap,jitdump,gdb "$subject" mapper=0 pool
is "$(words <samples)" 'region;pool_function ' 'all tools at once'
