# shellcheck shell=sh
# What every script test starts with: the build's settings, a scratch directory and TAP output.
# Tests run from the top of the build tree.

set -u
LC_ALL=C
export LC_ALL
# What a test runs must not take part in the make that runs the test.
unset MAKEFLAGS MFLAGS MAKELEVEL

if [ ! -f t/settings.sh ]; then
    echo 'Bail out! Run "make check TESTS=" first, and run tests from the top of the build tree.'
    exit 1
fi
# shellcheck source=/dev/null
. ./t/settings.sh
: "${srcdir:?}"

scratch=$(mktemp -d) || exit 1
trap 'rm -rf "$scratch"' EXIT
trap 'exit 1' HUP INT TERM

test_number=0
status=0 out='' err=''

plan() {
    echo "1..$1"
}

skip_all() {
    echo "1..0 # SKIP $1"
    exit 0
}

# skip COUNT REASON
skip() {
    last_skipped=$((test_number + $1))
    while [ $test_number -lt $last_skipped ]; do
        test_number=$((test_number + 1))
        echo "ok $test_number # SKIP $2"
    done
}

# verdict STATUS SEEN EXPECTED NAME
verdict() {
    test_number=$((test_number + 1))
    if [ "$1" -eq 0 ]; then
        printf 'ok %d - %s\n' $test_number "$4"
    else
        printf 'not ok %d - %s\n' $test_number "$4"
        printf 'expected: %s\n    seen: %s\nlast run: status %s, stderr: %s\n' \
            "$3" "$2" "$status" "$err" | sed 's/^/# /'
    fi
}

# is SEEN EXPECTED NAME
is() {
    differs=0
    [ "$1" = "$2" ] || differs=1
    verdict $differs "$@"
}

# like SEEN GLOB NAME
like() {
    # shellcheck disable=SC2254 # it is meant as a pattern
    case $1 in
    $2) verdict 0 "$@" ;;
    *) verdict 1 "$@" ;;
    esac
}

# run COMMAND...: sets status, out and err.
# shellcheck disable=SC2034 # the tests read out
run() {
    status=0
    out=$("$@" 2>"$scratch/stderr" </dev/null) || status=$?
    err=$(cat "$scratch/stderr")
}

# target PROGRAM ARGUMENT...: runs a program that the build's compiler made.
target() {
    ${EMULATOR-} "$@"
}

# compile ARGUMENT...: the build's C compiler, with its flags.
compile() {
    eval "$CC $CPPFLAGS $CFLAGS $LDFLAGS" '"$@"'
}

have() {
    command -v "$1" >/dev/null 2>&1
}

# repeat TEXT COUNT
repeat() {
    awk -v text="$1" -v count="$2" 'BEGIN { while (count--) printf "%s", text }'
}

sanitized() {
    case "$CC $CFLAGS" in
    *-fsanitize=*) return 0 ;;
    *) return 1 ;;
    esac
}

# Whether the build's programs have no dynamic linker, and so no symbols for the engine to find.
linked_statically() {
    case " $CC $CFLAGS $LDFLAGS " in
    *' -static '* | *' -static-pie '*) return 0 ;;
    *) return 1 ;;
    esac
}

# Whether the README and the demo have machine code for the host.
have_machine_code() {
    case ${host:?} in
    x86_64-* | amd64-* | aarch64-* | arm64-*) ;;
    *) return 1 ;;
    esac
    # The triplet does not show an option such as -m32.
    ! compile -dM -E - </dev/null 2>/dev/null | grep -q __i386__
}
