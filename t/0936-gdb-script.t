#!/bin/sh
# With the installed script, GDB names the code of a process or a core that had no tool on.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=fixtures/tools/common.sh
. "$srcdir/t/fixtures/tools/common.sh"
# shellcheck source=fixtures/tools/service.sh
. "$fixtures/service.sh"

need_tool gdb
can_debug || skip_all 'GDB is not allowed to run programs here'
can_read_processes || skip_all 'kernel.yama.ptrace_scope forbids reading a process'
gdb -batch -nx -ex 'python pass' 2>/dev/null || skip_all 'this GDB has no Python'
[ -f "$built/.libs/libjitmem.so" ] || skip_all 'there is no shared library'
! readelf -lW "$service" | grep -q ld-musl || skip_all "GDB cannot unwind through musl, which has no frames"
! sanitized || skip_all "a core would hold the sanitizer's shadow memory"

# The script has the path of the command in it, so it is made anew for this prefix.
prefix=$(pwd -P)/prefix
mkdir -p "$prefix/bin" "$prefix/lib" "auto-load$prefix/lib"
cp -P "$built"/.libs/libjitmem.so* "$prefix/lib"
ln -s "$jitmem" "$prefix/bin/jitmem"
sed "s|@bindir@|$prefix/bin|" "$srcdir/src/gdb/libjitmem-gdb.py" \
    >"auto-load$(readlink -f "$prefix/lib/libjitmem.so")-gdb.py"
compile -o program "$service.o" -pthread -L"$prefix/lib" -ljitmem -Wl,-rpath,"$prefix/lib"

debug_with_script() {
    debug -iex "set auto-load scripts-directory $scratch/auto-load" \
        -iex "add-auto-load-safe-path $scratch/auto-load" "$@"
}

# attach_and_break KIND: says what becomes of a breakpoint in such a function.
attach_and_break() {
    start ./program "$1=in_$1" listen
    debug_with_script -p "$pid" <<END
break in_$1.src:12
shell echo run >requests
continue
backtrace
END
    kill "$pid"
    stop 2>/dev/null
    case $(backtrace):$err in
    "in_$1@in_$1.src:12 keep_busy "*) echo hit ;;
    *:*'Cannot insert'* | *:*'not insert'*) echo refused ;;
    *) echo "$out $err" ;;
    esac
}

plan 8
debug_with_script --args ./program pool=in_pool crash <<END
run
backtrace
gcore core
END
like "$(backtrace)" '* in_pool@in_pool.src:12 *' 'a crash: the name and the line'
debug_with_script ./program core <<END
backtrace
END
like "$(backtrace)" '* in_pool@in_pool.src:12 *main ' 'a core: the name, the line and the frame'

JITMEM_TOOLS=gdb debug_with_script --args ./program pool=in_pool crash <<END
run
maintenance print objfiles
END
is "$(echo "$out" | grep -c 'Object file.*jitmem-gdb-')" 0 'it leaves the field to the gdb tool'

debug_with_script --args ./program pool=gone run release pool=in_pool run <<END
tbreak called_back
run
backtrace
tbreak jitmem_pool_release
continue
tbreak called_back
continue
backtrace
END
like "$(backtrace)" 'called_back gone@* called_back in_pool@*' 'names follow the code from stop to stop'

is "$(attach_and_break block)" hit 'a breakpoint in a block is hit'
is "$(attach_and_break flip)" hit "so is one in a pool's private pages"
for kind in pool dual; do
    is "$(attach_and_break $kind | sed 's/^refused$/hit/')" hit "$kind: one in shared pages is hit or refused"
done
