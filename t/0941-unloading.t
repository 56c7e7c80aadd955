#!/bin/sh
# Unloading takes linear work in any order. Callgrind counts the instructions, libgcc's included.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=fixtures/soak/valgrind.sh
. "$srcdir/t/fixtures/soak/valgrind.sh"

[ -f t/objects/tiny.o ] || skip_all 'there is no engine for this system'

few=1100 many=4400

# each_takes DUMP COUNT
each_takes() {
    echo $(($(sed -n 's/^totals: //p' "$scratch/$kind.$1") / $2))
}

plan 8
for kind in pooled alone; do
    [ $kind = pooled ] || few=500 many=2000
    # With this check of code the pool can be dual, as it is outside valgrind. Callgrind would count
    # each byte of a string instruction, so memcpy is kept from those.
    run env GLIBC_TUNABLES=glibc.cpu.x86_rep_movsb_threshold=1000000 \
        valgrind --quiet --tool=callgrind --smc-check=all --callgrind-out-file="$scratch/$kind" \
        --toggle-collect=unload_all --dump-after=unload_all t/fixtures/soak/unload $kind $few $many
    is "$status" 0 "$kind: the engines come and go"
    dump=1
    for order in 'oldest first' 'newest first' 'at random'; do
        of_few=$(each_takes $dump $few) of_many=$(each_takes $((dump + 1)) $many)
        [ "$of_few" -gt 100 ] && [ "$of_many" -le $((of_few * 5 / 4)) ]
        verdict $? "$of_many instructions for each of $many" "about the $of_few for each of $few" \
            "$kind: $order"
        dump=$((dump + 2))
    done
done
