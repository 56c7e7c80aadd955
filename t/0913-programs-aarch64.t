#!/bin/sh
# The programs once more on aarch64: with cross compilers, under qemu-user.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"
# shellcheck source=lib/oracle.sh
. "$srcdir/t/lib/oracle.sh"
# shellcheck source=lib/matrix.sh
. "$srcdir/t/lib/matrix.sh"
# shellcheck source=lib/defaults.sh
. "$srcdir/t/lib/defaults.sh"

triplet=aarch64-linux-gnu
is_native || skip_all 'this build is not for the machine and its C library'
! predefines __aarch64__ compile || skip_all 'the other matrix is on aarch64 already'
! sanitized || skip_all 'it builds a command of its own, so a sanitizer adds nothing'
have $triplet-gcc || skip_all "$triplet-gcc is not installed"
have qemu-aarch64 || skip_all 'qemu-aarch64 is not installed'

libc=glibc architecture=aarch64
gcc=$(usable $triplet-gcc) gxx=$(usable $triplet-g++)
[ -n "$gcc" ] || skip_all "$triplet-gcc has no C library"
clang=$(usable clang --target=$triplet) clangxx=
clang19=$(usable clang-19 --target=$triplet)
[ -z "$gxx" ] || clangxx=$(usable clang++ --target=$triplet)

# Without configure, which would take as long as the rest and refuses a tree that is built in place.
build_command() (
    sed /HAVE_CPU_MODEL/d "$build_directory/config.h" >config.h
    mkdir built && cd built || return
    for file in ${command_sources:?}; do
        case $file in
        *.c) $gcc -fPIC -include ../config.h -I"$srcdir/include" -I"$srcdir/src" -c "$srcdir/$file" \
            -o "$(echo "$file" | tr / -).o" || return ;;
        esac
    done
    $gcc ./*.o -o ../jitmem -pthread -ldl -lrt && rm src-cli-*.o &&
        $gcc -I"$srcdir/include" "$srcdir/t/fixtures/hosts/default.c" ./*.o -o ../host -pthread -ldl -lrt
)

run build_command
if [ $status -ne 0 ]; then
    plan 1
    verdict 1 'an error' 'a program' 'the command builds for aarch64'
    exit
fi
jitmem=$PWD/jitmem host_program=$PWD/host CC=$gcc further_cases=$((default_cases + 9))
EMULATOR="qemu-aarch64 -L $(dirname "$($gcc -print-file-name=libc.so.6)")/.."

check_matrix \
    'gcc -O2 pic split all' \
    'gcc -O0 pie joined' \
    'gcc -Os large debug' \
    'clang -O3 pic debug' \
    'clang -O2 large joined'

check_defaults

awk 'BEGIN { for (n = 0; n < 4000; n++) printf "int value%d = 1;\n", n
    print "int main(void) { int sum = 42 - 4000; puts(\"many\");"
    for (n = 0; n < 4000; n++) printf "sum += value%d;\n", n
    print "return sum; }" }' >slots.text
object slots "$(cat slots.text)" -fpic
agrees 'a GOT that -fpic has filled' fixture_cc slots.o

object weak '__asm__(".weak absent; .hidden absent; skips: stp x29, x30, [sp, -16]!; adr x0, absent; adrp x0, absent;"
    "bl absent; ldp x29, x30, [sp], 16; ret; .data; .long absent - .; .text");
    void skips(void); int main(void) { skips(); return 42; }'
agrees 'relative references to a missing weak symbol' 'fixture_cc -no-pie' weak.o

object offsets '__thread int own = 20; static __thread int local = 22; int far(void), near(void);
    __asm__(".text; far: movn x0, :tprel_g1:own; movk x0, :tprel_g0_nc:own; mrs x1, tpidr_el0\n"
    "ldr w0, [x1, x0]; ret\n"
    "near: stp x29, x30, [sp, -16]!; adrp x0, :tlsldm:local; add x0, x0, :tlsldm_lo12_nc:local\n"
    "bl __tls_get_addr; nop; add x0, x0, :dtprel_hi12:local; ldr w0, [x0, :dtprel_lo12_nc:local]\n"
    "ldp x29, x30, [sp], 16; ret");
    int main(void) { local += own - 20; return far() + near(); }' -fPIC
agrees "the linker's choice of MOVZ, and local-dynamic thread-locals" fixture_cc offsets.o

# The second variable is too far for an ADR. Bit 31 is that of an ADRP.
object erratum 'char before[1] = {20}, between[2 << 20] = {1}, after[1] = {22}; int one(void), two(void);
    #define READ(name, variable) ".globl " name "; .balign 4096; .skip 4088; " name ": adrp x0, " variable "\n" \
        "ldr x1, [sp]; ldrb w0, [x0, :lo12:" variable "]; ret\n"
    __asm__(".text\n" READ("one", "before") READ("two", "after"));
    int main(void) { printf("%u\n", (*(unsigned *)one | *(unsigned *)two) >> 31); return one() + two(); }' \
    -fno-toplevel-reorder
run target "$jitmem" run erratum.o
is "$status $out" '42 0' "no ADRP is left to set off the Cortex-A53's erratum"

object tiny 'int (*volatile whole)(const char *) = puts; int main(void) { return 41 + (whole == puts); }' \
    -fno-pie -mcmodel=tiny
agrees "the tiny model has a function's own address" 'fixture_cc -no-pie' tiny.o

object marks '__asm__(".text; marked: .cfi_startproc; .cfi_signal_frame; .cfi_b_key_frame; ret; .cfi_endproc");
    int main(void) { return 42; }'
agrees 'a CIE with the marks B and S' fixture_cc marks.o

# The first access takes the slow path. Each register is filled with its number.
object vectors '__thread int own; long keeps(void);
    __asm__(".text; .arch_extension sve; keeps: mov x9, x30; ptrue p7.b; pfalse p6.b\n"
    ".irp n,0,7,16,31; dup z\\n\\().b, \\n; .endr\n"
    "adrp x0, :tlsdesc:own; ldr x1, [x0, :tlsdesc_lo12:own]; add x0, x0, :tlsdesc_lo12:own\n"
    ".tlsdesccall own\n blr x1; cntp x0, p7, p7.b; rdvl x1, 1; sub x0, x0, x1\n"
    ".irp n,0,7,16,31; dup z1.b, \\n; cmpne p6.b, p7/z, z\\n\\().b, z1.b; incp x0, p6.b; .endr; ret x9");
    int main(void) { return 42 + keeps() + keeps(); }' -fPIC
run target "$jitmem" run vectors.o
is "$status:$err" 42: "a TLS descriptor keeps SVE's registers"

object plain '__thread int own = 42; int main(void) { return own; }' -fPIC
echo 'int main(void) { return 42 + __builtin_cpu_supports("sve2") + __builtin_cpu_supports("lse"); }' >asks.c
EMULATOR="$EMULATOR -cpu cortex-a53"
run target "$jitmem" run plain.o
is "$status:$err" 42: 'and works on a processor without them'
if [ -n "$clang19" ]; then
    $clang19 -c asks.c
    run target "$jitmem" run asks.o
    without=$status EMULATOR="$EMULATOR -cpu max"
    run target "$jitmem" run asks.o
    is "$without $status" '42 44' "the processor's features are the true ones"
else
    skip 1 'clang 19 is not installed'
fi
