/* The function of a TLS descriptor on aarch64. It gets the descriptor in x0, and answers there. */
#include "engine/arch/arch.h"

#if defined __AARCH64EL__ && defined __LP64__ && defined __ELF__

/* Not static, because link-time optimisation may put the assembly into another object. */
__attribute__((used, visibility("hidden"))) _Atomic bool jm_has_sve;

#define EACH_PAIR(operation)                                                                       \
    "  " operation " x1, x2, [x29, 16]; " operation " x3, x4, [x29, 32]\n"                         \
    "  " operation " x5, x6, [x29, 48]; " operation " x7, x8, [x29, 64]\n"                         \
    "  " operation " x9, x10, [x29, 80]; " operation " x11, x12, [x29, 96]\n"                      \
    "  " operation " x13, x14, [x29, 112]; " operation " x15, x16, [x29, 128]\n"                   \
    "  " operation " x17, x18, [x29, 144]; " operation " x19, x20, [x29, 160]\n"
#define FOR_16(line) ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n" line "\n.endr\n"
#define FOR_32(line)                                                                               \
    FOR_16(line) ".irp n,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n" line "\n.endr\n"

void jm_aarch64_descriptor(void);
/* clang-format off */
__asm__(".pushsection .text\n"
        ".arch_extension sve\n"
        ".balign 4\n"
        ".globl jm_aarch64_descriptor\n"
        ".hidden jm_aarch64_descriptor\n"
        ".type jm_aarch64_descriptor, %function\n"
        "jm_aarch64_descriptor:\n"
        "  .cfi_startproc\n"
        "  hint 34\n" /* bti c */
        "  stp x29, x30, [sp, -176]!; mov x29, sp\n"
        "  .cfi_def_cfa 29, 176; .cfi_offset 29, -176; .cfi_offset 30, -168\n"
        EACH_PAIR("stp")
        "  .cfi_offset 19, -16; .cfi_offset 20, -8\n"
        "  ldr x19, [x0, 8]; ldr x20, [x19]\n" /* the index, and its module */
        "  cbz x20, 2f\n"
        "  adrp x1, jm_thread_key; add x1, x1, :lo12:jm_thread_key\n"
        "  ldp x0, x1, [x1]; blr x1\n" /* this thread's state */
        "  cbz x0, 2f\n"
        "  ldp x0, x1, [x0]; ldp x2, x3, [x20]\n" /* entries and count; slot and serial */
        "  cmp x2, x1; b.hs 2f\n"
        "  add x0, x0, x2, lsl 4; ldp x1, x0, [x0]\n" /* the entry's serial and bytes */
        "  cmp x1, x3; b.ne 2f\n"
        "  ldr x1, [x19, 8]; add x0, x0, x1\n"
        "1: mrs x1, tpidr_el0; sub x0, x0, x1\n"
        EACH_PAIR("ldp")
        "  .cfi_remember_state\n"
        "  mov sp, x29; ldp x29, x30, [sp], 176\n"
        "  .cfi_def_cfa 31, 0; .cfi_restore 29; .cfi_restore 30; .cfi_restore 19; .cfi_restore 20\n"
        "  ret\n"
        "  .cfi_restore_state\n"
        "2: mov x0, x19\n"
        "  adrp x1, jm_has_sve; ldrb w1, [x1, :lo12:jm_has_sve]; cbnz w1, 3f\n"
        "  sub sp, sp, 512\n"
        FOR_32("str q\\n, [sp, 16 * \\n]")
        "  bl jm_tls_address_for_descriptor\n"
        FOR_32("ldr q\\n, [sp, 16 * \\n]")
        "  b 1b\n"
        "3: addvl sp, sp, -32; mov x20, sp; addvl sp, sp, -3\n"
        FOR_32("str z\\n, [x20, \\n, mul vl]")
        FOR_16("str p\\n, [sp, \\n, mul vl]")
        "  rdffr p0.b; str p0, [sp, 16, mul vl]\n"
        "  bl jm_tls_address_for_descriptor\n"
        "  ldr p0, [sp, 16, mul vl]; wrffr p0.b\n"
        FOR_16("ldr p\\n, [sp, \\n, mul vl]")
        FOR_32("ldr z\\n, [x20, \\n, mul vl]")
        "  b 1b\n"
        "  .cfi_endproc\n"
        ".size jm_aarch64_descriptor, . - jm_aarch64_descriptor\n"
        ".popsection");
/* clang-format on */

jm_function jm_aarch64_tls_descriptor(void)
{
    enum { SVE = 22 };
    jm_has_sve = jm_hardware_features(0) >> SVE & 1;
    return jm_aarch64_descriptor;
}

#undef EACH_PAIR
#undef FOR_16
#undef FOR_32

#endif
