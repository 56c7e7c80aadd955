/* The function of a TLS descriptor on x86-64. It gets the descriptor in %rax, and answers there. */
#include "engine/arch/arch.h"

#if defined __x86_64__ && defined __LP64__ && defined __ELF__

#include <cpuid.h>

/*
 * What XSAVE needs for all the registers that are enabled. Without XSAVE it is FXSAVE's 512. It is
 * not static, because link-time optimisation may put the assembly into another object.
 */
__attribute__((used, visibility("hidden"))) _Atomic uint64_t jm_save_size;

void jm_x86_64_descriptor(void);
__asm__(".pushsection .text\n"
        ".globl jm_x86_64_descriptor\n"
        ".hidden jm_x86_64_descriptor\n"
        ".type jm_x86_64_descriptor, @function\n"
        "jm_x86_64_descriptor:\n"
        "  .cfi_startproc\n"
        "  .byte 0xf3, 0x0f, 0x1e, 0xfa\n" /* endbr64 */
        "  push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16\n"
        "  mov %rsp, %rbp; .cfi_def_cfa_register %rbp\n"
        "  push %rbx; .cfi_offset %rbx, -24\n"
        "  push %rcx; push %rdx; push %rsi; push %rdi; push %r8; push %r9; push %r10; push %r11\n"
        "  and $-16, %rsp\n"
        "  mov 8(%rax), %rbx\n" /* the index */
        "  cmpq $0, (%rbx); je 2f\n"
        "  mov jm_thread_key(%rip), %rdi; call *jm_thread_key+8(%rip)\n" /* this thread's state */
        "  mov (%rbx), %rcx\n"                                           /* the module */
        "  test %rax, %rax; jz 2f\n"
        "  mov (%rcx), %rdx; cmp 8(%rax), %rdx; jae 2f\n" /* its slot, and the count of entries */
        "  shl $4, %rdx; add (%rax), %rdx\n"
        "  mov 8(%rcx), %rax; cmp (%rdx), %rax; jne 2f\n" /* its serial, and the entry's */
        "  mov 8(%rdx), %rax; add 8(%rbx), %rax\n"
        "1: sub %fs:0, %rax\n"
        "  lea -72(%rbp), %rsp\n"
        "  pop %r11; pop %r10; pop %r9; pop %r8; pop %rdi; pop %rsi; pop %rdx; pop %rcx; pop %rbx\n"
        "  .cfi_remember_state\n"
        "  pop %rbp; .cfi_def_cfa %rsp, 8; .cfi_restore %rbp; .cfi_restore %rbx\n"
        "  ret\n"
        "  .cfi_restore_state\n"
        "2: sub jm_save_size(%rip), %rsp; and $-64, %rsp\n"
        "  cmpq $512, jm_save_size(%rip); jne 3f\n"
        "  fxsave (%rsp); mov %rbx, %rdi; call jm_tls_address_for_descriptor; fxrstor (%rsp)\n"
        "  jmp 1b\n"
        "3: xor %eax, %eax; lea 512(%rsp), %rdi; mov $8, %ecx; rep stosq\n" /* XSAVE's header */
        "  mov $-1, %eax; mov %eax, %edx; xsave (%rsp)\n"
        "  mov %rbx, %rdi; call jm_tls_address_for_descriptor; mov %rax, %rbx\n"
        "  mov $-1, %eax; mov %eax, %edx; xrstor (%rsp)\n"
        "  mov %rbx, %rax; jmp 1b\n"
        "  .cfi_endproc\n"
        ".size jm_x86_64_descriptor, . - jm_x86_64_descriptor\n"
        ".popsection");

jm_function jm_x86_64_tls_descriptor(void)
{
    enum { FEATURES = 1, SAVED_STATE = 0xd, FXSAVE_SIZE = 512 };
    if (!jm_save_size) { /* once, since a virtual machine traps at each CPUID */
        unsigned a, size, c, d;
        __cpuid(FEATURES, a, size, c, d);
        if (c & bit_OSXSAVE)
            __cpuid_count(SAVED_STATE, 0, a, size, c, d);
        else
            size = FXSAVE_SIZE;
        jm_save_size = size;
    }
    return jm_x86_64_descriptor;
}

#endif
