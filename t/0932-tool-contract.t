#!/bin/sh
# The mapper and the pool keep their contract under each tool.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"

# The cases are many processes, and each leaves files. A private /tmp takes them all away.
in_private_tmp() {
    unshare -rm sh -c 'mount -t tmpfs tmpfs /tmp && exec "$@"' sh "$@"
}

# passes TOOL BACKEND PROGRAM [WORD]: an empty backend is all of them.
passes() {
    # shellcheck disable=SC2086 # a command with options
    run in_private_tmp env JITDUMPDIR=/tmp TMPDIR=/tmp JITMEM_TOOLS="$1" JITMEM_TEST_BACKEND="$2" \
        $EMULATOR "t/fixtures/tools/$3" "${4-}"
    name="$1: $3${4:+, $4}"
    if [ $status -eq 0 ] && ! echo "$out" | grep -q '^ok[^#]*$'; then
        skip 1 "$name: $(echo "$out" | sed -n '2s/.*SKIP //p')"
    else
        is "$status$(echo "$out" | grep -v -e '^ok' -e '^1\.\.')" 0 "$name"
    fi
}

in_private_tmp true 2>/dev/null || skip_all 'cannot mount a private /tmp'
# The case of the atomic patch is only for x86.
is_x86=false
case ${host:?} in x86_64-* | i?86-*) is_x86=true ;; esac
if $is_x86; then plan 16; else plan 12; fi
for tool in perf perfmap jitdump gdb; do
    passes $tool '' mapper-model
    passes $tool '' pool-model
    passes $tool '' pool-threads runs_while_its_neighbours_change
    ! $is_x86 || passes $tool "$BACKEND" pool-threads patch_is_atomic # too slow to repeat on each
done
