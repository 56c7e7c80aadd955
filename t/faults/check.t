#!/bin/sh
# check.t [NUMBER]: takes each protection of rows.txt out of a copy of the source, and sees its test
# fail. A test that is skipped proves nothing, so this needs LLVM, perf, GDB, valgrind and qemu-user.
# shellcheck source=../lib/tap.sh
. "$(dirname "$0")/../lib/tap.sh"
# shellcheck source=rows.sh
. "$srcdir/t/faults/rows.sh"

only=${1:+${1}[a-z.]}
copy=$scratch/source

build() {
    "${MAKE:?}" -s -j2 "$@" >"$scratch/log" 2>&1
}

bail_out() {
    sed 's/^/# /' "$scratch/log"
    echo "Bail out! $1"
    exit 1
}

is_wanted() {
    printf '%s\n' "$fault" | grep -q "^$only"
}

build_row() {
    # shellcheck disable=SC2086 # a list of targets
    build ${make:-$(test_file)}
}

# Sets status, out, and outcome: passes, fails, or is skipped.
run_row() {
    run eval "$test"
    if [ $status -ne 0 ] || printf '%s\n' "$out" | grep -q '^not ok'; then
        outcome=fails
    elif printf '%s\n' "$out" | grep '^ok' | grep -q -v '# SKIP'; then
        outcome=passes
    else
        outcome='is skipped'
    fi
}

note_targets() {
    ! is_wanted || targets="$targets ${make:-$(test_file)}"
}

try_before() {
    is_wanted || return 0
    run_row
    like "$outcome $out" 'passes *' "${fault%%. *} is protected: $test"
}

try_after() {
    is_wanted || return 0
    if ! edited >"$copy/$file"; then
        outcome="has no edit: $file does not have '$find' exactly once" out=
    elif ! build_row; then
        outcome='cannot be built' out=$(cat "$scratch/log")
    else
        run_row
    fi
    cp "$srcdir/$file" "$copy/$file"
    like "$outcome $out" "fails *$shows*" "caught: $fault"
}

count=$(count_rows "$only") || { echo "Bail out! there is no fault $1" && exit 1; }
plan $((2 * count))
unset JITMEM_TEST_BACKEND JITMEM_STRATEGY JITMEM_TOOLS SOAK_SECONDS SOAK_STEPS

build distdir distdir="$copy" || bail_out 'the source cannot be copied'
chmod -R u+w "$copy"
cd "$copy" || exit 1
./configure --disable-shared CC="$CC" CFLAGS=-O0 >"$scratch/log" 2>&1 || bail_out 'configure failed'
targets='t/settings.sh t/objects/stamp'
each_row note_targets
# shellcheck disable=SC2086
build $targets || bail_out 'the copy cannot be built'

{
    each_row try_before
    each_row try_after
} | tee "$scratch/verdicts"
[ "$(grep -c '^ok' "$scratch/verdicts")" -eq $((2 * count)) ]
