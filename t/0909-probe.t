#!/bin/sh
# What jitmem probe reports, on this machine as it is and under limits.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"

unset JITMEM_STRATEGY

perl -MJSON::PP -e 1 2>/dev/null || skip_all "perl's JSON::PP is not installed"

# json EXPRESSION: evaluates Perl with the last output in $report and its checks in %checks.
json() {
    printf '%s\n' "$out" | perl -MJSON::PP -0777 -ne \
        '$report = decode_json($_); %checks = %{$report->{checks}}; print join " ", '"$1" 2>&1
}

works() {
    json "\$checks{$1}{works}"
}

# limited OPTION VALUE COMMAND...: its output goes to run's pipe, which no file size limit stops.
limited() (
    # The test harness may have left this one open, and the loader needs it.
    exec 3>&-
    ulimit "$1" "$2" && shift 2 && exec "$@"
)

# Runs a command under PR_SET_MDWE, which forbids making written pages executable.
hardened() {
    perl -e 'require "syscall.ph"; syscall(SYS_prctl(), 65, 1, 0, 0, 0) == 0 && exec @ARGV; exit 1' "$@"
}

# shellcheck disable=SC2016 # Perl
unexplained='grep { !$checks{$_}{works} && !($checks{$_}{cause} && $checks{$_}{remedy}) } keys %checks'

planned=19
[ "$BACKEND" != anon ] || planned=$((planned - 1)) # it has no names to lose
plan $planned

run target ./jitmem probe
like "$status $out" "0 *backend  *$BACKEND*page size  *code  *yes *names *" 'the text report'

run target ./jitmem probe --json
is "$status $(works code)" '0 1' 'the JSON report says that code runs'
# shellcheck disable=SC2016 # Perl
is "$(json '@$report{qw(version backend)}')" "$VERSION $BACKEND" 'it has the version and the backend'
is "$(json 'sort keys %checks')" 'code dual flip names pool seal wx' 'it has every check'
is "$(json "$unexplained")" '' 'each refusal has a cause and a remedy'

if [ -n "$EMULATOR" ]; then
    skip $((planned - test_number)) 'an emulator has pages, mappings and needs of its own'
    exit
fi

# shellcheck disable=SC2016 # Perl
is "$(json '$report->{page_size}')" "$(getconf PAGESIZE)" 'it has the page size'
named=1
[ "$BACKEND" != anon ] && [ -r /proc/self/maps ] || named=0
is "$(works names)" $named 'names show if the backend has them'

strategy() {
    json "\$checks{pool}{strategy}"
}

is "$(works pool) $(strategy)" '1 dual' "it has the pool's strategy"
run ./jitmem probe
like "$out" '*pool  *yes *with the dual strategy*' 'and so has the text report'
run env JITMEM_STRATEGY=flip ./jitmem probe --json
is "$(works pool) $(strategy)" '1 flip' 'JITMEM_STRATEGY changes it'
run env JITMEM_STRATEGY=tape ./jitmem probe --json
like "$(works pool) $(json "\$checks{pool}{cause}")" '0 *JITMEM_STRATEGY*' 'a bad value is named'

run ./jitmem probe --json
unlimited_strategy=$(strategy)
run limited -f 0 ./jitmem probe --json
is "$(works pool) $(strategy)" "1 $unlimited_strategy" 'under ulimit -f 0 the pool keeps its strategy'
is "$status $(works code) $(works names)" '0 1 0' 'under ulimit -f 0 code runs, without a name'
if [ "$BACKEND" != anon ]; then
    like "$(json "@{\$checks{names}}{qw(cause remedy)}")" '*ulimit -f*' 'and the limit is named'
fi

if sanitized; then
    skip 1 'a sanitizer needs descriptors of its own'
else
    # A shm object cannot be sealed, so it is opened a second time, only to read.
    [ "$BACKEND" = shm ] && free=2 || free=1
    run limited -n $((3 + free)) ./jitmem probe --json
    is "$status $(works code) $(works names)" "0 1 $named" "free descriptors: $free is enough"
fi

run hardened true
if [ $status -ne 0 ]; then
    skip 4 'PR_SET_MDWE needs Linux 6.3, and perl with syscall.ph'
    exit
fi
run hardened ./jitmem probe --json
is "$(works flip) $(works wx)" '0 0' 'under PR_SET_MDWE flips and W+X are refused'
is "$(works code)" 1 'and every backend still runs code'
run hardened sh -c 'ulimit -f 0 && exec ./jitmem probe --json'
is "$status $(works code)" '1 0' 'with no files either, code cannot run and the status is 1'
is "$(json "$unexplained")" '' 'each of those refusals has a cause and a remedy'
