#!/bin/sh
# run.sh DIRECTORY FUZZER...: runs each for $FUZZ_SECONDS from $FUZZ_SEED, and fails if one finds a
# fault. What a run learns stays in DIRECTORY/corpus for the next.
set -eu
words=$(cd "$(dirname "$0")" && pwd)/words.dict
work=$1
shift
status=0
# The other way to get a backtrace would wait for ever after a fault inside the unwinder.
export ASAN_OPTIONS="fast_unwind_on_fatal=1:${ASAN_OPTIONS-}"
export UBSAN_OPTIONS="print_stacktrace=1:fast_unwind_on_fatal=1:${UBSAN_OPTIONS-}"

# fuzz NAME OPTION...
fuzz() {
    name=$1 log=$work/$1.log
    shift
    mkdir -p "$work/corpus/$name"
    if ! "$work/programs/$name" -seed="$FUZZ_SEED" -max_total_time="$FUZZ_SECONDS" -timeout=20 \
        -malloc_limit_mb=64 -artifact_prefix="$work/$name-" "$work/corpus/$name" "$@" >"$log" 2>&1; then
        grep -v -e '^#[0-9]' -e NEW_FUNC -e '^  0x' -e ' in fuzzer::' "$log" | cut -c1-200 | tail -n 100
        echo "fuzz: $name FAILED; to see it again, run $work/programs/$name on the file named above"
        status=1
    elif grep -q '^linked 0 ' "$log"; then
        echo "fuzz: $name FAILED: no input linked, so the seeds are of no use"
        status=1
    else
        awk -v name="$name" '$2 == "DONE" { figures = substr($1, 2) " runs, " $4 " edges" }
            $1 == "linked" { figures = figures ", " $2 " linked" }
            END { print "fuzz: " name " passed: " figures }' "$log"
    fi
}

for fuzzer; do
    case $fuzzer in
    calls) fuzz calls -max_len=1000 -len_control=0 ;;
    details | journal) fuzz "$fuzzer" -max_len=300 -len_control=0 ;;
    *) fuzz "$fuzzer" -max_len=32768 -dict="$words" "$work/seeds/$fuzzer" ;;
    esac
done
exit $status
