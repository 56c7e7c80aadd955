#!/bin/sh
# Real perf attributes the demo's time to each expression's region and function, on every backend.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"

have_machine_code || skip_all 'the demo has no emitter for this processor'
[ -z "$EMULATOR" ] || skip_all 'perf would see only the emulator'
have perf || skip_all 'perf is not installed'
run perf record --no-buildid-cache -e cpu-clock:u -o "$scratch/data" true
[ $status -eq 0 ] || skip_all 'perf is not allowed to record here'

# Long enough that its code, and not the loop that calls it, takes the time.
work='1-(x+1)*(x+2)*(x+3)*(x+4)'

plan 7
for backend in memfd shm anon; do
    case " $BACKENDS " in
    *" $backend "*) ;;
    *) skip 2 "$backend cannot be built here" && continue ;;
    esac
    run env JITMEM_TEST_BACKEND=$backend "$srcdir/examples/demo.sh" examples/expr-test "$work" "-$work"
    like "$status $out" "0 *, $backend backend*Share of the time*" "$backend: there is a report"
    is "$(printf '%s\n' "$out" | sed -n 's/^ *[0-9.]*% *\(f[12] = [^ ]*\) *\[\.\]/\1 in/p' | sort)" \
        "f1 = $work in f1
f2 = -$work in f2" "$backend: each region and function has a share"
done

run "$srcdir/examples/demo.sh" examples/expr x
like "$(printf '%s\n' "$out" | sed -n '/Brainfuck/,$p')" \
    '*7 functions*brainfuck *loop_at_*brainfuck *loop_at_*brainfuck *loop_at_*' "a pool's functions have their names"
