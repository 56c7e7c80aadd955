#!/bin/sh
# A correct program under ThreadSanitizer gets no report from a library that was built without it.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"

[ -z "$EMULATOR" ] || skip_all 'this is a cross build'
! sanitized || skip_all 'the library itself has a sanitizer'
[ -f .libs/libjitmem.so ] || skip_all 'there is no shared library'
unset JITMEM_TOOLS

# watched PROGRAM ARGUMENT... ThreadSanitizer cannot cope with every layout of randomised addresses.
watched() {
    run env TSAN_OPTIONS=halt_on_error=1 setarch -R "$@"
}

# share STRATEGY WORK
share() {
    watched env JITMEM_STRATEGY="$1" "$scratch/sharers" "$2"
}

# Only a program without the library may decide to skip: the library's annotations could hide races.
cat >"$scratch/alone.c" <<'END'
#include <pthread.h>
#include <unistd.h>
static volatile int unguarded;
static void *race(void *unused) {
    for (int round = 0; round < 60; round++) { unguarded = round; usleep(20); }
    return unused;
}
int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, race, NULL);
    race(NULL);
    return pthread_join(thread, NULL);
}
END
compile -g -fsanitize=thread "$scratch/alone.c" -pthread -o "$scratch/alone" 2>/dev/null ||
    skip_all 'the compiler has no ThreadSanitizer'
watched "$scratch/alone"
case $err in
*'data race'*) ;;
*) skip_all 'ThreadSanitizer reports no race here, even without the library' ;;
esac

run compile -g -fsanitize=thread -I"$srcdir/include" "$srcdir/t/fixtures/storage/sharers.c" \
    .libs/libjitmem.so -Wl,-rpath,"$PWD/.libs" -pthread -o "$scratch/sharers"
if [ $status -ne 0 ]; then
    echo "Bail out! $err"
    exit 1
fi

plan 6
share auto race
like "$err" '*data race*unguarded*' 'a race between calls of the library is still reported'
share auto blocks
is "$status" 0 'blocks'
for strategy in auto flip; do
    for work in functions spans; do
        share $strategy $work
        is "$status" 0 "$work, $strategy"
    done
done
