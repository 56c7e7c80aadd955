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

# passes WORDS ARGUMENT...: record gives perf these words after its own.
passes() {
    words=$1
    shift
    run with_echoing_perf record "$@"
    like "$out" "record -o $scratch/data.jitmem/*.data -k monotonic --timestamp $words -- /bin/sh *" \
        "jitmem record $*"
}

with_echoing_perf() (
    export PATH="$scratch/bin:$PATH"
    target ./jitmem "$@"
)

scratch=$(cd "$scratch" && pwd -P)
mkdir "$scratch/bin"
printf '#!/bin/sh\necho "$*"\n' >"$scratch/bin/perf"
chmod +x "$scratch/bin/perf"

plan 28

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
misuse "'--json=yes'" probe --json=yes
misuse "missing after '-p'" symbols -p
misuse 'one of -p PID and --core' symbols --pid=1 --core core
misuse 'only one of' symbols -p1 --json --perf-map
misuse "missing after '-gqo'" record -gqo
misuse "'-g%'" record -g% -- true
misuse "'--threads=2'" record --threads=2 -- true
misuse "'-gz3'" record -gz3 -p 1
misuse "monotonic clock, and not 'realtime'" record -k realtime -- true
misuse "needs -- before it, as does 'sleep'" record -p 1 -g sleep 5
misuse "whole processes, with -p, * '-t'" record -t 1

passes '-p * -g -q' -gqo "$scratch/data" -- true -o x
passes '-p * -F99 -e cpu-clock --call-graph dwarf' \
    -F99 -e cpu-clock --output="$scratch/data" --call-graph dwarf -- true
passes '-p * -g -ecpu-clock --delay -10' -gecpu-clock -kmono --delay -10 "-o$scratch/data" -- true
passes '-p * --freq=9' -o="$scratch/data" --freq=9 -- true
passes '-a' --out "$scratch/data" --all-cpus -- true
export POSIXLY_CORRECT=1
passes '-p * -c 5 -g' -c 5 -o "$scratch/data" -g -- true
unset POSIXLY_CORRECT

for argument in --help --version probe; do
    if [ -c /dev/full ]; then
        run into_full_device $argument
        like "$status $err" '1 jitmem: cannot write*' "$argument fails if its output is lost"
    else
        skip 1 'there is no /dev/full'
    fi
done
