#!/bin/sh
# Which members of archives are loaded, and objects of unusual shapes, against the system linker.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=lib/oracle.sh
. "$srcdir/t/lib/oracle.sh"

need_engine

# member NAME SOURCE: an object that says so when it is loaded.
member() {
    object "$1" "__attribute__((constructor)) static void announce(void) { puts(\"$1\"); } $2"
}

# archive NAME OBJECT...
archive() {
    # shellcheck disable=SC2086 # it may hold options
    ${AR:?} rcs "$@"
}

in_one_group() {
    fixture_cc -Wl,--start-group "$@" -Wl,--end-group
}

if [ "$architecture" = riscv64 ]; then plan 28; else plan 23; fi

member main 'int first(void); int optional(void) __attribute__((weak));
    int main(void) { printf("%d %d\n", first(), !optional); return 42; }'
member first 'int second(void); int first(void) { return 1 + second(); }'
member second 'int third(void); int second(void) { return 10 + third(); }'
member third 'int third(void) { return 100; }'
member another_third_with_a_long_name 'int third(void) { return 200; }'
member optional 'int optional(void) { return 0; }'
member unused 'int nowhere(void); int unused(void) { return nowhere(); }'

archive all.a third.o unused.o second.o optional.o first.o
archive another.a another_third_with_a_long_name.o
archive odd.a first.o third.o
archive even.a second.o
archive main.a main.o
agrees 'only the members that are needed, and none for a weak reference' fixture_cc main.o all.a
agrees 'an object comes before a member' fixture_cc main.o another_third_with_a_long_name.o all.a
agrees 'an archive serves itself before the next' fixture_cc main.o all.a another.a
agrees 'a later archive comes before an earlier' fixture_cc main.o odd.a even.a another.a
agrees 'a backward reference' in_one_group main.o odd.a even.a
agrees 'an archive before the object that needs it' in_one_group all.a main.o
agrees 'main in an archive' fixture_cc main.a all.a
agrees 'an archive given twice' fixture_cc main.o odd.a even.a odd.a

object common 'int value; int main(void) { return value; }' -fcommon
member valued 'int value = 42;'
archive valued.a valued.o
agrees 'a COMMON symbol pulls in a member that has its value' fixture_cc common.o valued.a

object caller 'int answer(void); int main(void) { return answer(); }'
object versioned 'int newer(void) { return 42; } __asm__(".symver newer, answer@@V2");'
agrees 'a default version defines the plain name' fixture_cc caller.o versioned.o

# The first version of realpath cannot allocate its result.
if [ "$architecture" = x86_64 ] && predefines __GLIBC__ compile && ! sanitized; then
    object pinned 'char *first(const char *, char *); __asm__(".symver first, realpath@GLIBC_2.2.5");
        int main(void) { return first("/", NULL) ? 1 : 42; }'
    agrees 'a reference to an old version gets that version' fixture_cc pinned.o
else
    skip 1 "this needs glibc's own realpath for x86-64"
fi

object values "$(seq 4000 | sed 's/.*/int value& = &;/') __thread int shared = 40;" -fPIC
object reader "$(seq 4000 | sed 's/.*/extern int value&;/')
    extern __thread int shared; static __thread volatile int one = 1, another = 1;
    int main(void) { int wrong = 0; $(seq 4000 | sed 's/.*/wrong |= value& ^ &;/')
        return wrong ? 1 : shared + one + another; }" -fPIC -O1
agrees '4,000 variables and some thread-locals in one offset table' fixture_cc reader.o values.o
run target "$jitmem" run reader.o
like "$err" '*unresolved symbols value* and 3??? more, first used by reader.o*' \
    'a long list of missing symbols is cut short'

object in_code '__attribute__((section("mixed"))) int zero(void) { return 0; }'
object in_data '__attribute__((section("mixed"))) int variable = 1; extern char __start_mixed[];
    int main(void) { return __start_mixed[0]; }'
run target "$jitmem" run in_code.o in_data.o
like "$err" '*sections named mixed hold both code and writable data*' \
    'the bounds of a section that is both code and data are refused'

object library 'static void last(void) { puts("library"); } void start(void) { atexit(last); }' -fPIC
object user 'void start(void); static void early(void) { puts("early"); }
    static void late(void) { puts("late"); }
    int main(void) { atexit(early); start(); atexit(late); return 42; }'
fixture_cc -shared library.o -o library.so
run target "$jitmem" run --library ./library.so user.o
is "$(echo "$out" | tr '\n' ' ')" 'late library early ' "exit handlers take turns with a library's"

object dynamic 'extern long _DYNAMIC[]; int main(void) { return 41 + (_DYNAMIC[0] == 1); }' -fPIC
agrees "the executable's dynamic section, which starts with a library" fixture_cc dynamic.o

object aligned '#include <stdint.h>
    static int one(int x) { return x > 1 ? puts("") : 1; }
    __attribute__((aligned(64))) static int two(void) { return one(0) + 1; }
    __attribute__((aligned(8))) static int three(void) { return two() + 1; }
    int main(void) { volatile uintptr_t a = (uintptr_t)two, b = (uintptr_t)three;
        return (int)(a % 64 + b % 8) + 39 + three(); }'
agrees 'functions keep their alignment' fixture_cc aligned.o

if [ "$architecture" != riscv64 ]; then
    : no other processor leaves these to the linker
elif have clang-19; then
    # The cross linker is too old for the differences that clang writes as LEB128.
    cat >difference.s <<'END'
.globl main
main: lla a1, table; lbu a0, 0(a1); lbu a2, 1(a1); lh a3, 2(a1); add a0, a0, a2; add a0, a0, a3
    c.j 3f
1:  call main
    .balign 16
2:  .fill 25, 4, 0x13
3:  addi a0, a0, 42 - 100 - 16 - 16; c.beqz a0, 1b; blt a0, zero, 1b; ret
.balign 16
4:  call main
    .balign 16
5:  ret
.section .rodata
table: .uleb128 3b - 2b; .uleb128 5b - 4b; .short 5b - 4b
END
    clang-19 --target=riscv64-linux-gnu -mrelax -c difference.s
    run target "$jitmem" run difference.o
    is "$status:$err" 42: 'differences of labels with padding between them'
    clang-19 --target=riscv64-linux-gnu -std=c++17 -O2 -g -fPIE -c "$srcdir"/t/fixtures/hosts/first.cpp -o one.o
    clang-19 --target=riscv64-linux-gnu -std=c++17 -O2 -g -fPIE -c "$srcdir"/t/fixtures/hosts/second.cpp -o two.o
    run target "$jitmem" run one.o two.o
    is "$status:$err" 42:own "clang's tables of exception handlers"
    echo 'extern struct { unsigned length; unsigned long long words[2]; } __riscv_feature_bits;
        void __init_riscv_feature_bits(void *);
        int main(void) { __init_riscv_feature_bits(0); /* if the kernel tells, then I and D */
            return !__riscv_feature_bits.length || (__riscv_feature_bits.words[0] & 0x108) == 0x108 ? 42 : 1; }' >asks.c
    clang-19 --target=riscv64-linux-gnu -c asks.c
    run target "$jitmem" run asks.o
    is "$status:$err" 42: "the processor's features"
else
    skip 3 'clang 19 is not installed'
fi

if [ "$architecture" = riscv64 ]; then
    object saves 'int main(int count, char **words) { puts(words[1]); puts(words[2]); return 37 + count; }' \
        -Os -msave-restore
    agrees 'registers that are saved by a call' fixture_cc saves.o
    echo 'volatile _Float16 half = 42; int main(void) { return half; }' >halves.c
    if clang-14 --target=riscv64-linux-gnu -march=rv64gc -c halves.c 2>/dev/null; then
        run target "$jitmem" run halves.o
        like "$status:$err" '1:*unresolved symbol __extendhfsf2*' 'halves in integer registers are refused'
    else
        skip 1 'clang 14 is not installed'
    fi
fi

object old 'static void one(void) { puts("one"); } static void two(void) { puts("two"); }
    __attribute__((used, aligned(8), section(".ctors"))) static void (*starts[])(void) = {one, two};
    __attribute__((used, aligned(8), section(".dtors"))) static void (*ends[])(void) = {one, two};
    int main(void) { puts("main"); return 42; }'
agrees '.ctors and .dtors' fixture_cc old.o

object absolute 'static const char *words[] = {"low", "addresses"};
    int main(int argc, char **argv) { int (*volatile show)(const char *) = puts;
        return show(words[argc % 2]) >= 0 && argv ? 42 : 1; }' -fno-pic
if sanitized; then
    skip 2 'a sanitizer takes the low addresses'
else
    agrees 'code that is not position-independent' 'fixture_cc -no-pie' absolute.o
    object joined 'int joined(void) { return 42; }' -fPIC
    fixture_cc -shared -Wl,-z,noseparate-code joined.o -o joined.so
    object pointer 'int joined(void); int main(void) { int (*volatile call)(void) = joined;
        return call(); }' -fno-pic
    if predefines __GLIBC__ compile; then
        run target "$jitmem" run --library ./joined.so pointer.o
        is "$status:$err" 42: "it takes the address of a function that lies among a library's constants"
    else
        skip 1 'only glibc tells a function from a constant'
    fi
fi

# Tables written by hand, such as libffi's, have records whose lengths are no multiple of four.
cat >odd-frames.s <<'END'
.text
start: nop
.section .eh_frame,"a"
.balign 4
common: .long 13, 0
.byte 1, 0x7a, 0x52, 0, 1, 0x78, 16, 1, 0x1b
.long 15, . - common, start - ., 1
.byte 0, 0, 0
.section .note.GNU-stack,""
END
fixture_cc -c odd-frames.s
agrees 'unwind records of odd lengths' fixture_cc odd-frames.o main.o all.a

# From 65,280 on, the numbers of sections no longer fit in the header and in symbols.
awk 'BEGIN {
    for (n = 0; n < 66000; n++)
        printf ".section .rodata.%d,\"a\"\n.balign 4\n.globl value%d\nvalue%d: .long %d\n", n, n, n, n
    print ".section .data.last,\"aw\"\n.balign 8\n.globl last\nlast: .quad local\nlocal: .long 7"
    print ".section .note.GNU-stack,\"\""
}' >many.s
fixture_cc -c many.s
object few 'extern const int value0, value65276, value65517, value65518, value65999, *last;
    int main(void) { printf("%d %d %d %d %d %d\n", value0, value65276, value65517, value65518,
        value65999, *last); return 42; }'
agrees '66,000 sections' fixture_cc few.o many.o
archive many.a many.o
agrees '66,000 sections in a member' fixture_cc few.o many.a
