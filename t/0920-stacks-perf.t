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

plan 7
for tool in perf jitdump; do
    record $unwinding env JITMEM_TOOLS=$tool "$service" \
        pool=in_pool block=in_block engine=engine_first run
    inject $tool
    is "$status $(unwound)" '0 engine_first in_block in_pool ' "$tool: call graphs reach main"
    is "$(lines 'in_[a-z]*\.src:11' in_pool,in_block)" 'in_block.src:11 in_pool.src:11 ' \
        "$tool: the lines of a pool's and a block's loop"
done

record $unwinding env JITMEM_TOOLS=perf "$service" \
    pool=in_first crowd=10000 block=in_block again=300 pool=in_last run
is "$status $(unwound)" '0 in_again in_first in_last ' \
    'perf: call graphs pass among 10,000 frames, and where an address is used again'

# The innermost loop is on line 3, and turns 16 million times.
printf '%s\n' '-[>' '-[>' '-[-]' '<-]' '<-]' >loops.bf
record -c 1000000 $unwinding env JITMEM_TOOLS=perf \
    "$built/examples/brainfuck/brainfuck" --file loops.bf
like "$status $(chains)" '0 *loop_at_9 loop_at_5 *loop_at_1 *program *main *' \
    'Brainfuck: a call graph has each loop'
is "$(lines 'loops\.bf:[0-9]*' loop_at_9)" 'loops.bf:3 ' 'Brainfuck: the line of a loop'
