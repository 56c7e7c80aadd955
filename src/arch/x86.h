/* x86 and x86-64. The trap is int3, and the sample is endbr; mov eax, value; ret. */
enum { JM_TRAP = 0xcc, JM_FETCH_IS_COHERENT = true };
typedef uint8_t jm_instruction;
#ifdef __x86_64__
#define JM_EMPTY_FUNCTION ".byte 0xf3, 0x0f, 0x1e, 0xfa; ret" /* endbr64 */
#define JM_FRAME_ABI                                                                               \
    {                                                                                              \
        .registers = 126, .stack_pointer = 7, .frame_pointer = 6, .return_address = 16,            \
        .pushed_by_call = 8, .push_size = 1, .prologue_size = 4                                    \
    }
#define JM_THREAD_POINTER "mov %%fs:0, %0"
#define JM_ENTRY_RULES 0x0c, 7, 8, 0x80 | 16, 1
#define JM_VALGRIND_REQUEST(words)                                                                 \
    __asm__ volatile(                                                                              \
        "rolq $3, %%rdi; rolq $13, %%rdi; rolq $61, %%rdi; rolq $51, %%rdi; xchgq %%rbx, %%rbx"    \
        :                                                                                          \
        : "a"(words)                                                                               \
        : "rdx", "cc", "memory")
#else
#define JM_EMPTY_FUNCTION ".byte 0xf3, 0x0f, 0x1e, 0xfb; ret" /* endbr32 */
#define JM_FRAME_ABI                                                                               \
    {                                                                                              \
        .registers = 50, .stack_pointer = 4, .frame_pointer = 5, .return_address = 8,              \
        .pushed_by_call = 4, .push_size = 1, .prologue_size = 3                                    \
    }
#define JM_ENTRY_RULES 0x0c, 4, 4, 0x80 | 8, 1
#define JM_VALGRIND_REQUEST(words)                                                                 \
    __asm__ volatile(                                                                              \
        "roll $3, %%edi; roll $13, %%edi; roll $29, %%edi; roll $19, %%edi; xchgl %%ebx, %%ebx"    \
        :                                                                                          \
        : "a"(words)                                                                               \
        : "edx", "cc", "memory")
#endif
#define JM_SAMPLE(value)                                                                           \
    0xf3, 0x0f, 0x1e, sizeof(void *) == 8 ? 0xfa : 0xfb, 0xb8, (uint8_t)(value), 0, 0, 0, 0xc3
