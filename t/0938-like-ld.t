#!/bin/sh
# Sections, addresses and versions with a meaning of their own, against the system linker.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=lib/oracle.sh
. "$srcdir/t/lib/oracle.sh"

need_engine

# refused NAME CAUSE ARGUMENT...
refused() {
    name=$1 cause=$2
    shift 2
    run target "$jitmem" run "$@"
    like "$status $err" "1 *$cause*" "$name"
}

without_pie() {
    fixture_cc -no-pie "$@"
}

plan 18
for number in 1 2; do
    object entry$number "long other$number = 1; __thread long own$number = 1;
        __attribute__((section(\".table\"))) long entry$number = 20 + $number;
        __attribute__((section(\".locals\"))) __thread long local$number = 20;" -fPIC
done
object walker 'extern long entry1; extern __thread long local1;
    int main(void) { long *volatile entries = &entry1, *volatile locals = &local1;
        return (int)(entries[1] + locals[1]); }' -fPIC
agrees 'sections of one name are joined' fixture_cc walker.o entry1.o entry2.o

# piece NAME SECTION ALIGNMENT: an object with a call in that section. printf needs an aligned stack.
piece() {
    if [ "$architecture" = aarch64 ]; then call=bl; else call=call; fi
    object "$1" "__attribute__((used)) static void piece(void) { printf(\"$1 %g\\n\", 0.5); }
        __asm__(\".pushsection $2, \\\"ax\\\"; .balign $3; $call piece; .popsection\");"
}

# The compiler adds these itself.
without_start_files() {
    for file; do
        shift
        case $file in */crt[in].o) ;; *) set -- "$@" "$file" ;; esac
    done
    fixture_cc "$@"
}

piece early .init 4
piece aligned .init 256
piece late .fini 64
object lists 'static void first(void) { puts("preinit"); } static void leave(void) { puts("atexit"); }
    __attribute__((used, section(".preinit_array"))) static void (*const entry)(void) = first;
    __attribute__((constructor(101))) static void begin(void) { puts("constructor"); }
    __attribute__((destructor(101))) static void end(void) { puts("destructor"); }
    int main(void) { atexit(leave); return 42; }'
if predefines __GLIBC__ compile; then
    agrees 'the pieces of _init and _fini' fixture_cc late.o early.o lists.o aligned.o
    agrees 'the same between the start files' without_start_files \
        "$(fixture_cc -print-file-name=crti.o)" late.o early.o lists.o "$(fixture_cc -print-file-name=crtn.o)"
else
    skip 2 'only glibc runs .preinit_array'
fi

object anchor '__asm__(".data; first: .byte 42; .set anchor, . + 4096; .balign 8;"
    ".globl before; before: .dc.a anchor - 4097; .text");
    extern const char *before; int main(void) { return *before; }'
agrees 'a section anchor may lie past the end' fixture_cc anchor.o

object versions 'int older(void) { return 2; } int newer(void) { return 20; }
    __asm__(".symver older, answer@V1; .symver newer, answer@@V2");'
object pinning 'int one(void), two(void); __asm__(".symver one, answer@V1; .symver two, answer@V2");
    int main(void) { return one() + 2 * two(); }'
agrees 'a reference with a version finds that definition' fixture_cc pinning.o versions.o
object newest 'int two(void); __asm__(".symver two, answer@V2"); int main(void) { return two() + 22; }'
${AR:?} rcs versions.a versions.o
agrees 'and pulls in the member whose default it is' fixture_cc newest.o versions.a

object header 'extern const char __ehdr_start[] __attribute__((visibility("hidden")));
    int main(void) { printf("%.3s\n", __ehdr_start + 1); return 42; }'
agrees 'the ELF header' fixture_cc header.o

# Each way to use an address stands against one that is taken through data.
object addresses 'typedef int function(const char *); function *volatile whole = puts, *stored;
    __thread function *own; struct { long first; function *second; } pairs[2], *volatile pair = pairs;
    __attribute__((noinline)) int last(int a, int b, int c, int d, int e, int f, function *g) {
        return a + b + c + d + e + f + (g == whole); }
    __attribute__((noinline)) int same(function *volatile *one) { return *one == puts; }
    int main(int count, char **words) {
        function *volatile local = puts, *chosen = count > 9 ? atoi : puts;
        stored = puts; own = puts; pair[count > 1].second = puts;
        printf("%d %d %d\n", local == whole, chosen == whole, whole == puts);
        printf("%d %d %d\n", same(&stored), same(&own), same(&pairs[1].second));
        return last(count, 0, 0, 0, 0, 41 - count, puts) + (stdout == NULL); }'
if predefines __GLIBC__ compile && ! sanitized; then
    for level in 0 2 s; do
        fixture_cc -fno-pic -fno-pie -O$level -c addresses.c
        agrees "-O$level without PIC: a function has one address" without_pie addresses.o
    done
else
    skip 3 'thread-locals without PIC need glibc, and the sanitizer has the low addresses'
fi

if [ "$architecture" = x86_64 ] && ! sanitized; then
    object apx 'int (*volatile whole)(const char *) = puts; int main(void) {
        __asm__("jmp 1f; .byte 0x62,0xf4,0xd4,0x18,0xff,0xf3, 0x62,0xf4,0xfc,0x18,0x81,0xc3,1,2,3,4; 1:");
        return 41 + (whole == puts); }' -fno-pic -fno-pie
    agrees "an instruction moves beside APX's" without_pie apx.o
else
    skip 1 'APX is for x86-64, and the sanitizer has the low addresses'
fi

if have clang && is_native; then
    echo 'int main(void) { return 42; } __asm__(".cg_profile main, main, 1");' >profiled.c
    clang -c profiled.c
    agrees "clang's profile of calls" fixture_cc profiled.o
else
    skip 1 'clang is not installed, or not for this build'
fi

object half 'int half(void) { return 21; }'
object whole 'int half(void); int main(void) { return 2 * half(); }'
mkdir folder
$AR rcs folder/libhalf.a half.o
for script in '# a comment
SEARCH_DIR("folder") INPUT(-lhalf)' 'SEARCH_DIR(folder); GROUP(-l:libhalf.a/* glued */)' \
    'ENTRY(_start) SEARCH_DIR(folder) INPUT(libhalf.a)'; do
    echo "$script" >script
    run target "$jitmem" run whole.o script
    is "$status$err" 42 "the script $(echo "$script" | tail -n 1)"
done
run target "$jitmem" run whole.o -Lfolder -lhalf
is "$status$err" 42 '-L and -l'

object loud '__attribute__((constructor)) static void start(void) { puts("once"); fflush(stdout); }' -fPIC
fixture_cc -shared loud.o -o loud.so
object roomy '__thread volatile char large[100000] = {42}; int main(void) { return large[0]; }'
if predefines __GLIBC__ compile && [ -z "$EMULATOR" ] && ! sanitized &&
    [ "$(glibc_version compile | cut -d' ' -f3)" -ge 32 ]; then
    run target "$jitmem" run roomy.o --library ./loud.so
    is "$status $out" '42 once' "a library's constructor runs once, however much static TLS it takes"
else
    skip 1 'only glibc from 2.32 can be asked for more static TLS, by a program that starts again'
fi

dd if=/dev/null of=huge.o bs=1048576 seek=2100 2>/dev/null
refused 'a file past the limit' 'limit of 2 GiB' huge.o
