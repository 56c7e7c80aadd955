#!/bin/sh
# Valgrind's memcheck finds no error and no leak in any layer, without a single suppression.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=fixtures/soak/valgrind.sh
. "$srcdir/t/fixtures/soak/valgrind.sh"

# clean NAME [OPTION...] TEST [WORD]: each case is a process, which fails if memcheck objects.
clean() {
    name=$1
    shift
    # musl has no soname, and without the synonym valgrind replaces its free but not its malloc.
    run valgrind --quiet --leak-check=full --default-suppressions=no --error-exitcode=9 \
        --soname-synonyms=somalloc=NONE "$@"
    like "$status $err|$out" '0 |1..*ok 1 - *' "$name"
}

export SOAK_STEPS=160

plan 6
clean 'blocks, pools, engines, threads and fork, on every backend' t/0750-soak.t one_thread
clean 'buffers' t/0400-buffers.t
export JITMEM_TEST_BACKEND="$BACKEND"
[ "$BACKEND" != anon ] || JITMEM_TEST_BACKEND=shm # valgrind gives a second view only of a file
clean 'dual pools' --smc-check=all t/0750-soak.t one_thread
clean 'archives' t/0610-engine-inputs.t archive
clean "perf's files" t/0710-tool-files.t a_child_writes
clean 'the shared library, opened and closed with every tool' t/0751-dlclose.t every_tool
