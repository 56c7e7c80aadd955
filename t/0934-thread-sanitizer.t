#!/bin/sh
# A correct program under ThreadSanitizer gets no report from a library that was built without it.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"

[ -z "$EMULATOR" ] || skip_all 'this is a cross build'
! sanitized || skip_all 'the library itself has a sanitizer'
[ -f .libs/libjitmem.so ] || skip_all 'there is no shared library'
unset JITMEM_TOOLS

run compile -g -fsanitize=thread -I"$srcdir/include" "$srcdir/t/fixtures/storage/sharers.c" \
    .libs/libjitmem.so -Wl,-rpath,"$PWD/.libs" -pthread -o "$scratch/sharers"
if [ $status -ne 0 ]; then
    echo 'int main(void) { return 0; }' >"$scratch/empty.c"
    compile -fsanitize=thread "$scratch/empty.c" -o "$scratch/empty" 2>/dev/null ||
        skip_all 'the compiler has no ThreadSanitizer'
    echo "Bail out! $err"
    exit 1
fi

# share STRATEGY WORK. ThreadSanitizer cannot cope with every layout of randomised addresses.
share() {
    run env JITMEM_STRATEGY="$1" TSAN_OPTIONS=halt_on_error=1 setarch -R "$scratch/sharers" "$2"
}

share auto race
case $err in
*'data race'*) ;;
*) skip_all 'ThreadSanitizer does not work here' ;;
esac

plan 5
share auto blocks
is "$status" 0 'blocks'
for strategy in auto flip; do
    for work in functions spans; do
        share $strategy $work
        is "$status" 0 "$work, $strategy"
    done
done
