#!/bin/sh
# check.t [NUMBER]: sees the test of each row of rows.txt pass, and then fail under its sabotage.
# A test that is skipped proves nothing, so this needs LLVM, perf, GDB, valgrind and qemu-user.
# shellcheck source=../lib/tap.sh
. "$(dirname "$0")/../lib/tap.sh"
# shellcheck source=rows.sh
. "$srcdir/t/faults/rows.sh"

only=${1:+${1}[a-z.]}
unset SABOTAGE JITMEM_STRATEGY JITMEM_TOOLS SOAK_SECONDS SOAK_STEPS

# Stands in for the build tree, so that the scripts find sabotaged programs under the usual names.
tree=$scratch/tree

is_wanted() {
    printf '%s\n' "$fault" | grep -q "^$only"
}

count_row() {
    is_wanted || return 0
    planned=$((planned + 1))
    [ -z "$sabotage" ] || planned=$((planned + 1))
}

# link_program [OPTION]: under another suffix, make links it anew and leaves the real one alone.
link_program() {
    mkdir -p "$tree/$(dirname "$program")"
    if ! "${MAKE:?}" -s -j2 EXEEXT=.sabotaged LDFLAGS="$LDFLAGS $scratch/sabotage.o $wraps ${1-}" \
        "$program.sabotaged" >"$scratch/log" 2>&1; then
        sed 's/^/# /' "$scratch/log"
        echo "Bail out! $program cannot be built"
        exit 1
    fi
    mv "$program.sabotaged" "$tree/$program"
}

in_tree() (
    cd "$tree" && exec env JITMEM_TEST_BACKEND="$backend" "$@"
)

# run_row SABOTAGE: sets out, and outcome: passes, fails, or is skipped.
run_row() {
    if [ "$program" = "$test" ]; then path=$tree/$test; else path=$srcdir/$test; fi
    run in_tree SABOTAGE="$1" "$path" ${word:+"$word"}
    if [ $status -ne 0 ] || printf '%s\n' "$out" | grep -q '^not ok'; then
        outcome=fails
    elif printf '%s\n' "$out" | grep '^ok' | grep -q -v '# SKIP'; then
        outcome=passes
    else
        outcome='is skipped'
    fi
}

try_row() {
    is_wanted || return 0
    link_program
    run_row ''
    like "$outcome $out" 'passes *' "${fault%%. *} is absent: $test${word:+ $word}"
    case $sabotage in
    '') return ;;
    -*) link_program "$sabotage" ;;
    esac
    run_row "$sabotage"
    like "$outcome $out" "fails *$shows*" "caught: $fault"
}

planned=0
each_row count_row
[ $planned -gt 0 ] || { echo "Bail out! there is no fault $1" && exit 1; }
plan $planned

compile -include config.h -I"$srcdir/include" -c "$srcdir/t/faults/sabotage.c" \
    -o "$scratch/sabotage.o" || exit 1
wraps=$(nm "$scratch/sabotage.o" | sed -n 's/.* T __wrap_/-Wl,--wrap=/p' | tr '\n' ' ')
mkdir -p "$tree/t/fixtures/tools"
ln -s "$PWD/t/fixtures/tools/packed" "$tree/t/fixtures/tools"
ln -s "$PWD/t/0531-pool-packing.t" "$tree/t"
ln -s "$PWD/jitmem" "$tree"
ln -s "$PWD/t/settings.sh" "$PWD/t/objects" "$tree/t"

each_row try_row | tee "$scratch/verdicts"
[ "$(grep -c '^ok' "$scratch/verdicts")" -eq $planned ]
