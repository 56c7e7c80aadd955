#!/bin/sh
# A correct host and guest get no report from the sanitizers, with the library as it is installed.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=lib/oracle.sh
. "$srcdir/t/lib/oracle.sh"

need_engine
! sanitized || skip_all 'the library has a sanitizer of its own'
is_native || skip_all 'this build is not for the machine and its C library'

cat >guest.c <<'END'
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
char *volatile kept, table[100];
__thread char *volatile own;
static void *work(void *unused) { own = malloc(10); own[0] = table[5]; free(own); return unused; }
static void *lose(void *unused) { kept = malloc(20); kept = 0; return unused; }
int main(int argc, char **argv)
{
    pthread_t threads[4];
    kept = malloc(30), own = malloc(40);
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], 0, work, 0);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
    if (argc > 1) pthread_create(threads, 0, lose, argv), pthread_join(threads[0], 0);
    return fflush(stdout) + fflush(stderr) + 42;
}
END

# build_host SANITIZER: fails where that cannot run.
build_host() {
    echo 'int main(void) { return 0; }' >empty.c
    # shellcheck disable=SC2086 # LIBS holds several words, or none
    fixture_cc -fsanitize="$1" empty.c -o host 2>/dev/null && setarch -R ./host 2>/dev/null &&
        fixture_cc -fsanitize="$1" -I"$srcdir/include" "$srcdir/t/fixtures/hosts/default.c" -o host \
            -L"$build_directory/.libs" -Wl,-rpath,"$build_directory/.libs" -ljitmem -ldl $LIBS
}

plan 10
for sanitizer in address leak thread; do
    if ! build_host $sanitizer; then
        skip "$([ $sanitizer = leak ] && echo 4 || echo 3)" "-fsanitize=$sanitizer does not work here"
        continue
    fi
    for flags in -fPIE -fPIC "-fsanitize=$sanitizer"; do
        fixture_cc -O1 "$flags" -c guest.c
        run setarch -R ./host run guest.o + guest.o
        is "$status:$err" 42: "$sanitizer: a guest with $flags"
    done
    [ $sanitizer = leak ] || continue
    run setarch -R ./host run guest.o -- lose
    like "$err" '*LeakSanitizer*20 byte*' 'a true leak is still found'
done
