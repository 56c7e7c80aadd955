#!/bin/sh
# build.sh DIRECTORY SOURCE...: builds the fuzzers there with $FUZZ_CC, around the library's
# sources. It runs in the build tree; the sources' names start at the top of the source tree.
set -eu
top=$(cd "$(dirname "$0")/../.." && pwd)
config=$PWD/config.h
rm -rf "$1"
mkdir -p "$1/library" "$1/helpers" "$1/model" "$1/linking" "$1/reader"
cd "$1"
shift

# The compiler and the flags may be several words.
# shellcheck disable=SC2086
compile() {
    $FUZZ_CC -O1 -g -fPIC -fno-omit-frame-pointer \
        -fsanitize=address,undefined -fno-sanitize-recover=all $FUZZ_CFLAGS \
        -include "$config" -I"$top/include" -I"$top/src" -I"$top/t" "$@"
}

echo 'int LLVMFuzzerTestOneInput(void) { return 0; }' >probe.c
if ! compile -fsanitize=fuzzer -o probe probe.c; then
    echo "fuzz: $FUZZ_CC cannot link with libFuzzer and the sanitizers. Install clang and its" \
        "runtime (on Debian: clang and libclang-rt-dev), or name another in FUZZ_CC." >&2
    exit 1
fi

for source; do
    case $source in
    *.c) compile -fsanitize=fuzzer-no-link -c -o "library/$(echo "$source" | tr / -).o" "$top/$source" ;;
    esac
done &
library=$!
# These are not instrumented, so that what guides the fuzzers is the library alone.
(cd helpers && for name in backends check code engines process sandbox symbols test; do
    compile -c "$top/t/lib/$name.c"
done && compile -c "$top/t/fuzz/failure.c")
(cd model && compile -c "$top"/t/fuzz/calls/*.c)
(cd linking && compile -c "$top/t/fuzz/linking.c" "$top/t/fuzz/watch.c" &&
    compile -fsanitize=fuzzer-no-link -c "$top/t/fuzz/processors.c" "$top/t/fuzz/riscv.c")
(cd reader && for name in common details record/libraries record/ranges record/spool record/timeline; do
    compile -fsanitize=fuzzer-no-link -c "$top/src/cli/$name.c"
done)
wait $library

# shellcheck disable=SC2086
link() { compile -fsanitize=fuzzer "$@" helpers/*.o $LIBS; }
link -o calls model/*.o library/*.o
link -o details "$top/t/fuzz/details.c" library/*.o
link -o journal "$top/t/fuzz/journal.c" reader/*.o library/*.o
for name in arch aarch64 riscv64 riscv64_prepare; do
    rm "library/src-engine-arch-$name.c.o" # stood in for
done
for name in objects archives; do
    link -o $name "$top/t/fuzz/$name.c" linking/*.o library/*.o \
        -Wl,--wrap=jm_scratch,--wrap=jm_scratch_free,--wrap=jm_exports_build,--wrap=jm_code_add
done
