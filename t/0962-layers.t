#!/bin/sh
# No layer calls or includes one above it, no files call each other in a circle, only the lowest
# reach the system, and the tests of failures reach every call there.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"

plan 8
engine='engine/runtime|engine/arch|engine/link|engine' # one layer
core='code mapper pool/storage pool'
layers=" base arch os linux posix fallback $core dwarf tools/journal tools/perf tools frames front $(echo "$engine" | tr '|' ' ') linkers buffers"

# may_use LAYER: itself and those below it, as a pattern.
may_use() {
    case $1 in
    buffers) echo 'base|arch|os|buffers' ;;
    dwarf) echo 'base|arch|dwarf' ;;
    engine/*) may_use engine ;;
    tools/*) may_use tools ;;
    frames) echo "$(may_use pool)|dwarf|frames" ;;
    *) echo "${layers%%" $1 "*} $1" | sed 's/^ //; s/ /|/g' ;;
    esac
}

unlisted=$(cd "$srcdir/src" && find ./*/ -name '*.c' | sed 's|^\./||; s|/*[^/]*$||' | sort -u |
    grep -Evx "cli|cli/record|llvm$(echo "$layers" | tr ' ' '|')")
is "$unlisted" '' 'every folder has its place among the layers'

upward=$(for layer in $layers; do
    grep -H '^#include "[a-z]*/' "$srcdir/src/$layer"/*.[ch] | grep -Ev "\"($(may_use "$layer"))/[^/]*\""
done)
is "$upward" '' 'no header comes from a higher layer'

upward=$(for layer in $core; do
    grep -HE 'JITMEM_TOOL_|"os/(dynamic|output)\.h"' "$srcdir/src/$layer"/*.[ch]
done)
is "$upward" '' 'the core names no tool, and uses neither their files nor the dynamic linker'

case ${host:?} in
x86_64-*-linux-gnu | aarch64-*-linux-gnu)
    have nm && [ -z "$EMULATOR" ] && reason='' || reason='nm cannot read this build'
    ;;
*) reason='the names of the C library are known only for glibc on x86-64 and aarch64' ;;
esac
if [ -n "$reason" ]; then
    skip 5 "$reason"
    exit
fi

# sources LAYER...: their files, as paths under src without the suffix.
sources() {
    for layer; do
        for source in "$srcdir/src/$layer"/*.c; do
            echo "$layer/$(basename "$source" .c)"
        done
    done
}

# Without this, nm loads every compiler's plug-in for each file.
nm='nm --plugin /dev/null'
case ${CFLAGS?} in *-flto*) nm='nm' ;; esac
nm --help | grep -q -e --plugin || nm='nm'

# named NM-OPTION: a line "SYMBOL FILE" for each symbol of the files that it reads.
named() {
    while read -r file; do
        stem=libcore_la-${file##*/}.o shared=src/${file%/*}/.libs
        for object in "src/$file.o" "$shared/${file##*/}.o" "src/${file%/*}/$stem" "$shared/$stem"; do
            [ ! -f "$object" ] || $nm -g "$1" "$object" | awk -v file="$file" '{ print $NF, file }'
        done
    done | sort -u
}

# symbols NM-OPTION LAYER...
symbols() {
    option=$1
    shift
    sources "$@" | named "$option" | cut -d' ' -f1 | sort -u
}

upward=$(for layer in $layers; do
    # shellcheck disable=SC2046 # a list of words
    symbols --defined-only $(may_use "$layer" | tr '|' ' ') >"$scratch/below"
    symbols -u "$layer" | grep -E '^(jm|jitmem)_' | grep -vx jitmem_host_unwinder | comm -23 - "$scratch/below" | sed "s|^|$layer:|"
done)
is "$upward" '' 'no call goes up'

# shellcheck disable=SC2086 # a list of words
sources $layers >"$scratch/files"
named --defined-only <"$scratch/files" >"$scratch/defined"
named -u <"$scratch/files" |
    awk 'NR == FNR { owner[$1] = $2; next } $1 in owner { print $2, owner[$1] }' "$scratch/defined" - \
        >"$scratch/calls"
is "$(grep -q '^pool/.* mapper/' "$scratch/calls" && tsort "$scratch/calls" 2>&1 >/dev/null && echo none)" \
    none 'no files call each other in a circle'

# from_libc: what the files that it reads call, without what only computes, and what compilers and their checkers add.
computing='mem(cmp|cpy|move|set|chr)|bcmp|st[rp]cpy|str(c?spn|str|error|n?cmp|n?len|r?chr)|v?snprintf|qsort'
added='_GLOBAL_OFFSET_TABLE_|_?__(errno_location|tls_get_addr|stack_chk_.*|clear_cache|cpu_.*|ehdr_start)'
added="$added|__([altm]san|ubsan|sanitizer|gcov|aarch64|riscv)_.*|__.*[dst]i[234]|Annotate.*|llvm_gc.*|_?mcount"
from_libc() {
    named -u | sed -e 's/ .*//; s/^__\(.*\)_chk$/\1/; s/^__\(open[0-9]*\)_2$/\1/; s/_time64$//; s/64$//' |
        grep -Evx "jm_.*|jitmem_.*|$computing|$added" | sort -u
}
reaching='^(os|linux|posix|fallback)/|^engine/runtime/(dynamic|crt|symbols)$|^frames/unwinder$'
is "$(grep -Ev "$reaching" "$scratch/files" | from_libc)" '' \
    "only os, the backends, and the glue to the unwinder and the C runtime reach the system"

lowest=$(grep -E "$reaching" "$scratch/files" | from_libc)
like "$lowest" '*mmap*' 'their calls are found'
sed -n 's/^#define \([a-z_]*\)(.*/\1/p' "$srcdir/t/failing/redirect.h" | sort >"$scratch/failed"
# These cannot fail as they are used, or their failure is an answer: a symbol or a policy is absent.
others='_pthread_cleanup_.*|_r_debug|_DYNAMIC|sbrk|clock_gettime|dl.*|environ|get(auxval|e?[ug]id|env|pid)|nanosleep|prctl|sched_yield'
others="$others|l?stat|fstatat|mknod(at)?" # only offered to loaded code
others="$others|__(environ|libc_single_threaded|f?l?xstat.*|xmknod.*|fstat|getrlimit|fcntl|clock_gettime|nanosleep)" # other spellings
others="$others|__register_atfork|__cxa_.*" # their results go to the loaded code that called them
others="$others|_Unwind_Find_FDE|__(de)?register_frame.*" # the unwinder
others="$others|_setjmp|_*longjmp|pthread_(self|getcpuclockid)"
others="$others|malloc" # only to wake the allocator
others="$others|secure_getenv|sig.*|sys(call|conf)"
others="$others|pthread_(atfork|getspecific|key_delete|mutex_.*|once|setcancelstate|sigmask)"
is "$(echo "$lowest" | comm -23 - "$scratch/failed" | grep -Evx "$others")" '' \
    'each of them that can fail has a stand-in in t/failing'
