#!/bin/sh
# The system calls that strace sees are those that docs/guarantees.md lists.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"

case ${host:?} in
x86_64-*-linux-gnu | aarch64-*-linux-gnu) ;;
*) skip_all 'the list is for glibc on x86-64 and aarch64' ;;
esac
have_machine_code || skip_all 'the list is for 64-bit programs'
[ -z "$EMULATOR" ] || skip_all 'strace would see the emulator'
! sanitized || skip_all 'a sanitizer makes calls of its own'
strace -o /dev/null true 2>/dev/null || skip_all 'strace is not installed, or may not trace'

# listed PATTERN: the calls in the rows of the table whose first cell matches.
listed() {
    sed -n '/^## System calls/,$p' "$srcdir/docs/guarantees.md" | grep -E "^\| ($1)" |
        cut -d'|' -f3 | tr '`' '\n' | grep -Ex '[a-z_0-9]+' | sort -u
}

# trace BACKEND STRATEGY TOOLS [mdwe | views]: adds the calls that the tour makes to the file seen.
trace() {
    run env JITMEM_TEST_BACKEND="$1" JITMEM_STRATEGY="$2" JITMEM_TOOLS="$3" JITDUMPDIR="$scratch" \
        strace -f -o "$scratch/trace" t/fixtures/calls/tour "${4-}"
    [ $status -eq 0 ] || echo "the_tour_failed: $err" >>"$scratch/seen"
    rm -f "/tmp/perf-$(sed 's/ .*//; q' "$scratch/trace").map"
    sed -n 's/^[0-9]* *\([a-z_0-9]*\)(.*/\1/p' "$scratch/trace" |
        awk '$0 == "getppid" { inside = !inside; next } inside' |
        grep -Evx 'clone|wait4|set_robust_list|exit_group' >>"$scratch/seen" # the tour's own fork
}

# unlisted PATTERN: what was seen and is not in those rows.
unlisted() {
    listed "$1" >"$scratch/listed"
    grep -q mmap "$scratch/seen" || echo 'nothing was traced'
    sort -u "$scratch/seen" | tee -a "$scratch/all" | comm -23 - "$scratch/listed" | tr '\n' ' '
}

# allowed SET: the calls in one of systemd's sets, and in the sets that it includes.
allowed() {
    systemd-analyze syscall-filter 2>/dev/null | awk -v top="$1" '
        function expand(set, words, count, i) {
            count = split(members[set], words)
            for (i = 1; i <= count; i++)
                if (words[i] ~ /^@/) expand(words[i]); else print words[i]
        }
        /^[@#]/ { set = $1; next }
        $1 !~ /^#/ { members[set] = members[set] " " $1 }
        END { expand(top) }' | sort -u
}

# shellcheck disable=SC2086 # a list of words
set -- ${BACKENDS:?}
plan $((3 * $# + 1))
for backend; do
    rows="Always|At .fork|The C library|The engine"
    : >"$scratch/seen"
    trace "$backend" auto ''
    trace "$backend" flip ''
    if [ "$backend" != anon ]; then
        rows="$rows|Named memory|$backend"
        trace "$backend" flip '' mdwe
    fi
    is "$(unlisted "$rows")" '' "every call on $backend is listed"
    trace "$backend" auto perf,gdb
    trace "$backend" auto perfmap,jitdump
    is "$(unlisted "$rows|Named memory|Tools")" '' "every call on $backend with tools is listed"
    : >"$scratch/seen"
    trace "$backend" auto '' views
    is "$(unlisted "$rows|Named memory|Write views")" '' "every call of views on $backend is listed"
done

if have systemd-analyze; then
    allowed @system-service >"$scratch/allowed"
    is "$(sort -u "$scratch/all" | comm -23 - "$scratch/allowed" | tr '\n' ' ')" '' \
        "every call belongs to systemd's @system-service"
else
    skip 1 'systemd-analyze is not installed'
fi
