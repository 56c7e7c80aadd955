#!/bin/sh
# Real perf's call graphs pass through generated code, and its reports have the lines.
# shellcheck disable=SC2086 # lists of words
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=fixtures/tools/common.sh
. "$srcdir/t/fixtures/tools/common.sh"
# shellcheck source=fixtures/tools/service.sh
. "$fixtures/service.sh"

need_perf
can_unwind || skip_all 'perf cannot record DWARF call graphs here, or programs lack .eh_frame_hdr'

# lines PATTERN FUNCTIONS: such source lines of those functions, if they have samples.
lines() {
    perf report -q --stdio -g none --no-children --no-inline --symbols "$2" --sort sym,srcline \
        -i data 2>&1 | grep -Eo "$1" | words
}

# A perf that unwinds with libdw takes each mapping of a file for all of it, so mappings of one file
# get in each other's way. And it knows what perf inject has written only by a path like this.
has_libdw_alone=true
! perf version --build-options | grep -q 'libunwind: \[ on' || has_libdw_alone=false
JITDUMPDIR=$(mktemp -d /tmp/jitted-XXXXXX) || exit 1
trap 'rm -rf "$scratch" "$JITDUMPDIR"' EXIT

# profile WAY STEP...
profile() {
    way=$1
    shift
    if [ "$way" = record ]; then
        run "$jitmem" record $sampling $unwinding -o data -- "$service" "$@"
    else
        record $unwinding env JITMEM_TOOLS="$way" "$service" "$@"
        inject "$way"
    fi
}

# check_graphs WAY FUNCTIONS NAME
check_graphs() {
    if [ "$1" = perf ] && $has_libdw_alone; then
        skip 1 'libdw cannot follow a file that is mapped in pieces'
    else
        is "$status $(unwound)" "0 $2 " "$1: $3"
    fi
}

plan 11
for way in record perf jitdump; do
    profile $way pool=in_pool block=in_block engine=engine_first run
    check_graphs $way 'engine_first in_block in_pool' 'call graphs reach main'
    if [ $way = jitdump ] && $has_libdw_alone; then
        skip 1 'this perf finds no lines in the files that it has written itself'
    else
        is "$(lines 'in_[a-z]*\.src:11' in_pool,in_block)" 'in_block.src:11 in_pool.src:11 ' \
            "$way: the lines of a pool's and a block's loop"
    fi
done

for way in record perf; do
    profile $way pool=in_first crowd=10000 block=in_block again=300 pool=in_last run
    check_graphs $way 'in_again in_first in_last' \
        'call graphs pass among 10,000 frames, and where an address is used again'
done

# The innermost loop is on line 3, and turns 16 million times.
printf '%s\n' '-[>' '-[>' '-[-]' '<-]' '<-]' >loops.bf
record -c 1000000 $unwinding env JITMEM_TOOLS=perf \
    "$built/examples/brainfuck/brainfuck" --file loops.bf
like "$status $(chains)" '0 *loop_at_9 loop_at_5 *loop_at_1 *program *main *' \
    'Brainfuck: a call graph has each loop'
is "$(lines 'loops\.bf:[0-9]*' loop_at_9)" 'loops.bf:3 ' 'Brainfuck: the line of a loop'

# Such a chain comes in an event of its own. The outer loops have no samples to give them names.
if record --no-buildid --call-graph fp,defer true && [ "$status" -eq 0 ]; then
    run "$jitmem" record $sampling --call-graph fp,defer -o data -- \
        "$built/examples/brainfuck/brainfuck" --file loops.bf
    like "$status $(chains)" '0 *loop_at_9 loop_at_5 *loop_at_1 *' \
        'Brainfuck: a deferred call chain has each loop'
else
    skip 1 'this perf or this kernel has no deferred call chains'
fi
