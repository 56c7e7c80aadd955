#!/bin/sh
# Real GDB stops in generated code by name, shows frames, lines and variables, and forgets it.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=fixtures/tools/common.sh
. "$srcdir/t/fixtures/tools/common.sh"

need_tool gdb
# LeakSanitizer cannot work under a debugger.
export ASAN_OPTIONS=detect_leaks=0

# debug COMMAND... <SCRIPT: symbols of system libraries would only take time.
debug() {
    { echo 'set breakpoint pending on' && cat; } >script
    run gdb -batch -nx -iex 'set debug-file-directory /nonexistent' -x script --args "$@"
}

# stops_at NAME...: the start of a script that runs to each in turn.
stops_at() {
    printf 'tbreak %s\n' "$@"
    echo run
    printf 'continue\n%.0s' "$@" | sed 1d
}

stops() {
    echo "$out" | sed -n 's/.*emporary breakpoint [0-9.]*, \(0x[0-9a-f]* in \)*\([a-z_0-9]*\) .*/\2/p' |
        tr '\n' ' '
}

# part NAME: what GDB printed between "echo <NAME>" and the next such line.
part() {
    echo "$out" | sed -n "/^<$1>/,/^<[a-z]*>/p"
}

frames() {
    part "$1" | sed -n 's/^#[0-9]* *\(0x[0-9a-f]* in \)*\([^ ]*\) .*/\2/p' | sed 's/\..*//' |
        tr '\n' ' '
}

run gdb -batch -nx -ex run --args true
case $out in *'exited normally'*) ;; *) skip_all 'GDB is not allowed to run programs here' ;; esac

line=$(grep -n 'GDB stops here' "$fixtures/work.c" | cut -d: -f1)
cat >session <<END
$(stops_at pool_function)
tbreak called_back
continue
echo <pool>\n
backtrace
echo <more>\n
tbreak named_before
continue
tbreak work.c:$line
continue
echo <engine>\n
backtrace
print doubled
print count
echo <more>\n
tbreak engine_local
continue
tbreak thread_3
continue
break checkpoint
continue
echo <live>\n
info functions ^short_lived$
info functions ^engine_first$
echo <more>\n
continue
echo <gone>\n
info functions ^short_lived$
info functions ^engine_first$
info functions ^pool_function$
END
steps='pool blocks engine=0 threads release unload'

check_session() {
    is "$(stops)" 'pool_function called_back named_before engine_first engine_local thread_3 ' \
        "$1: breakpoints by name and line"
    like "$(frames pool)" 'called_back pool_function keep_busy *main ' "$1: through a pool's function"
    like "$(part engine)" "*engine_first (count=200000*work.c:$line*keep_busy*main*= 400000*" \
        "$1: an object's frames, lines and variables"
    like "$(part live)" '*0x*  short_lived*void engine_first*' "$1: live code is known"
    is "$(part gone | sed -n -e 's/^0x[0-9a-f]* *//p' -e /void/p)" pool_function \
        "$1: released code is not"
}

# The program calls the function after each of five changes, and checks its neighbours itself.
cat >beside <<END
break watched_function
run
$(printf 'continue\n%.0s' 1 2 3 4)
delete
continue
END

# check_breakpoint TOOLS BACKEND
check_breakpoint() {
    JITMEM_TOOLS=$1
    debug "$built/t/fixtures/tools/packed" breakpoint <beside
    JITMEM_TOOLS=gdb
    rm -f "/tmp/perf-$(echo "$out" | sed -n 's/^process //p').map"
    hits=$(echo "$out" | grep -c '^Breakpoint 1[.0-9]*, .* watched_function ')
    is "$hits stops, $(echo "$out" | sed -n 's/^\[Inferior 1 .*) \(.*\)\]$/\1/p')" \
        '5 stops, exited normally' "$2, $1: a breakpoint survives changes to its page"
}

# shellcheck disable=SC2086 # lists of words
set -- $BACKENDS
plan $((8 * $# + 12))
export JITMEM_TOOLS=gdb
{ echo 'set follow-fork-mode child' && stops_at child_function inherited; } >forking
for backend in $BACKENDS; do
    asked "$backend" 8 || continue
    export JITMEM_TEST_BACKEND="$backend"
    # shellcheck disable=SC2086
    debug "$subject" mapper=0 $steps <session
    check_session "$backend"
    debug "$subject" mapper=0 fork <forking
    is "$(stops)" 'child_function inherited ' "$backend: a forked child"
    check_breakpoint gdb "$backend"
    check_breakpoint gdb,perfmap "$backend"
done
unset JITMEM_TEST_BACKEND

if [ ! -f "$built/.libs/libjitmem.so" ] || ! have strip; then
    skip 5 'there is no shared library, or no strip'
elif asked stripped 5; then
    mkdir stripped
    cp -P "$built"/.libs/libjitmem.so* stripped
    strip stripped/libjitmem.so
    compile -g -I"$srcdir/include" "$fixtures/subject.c" -o stripped/subject -pthread \
        -Lstripped -ljitmem -Wl,-rpath,"$scratch/stripped"
    # shellcheck disable=SC2086
    debug stripped/subject mapper=0 $steps <session
    check_session 'stripped shared library'
fi

{ stops_at jit_ours_1 jit_llvm_1 jit_ours_2 jit_llvm_2 checkpoint &&
    echo 'info functions ^jit_[a-z]*_[12]$'; } >both
for linkage in shared static; do
    asked "$linkage, beside LLVM" 2 || continue
    if [ -x "$built/t/fixtures/tools/beside-llvm-$linkage" ]; then
        debug "$built/t/fixtures/tools/beside-llvm-$linkage" <both
        is "$(stops)" 'jit_ours_1 jit_llvm_1 jit_ours_2 jit_llvm_2 checkpoint ' \
            "$linkage, beside LLVM: both JITs' breakpoints"
        is "$(echo "$out" | sed -n 's/^0x[0-9a-f]* *jit_/jit_/p' | words)" 'jit_llvm_2 jit_ours_2 ' \
            "$linkage, beside LLVM: each unregisters only its own"
    else
        skip 2 'configure found no LLVM 19'
    fi
done

if asked directory 1; then
    rm -rf files
    JITMEM_TOOLS=jitdump debug "$subject" mapper=0 <<END
tbreak mkdir
run
shell mkdir files
continue
END
    like "$(echo files/*)" 'files/jit-*.dump' 'JITDUMPDIR is used if another process has just made it'
fi

asked flags 2 || exit 0
unset JITMEM_TOOLS
echo 'tbreak engine_first' >flags
stops_at pool_function >>flags
debug "$subject" mapper=0x800 pool <flags
is "$(stops)" 'pool_function ' "a mapper's flag"
debug "$subject" mapper=0 pool engine=0x800 <flags
is "$(stops)" 'engine_first ' "an engine's flag, and no other code"
