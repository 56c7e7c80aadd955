# shellcheck shell=sh
# What the checks in this directory share. Like the tests, they run from the top of a build tree.

# shellcheck source=../t/lib/tap.sh
. "$(dirname "$0")/../t/lib/tap.sh"
# shellcheck source=../t/lib/interface.sh
. "$srcdir/t/lib/interface.sh"

# Each check chooses its own, whatever this tree was configured with.
unset CFLAGS CPPFLAGS LDFLAGS LIBS

release=jitmem-$VERSION
tarball=$PWD/$release.tar.gz
jobs=$(getconf _NPROCESSORS_ONLN)
readme_program >"$scratch/answer.c"
cd "$scratch" || exit 1

# require COMMAND...: whoever asks for a check by name wants it run, so this is not a skip.
require() {
    for command; do
        have "$command" || bail_out "$command is not installed"
    done
}

bail_out() {
    echo "Bail out! $1"
    exit 1
}

# succeeds NAME COMMAND...: one test, which on failure shows any failed tests and the output's end.
succeeds() {
    title=$1
    shift
    status=0
    ("$@") >"$scratch/output" 2>&1 </dev/null || status=$?
    err=$(grep -E -A4 '^(FAIL|ERROR): ' "$scratch/output"; tail -n 30 "$scratch/output")
    is $status 0 "$title"
    return $status
}

# unpack DIRECTORY
unpack() {
    mkdir -p "$1" && tar -C "$1" --strip-components=1 -xzf "$tarball"
}

# build SOURCES TARGETS [CONFIGURE-ARGUMENT...]: in parallel, in SOURCES/_build.
build() (
    mkdir "$1/_build" && cd "$1/_build" || exit
    targets=$2
    shift 2
    # shellcheck disable=SC2086 # there may be several targets
    ../configure --quiet "$@" && $MAKE -s -j"$jobs" $targets
)

# prints_answer NAME COMMAND...
prints_answer() {
    title=$1
    shift
    run "$@"
    is "$status $out" '0 42' "$title"
}

# runs_objects COMMAND: a copy relocation in the command can put libc's data out of their reach.
runs_objects() {
    $CC -O2 -fPIE -c -o streams.o "$srcdir/packaging/fixtures/streams.c"
    is "$(echo in | env -i WORD=out "$1" run streams.o 2>&1; readelf -rW "$1" | grep _COPY)" \
        'in WORD=out' "the command has no copy relocation, and runs an object that uses libc's data"
}
