#!/bin/sh
# Work that frees nothing does not grow with the pool. Callgrind counts the instructions.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=fixtures/soak/valgrind.sh
. "$srcdir/t/fixtures/soak/valgrind.sh"

small=8 large=96 calls=100

# With this check of code the pool can be dual, as it is outside valgrind.
run valgrind --quiet --tool=callgrind --smc-check=all --callgrind-out-file="$scratch/count" \
    --toggle-collect=repeat_call --dump-after=repeat_call t/fixtures/storage/full-pool $small $large

# each_takes DUMP
each_takes() {
    echo $(($(sed -n 's/^totals: //p' "$scratch/count.$1") / calls))
}

plan 4
is "$status" 0 'the pools fill up'
dump=1
for work in 'an add that has to evict' 'a refused add' 'a trim with nothing to free'; do
    in_small=$(each_takes $dump) in_large=$(each_takes $((dump + 3)))
    [ "$in_small" -gt 10 ] && [ "$in_large" -le $((in_small * 2 + 500)) ]
    verdict $? "$in_large instructions at $large MiB" "about the $in_small at $small MiB" "$work"
    dump=$((dump + 1))
done
