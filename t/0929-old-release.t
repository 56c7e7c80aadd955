#!/bin/sh
# Today's command beside a process and a core of release 0.2.0, which is built from its commit.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=fixtures/tools/common.sh
. "$srcdir/t/fixtures/tools/common.sh"
# shellcheck source=fixtures/tools/service.sh
. "$fixtures/service.sh"

need_tool "$jitmem"
can_read_processes || skip_all 'kernel.yama.ptrace_scope forbids reading a process'
git -C "$srcdir" archive --prefix=old/ ea1de3b 2>/dev/null >old.tar ||
    skip_all 'the source tree has no git history'
have autoreconf || skip_all 'autoreconf is not installed'
tar xf old.tar
(cd old && ./bootstrap && ./configure --disable-shared LLVM_CONFIG=false CFLAGS=-O0 &&
    "$MAKE" libjitmem.la &&
    cc -Iinclude -o service t/fixtures/tools/service.c -D_GNU_SOURCE .libs/libjitmem.a -pthread -ldl) \
    >build.log 2>&1 || sed 's/^/# /' build.log
kinds='pool=in_pool flip=in_flip block=in_block dual=in_dual'

plan 6
# shellcheck disable=SC2086 # a list of words
start old/service $kinds listen
run "$jitmem" symbols -p "$pid"
is "$status $(echo "$out" | sort)" "0 $(sort compiled)" 'a process is listed whole'
"$jitmem" symbols -p "$pid" --elf names.elf
like "$(readelf -wL names.elf)" '*in_block.src  *12*' 'with its lines'
run "$jitmem" stats -p "$pid"
like "$status $err" '1 *it has jitmem 0.2.0*' 'stats says why it has no figures'
if have perf && record --no-buildid true && [ "$status" -eq 0 ]; then
    # shellcheck disable=SC2086 # a list of words
    run "$jitmem" record $sampling -o data -p "$pid" --duration 0.1
    like "$status $err" '1 *has jitmem 0.2.0*restart it*' 'record says what to do'
else
    skip 1 'perf is not installed, or not allowed to record'
fi
stop

if can_debug; then
    # shellcheck disable=SC2086 # a list of words
    debug --args old/service $kinds crash <<END
run
gcore core
END
    run "$jitmem" symbols --core core
    is "$status $(echo "$out" | sort)" "0 $(sort compiled)" 'a core is listed whole'
    "$jitmem" symbols --core core --elf names.elf
    is "$(readelf -wf names.elf | grep -c ' FDE ')" 4 'with its frames'
else
    skip 2 'GDB is not installed, or not allowed to run programs'
fi
