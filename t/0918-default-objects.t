#!/bin/sh
# What people really load: default objects in a default host, thin archives and linker scripts.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=lib/oracle.sh
. "$srcdir/t/lib/oracle.sh"
# shellcheck source=lib/defaults.sh
. "$srcdir/t/lib/defaults.sh"

need_engine
predefines __GLIBC__ compile || skip_all 'only glibc gives static TLS to a library that is opened late'
host_program=$build_directory/t/fixtures/hosts/default
gxx='' clang19=''
! eval "${CXX?}" -std=c++17 -E -x c++ /dev/null >/dev/null 2>&1 || gxx=$CXX
! is_native || ! have clang-19 || clang19=clang-19

plan $((default_cases + 21))
check_defaults

# refuses NAME PATTERN FILE...
refuses() {
    name=$1 pattern=$2
    shift 2
    run target "$jitmem" run "$@"
    like "$status:$err" "1:jitmem: $pattern" "$name"
}

object anchored '__asm__(".section .rodata; .balign 4; .long stdout - ., stderr - .; .text");'
run target "$host_program" run anchored.o
if [ "$architecture" != x86_64 ] || sanitized || ! readelf -r "$host_program" | grep -q 'COPY.*stderr'; then
    skip 1 'this host has no copy of stderr'
else
    like "$status:$err" "1:anchored.o*.rodata*host's executable has its own copy of stderr*" \
        "a refusal names the host's copy"
fi

newline='
'
object large '__thread char room[300000] = {40};
    int main(void) { room[299999] += 2; printf("%d\n", getchar()); return room[0] + room[299999]; }'
if [ -n "$EMULATOR" ] || ! ldd --version 2>/dev/null | grep -Eq ' 2\.(3[2-9]|[4-9][0-9])' || ! is_native; then
    skip 3 'jitmem run cannot start again here, or glibc is older than 2.32'
else
    agrees 'more static TLS than a process starts with' fixture_cc large.o
    # shellcheck disable=SC2002 # a pipe cannot be read twice
    is "$(cat large.o | "$jitmem" run - 2>&1 || echo " $?")" "-1$newline 42" 'the same from a pipe'
    # shellcheck disable=SC2002
    is "$(cat large.o | GLIBC_TUNABLES=glibc.malloc.check=0 "$jitmem" run /dev/stdin 2>&1 || echo " $?")" \
        "-1$newline 42" 'the same from a pipe by its name, beside another tunable'
fi

object layout '#include <string.h>
    extern char **environ; static int result;
    __attribute__((constructor)) static void start(int argc, char **argv) { size_t count = 0;
        for (argv += argc + 1; environ[count]; count++) result += strcmp(argv[count], environ[count]) != 0;
        result += argv[count] != 0; }
    int main(void) { return 42 + result; }'
agrees 'the environment follows the arguments of a constructor, as Go expects' fixture_cc layout.o
in_host 'also where the host gives none' fixture_cc layout.o

if is_native && have clang; then
    echo '__fp16 half; volatile double wide = 40.51; volatile float single = 1.5;
        int main(void) { half = wide; volatile __fp16 other = single; return half + other; }' >halves.c
    clang -c halves.c
    run "$jitmem" run halves.o
    is "$status:$err" 42: "clang's half floats"
else
    skip 1 'there is no clang for this build'
fi

object small 'int shared[1]; __attribute__((weak)) int answer(void) { return 42; }' -fPIC -fcommon
fixed_object same 'int shared[1]; __attribute__((weak)) int answer(void) { return 1; }
    int main(void) { int (*volatile function)(void) = answer; return function() + *shared; }' -O2 -fcommon
object larger 'int shared[8];' -fcommon
object mistaken 'int answer;' -fcommon
if sanitized; then
    skip 1 'a sanitizer takes the low addresses'
else
    run target "$host_program" run small.o + same.o
    is "$status:$err" 42: "an object without -fPIE takes the address of a link's function"
fi
run target "$host_program" run small.o + larger.o
like "$status:$err" '1:larger.o*shared*smaller' 'a COMMON symbol does not give way to a smaller one'
run target "$host_program" run small.o + mistaken.o
like "$status:$err" '1:mistaken.o*answer*a function' 'nor to a function'

mkdir -p 'lib dir/objects'
object main 'int one(void), two(void); int main(void) { return one() + two(); }'
object one 'int one(void) { return 20; }'
object two 'int two(void) { return 22; }' -fPIC
object unused 'int nowhere(void); int unused(void) { return nowhere(); }'
cp one.o unused.o 'lib dir/objects'
# shellcheck disable=SC2086 # it may hold options
(cd 'lib dir' && ${AR:?} rcs usual.a ../two.o objects/unused.o && $AR rcsT thin.a objects/*.o &&
    $AR rcsT nested.a thin.a usual.a)
fixture_cc -shared two.o -o 'lib dir/libtwo.so.1'
agrees 'a thin archive' fixture_cc main.o 'lib dir/thin.a' two.o
agrees 'a thin archive of archives' fixture_cc main.o 'lib dir/nested.a'
printf '/* GNU ld script */\nGROUP ( thin.a , "%s" )\n' "$PWD/lib dir/usual.a" >'lib dir/libboth.a'
agrees 'a linker script' fixture_cc main.o 'lib dir/libboth.a'
printf 'OUTPUT_FORMAT(any)\r\nINPUT(thin.a AS_NEEDED(libtwo.so.1) -lm)\r\n' >'lib dir/libshared.so'
run target "$jitmem" run main.o 'lib dir/libshared.so'
is "$status:$err" 42: 'a script that names shared libraries'
object root '#include <math.h>
    int main(int argc, char **argv) { return (int)cbrt(pow(41.5 + argc + !argv, exp(log(2.0 + argc)))); }'
libm=$(fixture_cc -print-file-name=libm.a)
if [ -f "$libm" ]; then
    run target "$jitmem" run root.o "$libm"
    is "$status:$err" 42: "the system's libm.a"
else
    skip 1 'there is no libm.a'
fi

echo 'INPUT(circle.a circle.a)' >circle.a
refuses 'a script that names itself' '*circle.a*name each other*' main.o circle.a
echo 'GROUP(one.o) SECTIONS { }' >sections.a
refuses 'a script that does more' '*sections.a*more than name files*' main.o sections.a
echo 'GROUP(one.o' >cut.a
refuses 'a script that is cut short' '*cut.a*damaged*' main.o cut.a
head -c "$(($(wc -c <'lib dir/thin.a') - 9))" 'lib dir/thin.a' >'lib dir/cut.a'
refuses 'a thin archive that is cut short' '*cut.a*damaged*' main.o 'lib dir/cut.a'
rm 'lib dir/objects/one.o'
refuses 'a member that is gone' '*objects/one.o: No such file*thin.a' main.o 'lib dir/thin.a'

libunwind=$(fixture_cc -print-file-name=libunwind.so.8)
if [ -f "$libunwind" ] && [ -n "$gxx" ] && is_native && ! sanitized; then
    run env LD_PRELOAD="$libunwind" "$jitmem" run first.o second.o
    is "$status:$err" 42:own 'a host that starts with libunwind.so.8'
else
    skip 1 'libunwind.so.8 or C++ is missing, or a sanitizer has settled the unwinder'
fi
