#!/bin/sh
# Real GDB stops at lines of generated code, and its backtraces pass through it.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=fixtures/tools/common.sh
. "$srcdir/t/fixtures/tools/common.sh"
# shellcheck source=fixtures/tools/service.sh
. "$fixtures/service.sh"

need_tool gdb
can_debug || skip_all 'GDB is not allowed to run programs here'
export JITMEM_TOOLS=gdb

plan 5
debug --args "$service" pool=in_pool block=in_block run <<END
tbreak in_pool.src:11
run
backtrace
tbreak in_block.src:12
continue
tbreak called_back
continue
backtrace
END
like "$(backtrace)" 'in_pool@in_pool.src:11 keep_busy *main called_back *' \
    "a breakpoint at a line of a pool's function"
like "$(backtrace)" '* called_back in_block@in_block.src:12 keep_busy *main ' \
    "a backtrace through a block's function"

printf '%s\n' '+[' '>+[' '-' ']<-' ']' >loops.bf
debug --args "$built/examples/brainfuck/brainfuck" --file loops.bf <<END
tbreak loops.bf:3
run
backtrace
END
like "$(backtrace)" 'loop_at_5@loops.bf:3 *loop_at_1@loops.bf:2 *program@loops.bf:1 *main ' \
    'Brainfuck: a breakpoint at a line, and the line of each loop around it'

# variables SIZE: what GDB shows of a thread-local beside so many bytes, and of a COMMON variable.
variables() {
    echo "__thread int own = 41; __thread char rest[$1]; int tentative; void stop_here(void) {}
        int main(void) { own++, rest[0]++, tentative = 5; stop_here(); }" >variables.c
    eval "$CC" -g -fPIC -fcommon -c variables.c
    debug --args "$jitmem" run variables.o <<END
break stop_here
run
printf "%d ", tentative
printf "%d\\n", own
END
    echo "$out" | tail -n 1
}

glibc=$(compile -dM -E -include limits.h - </dev/null | sed -n 's/^#define __GLIBC_MINOR__ //p')
if sanitized || [ "glibc 2.$glibc" != "$(getconf GNU_LIBC_VERSION 2>/dev/null)" ]; then
    skip 2 "GDB finds thread-locals through the system's glibc, in a program that has the command's own"
    exit 0
fi
is "$(variables 1)" '5 42' "an object's thread-local and COMMON variables"
is "$(variables 10000)" '5 ' 'a thread-local that GDB cannot reach has no false value'
