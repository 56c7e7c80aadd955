#!/bin/sh
# The jitmem command's options and exit statuses.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"

# misuse COMPLAINT ARGUMENT...
misuse() {
    complaint=$1
    shift
    run target ./jitmem "$@"
    like "$status:$out:$err" "2::jitmem: *$complaint*--help*" "usage error: jitmem $*"
}

into_full_device() {
    target ./jitmem "$@" >/dev/full
}

plan 11

run target ./jitmem --help
like "$status:$err:$out" '0::Usage: jitmem*probe*--json*' '--help'
run target ./jitmem probe --help
like "$status:$err:$out" '0::Usage: jitmem*probe*' 'probe --help'
run target ./jitmem --version
is "$status:$err:$out" "0::jitmem $VERSION" '--version'

misuse missing
misuse "'dance'" dance
misuse "'--dance'" --dance
misuse "'--dance'" probe --dance
misuse "'extra'" probe --json extra

for argument in --help --version probe; do
    if [ -c /dev/full ]; then
        run into_full_device $argument
        like "$status $err" '1 jitmem: cannot write*' "$argument fails if its output is lost"
    else
        skip 1 'there is no /dev/full'
    fi
done
