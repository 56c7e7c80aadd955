#!/bin/sh
# No layer calls or includes one above it, only the lowest reach the system, and the tests of
# failures reach every call there.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"

plan 5
layers='os linux posix fallback symbols mapper pool engine buffers'

# may_use LAYER: itself and those below it, as a pattern.
may_use() {
    case $1 in
    buffers) echo 'os|buffers' ;;
    *) echo "${layers%%"$1"*}$1" | tr ' ' '|' ;;
    esac
}

upward=$(for layer in $layers; do
    grep -H '^#include "[a-z]*/' "$srcdir/src/$layer"/*.[ch] | grep -Ev "\"($(may_use "$layer"))/"
done)
is "$upward" '' 'no header comes from a higher layer'

case ${host:?} in
*-linux-gnu) have nm && [ -z "$EMULATOR" ] && reason='' || reason='nm cannot read this build' ;;
*) reason='the names of the C library are known only for glibc' ;;
esac
if [ -n "$reason" ]; then
    skip 4 "$reason"
    exit
fi

# symbols NM-OPTION LAYER...
symbols() {
    option=$1
    shift
    for layer; do
        for source in "$srcdir/src/$layer"/*.c; do
            name=$(basename "$source" .c).o
            for object in "src/$layer/$name" "src/$layer/.libs/$name"; do
                [ ! -f "$object" ] || nm -g "$option" "$object"
            done
        done
    done | awk '{ print $NF }' | sort -u
}

upward=$(for layer in $layers; do
    # shellcheck disable=SC2046 # a list of words
    symbols --defined-only $(may_use "$layer" | tr '|' ' ') >"$scratch/below"
    symbols -u "$layer" | grep -E '^(jm|jitmem)_' | comm -23 - "$scratch/below" | sed "s/^/$layer:/"
done)
is "$upward" '' 'no call goes up'

# from_libc LAYER...: without the compiler's own helpers, and without what only computes.
from_libc() {
    symbols -u "$@" | grep -Ev '^(_|jm_|jitmem_|mem(cmp|cpy|move|set|chr)|bcmp|st[rp])' |
        grep -Ev '^(v?snprintf|qsort|bsearch|mcount|llvm_gc.*)$' | sed 's/64$//' | sort -u
}
is "$(from_libc symbols mapper pool engine buffers)" '' 'only os and the backends reach the system'

lowest=$(from_libc os linux posix fallback)
like "$lowest" '*mmap*' 'their calls are found'
sed -n 's/^#define \([a-z_]*\)(.*/\1/p' "$srcdir/t/failing/redirect.h" | sort >"$scratch/failed"
# These cannot fail as they are used, or their failure is an answer: a symbol or a policy is absent.
others='clock_gettime|dl.*|environ|get(auxval|e?[ug]id|env|pid)|nanosleep|prctl|sched_yield'
others="$others|l?stat|fstatat|mknod(at)?" # only offered to loaded code
others="$others|secure_getenv|sig.*|sys(call|conf)"
others="$others|pthread_(atfork|key_delete|mutex_.*|once|setcancelstate|sigmask)"
is "$(echo "$lowest" | comm -23 - "$scratch/failed" | grep -Evx "$others")" '' \
    'each of them that can fail has a stand-in in t/failing'
