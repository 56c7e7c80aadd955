#!/bin/sh
# Pack, run, patch and run again under the emulators in which a second view of code goes stale.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"

[ -z "$EMULATOR" ] || skip_all 'this is a cross build'
! sanitized || skip_all 'a sanitizer cannot run under an emulator'

# under EMULATOR [OPTION...]
under() {
    if ! have "$1"; then
        skip 2 "$1 is not installed"
        return
    fi
    run "$@" ./jitmem --version
    if [ $status -ne 0 ]; then
        skip 2 "$1 cannot run this build's programs"
        return
    fi
    run "$@" t/0520-pool-strategy.t automatic
    like "$status $out" '0 1..*ok 1 - *' "patched code runs under $1"
    run "$@" t/0531-pool-packing.t neighbours_in_a_page
    like "$status $out" '0 1..*ok 1 - *' "functions share pages under $1"
}

plan 4

# musl has no soname, and without the synonym valgrind replaces its free but not its malloc.
under valgrind --quiet --error-exitcode=9 --soname-synonyms=somalloc=NONE
under "qemu-$(uname -m)"
