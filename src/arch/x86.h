/* x86 and x86-64. The trap is int3, and the sample is mov eax, value; ret. */
enum { JM_TRAP = 0xcc, JM_FETCH_IS_COHERENT = true };
typedef uint8_t jm_instruction;
#ifdef __x86_64__
#define JM_VALGRIND_REQUEST(words)                                                                 \
    __asm__ volatile(                                                                              \
        "rolq $3, %%rdi; rolq $13, %%rdi; rolq $61, %%rdi; rolq $51, %%rdi; xchgq %%rbx, %%rbx"    \
        :                                                                                          \
        : "a"(words)                                                                               \
        : "rdx", "cc", "memory")
#else
#define JM_VALGRIND_REQUEST(words)                                                                 \
    __asm__ volatile(                                                                              \
        "roll $3, %%edi; roll $13, %%edi; roll $29, %%edi; roll $19, %%edi; xchgl %%ebx, %%ebx"    \
        :                                                                                          \
        : "a"(words)                                                                               \
        : "edx", "cc", "memory")
#endif
#define JM_SAMPLE(value) 0xb8, (uint8_t)(value), 0, 0, 0, 0xc3
