/* RISC-V. Zeros are defined as illegal, and the sample is li a0, value; ret. */
enum { JM_TRAP = 0, JM_FETCH_IS_COHERENT = false };
typedef uint32_t jm_instruction;
#define JM_SAMPLE(value) 0x00000513 | (value) << 20, 0x00008067
#define JM_FRAME_ABI                                                                               \
    {                                                                                              \
        .registers = 64, .stack_pointer = 2, .frame_pointer = 8, .return_address = 1               \
    }
#define JM_ENTRY_RULES 0x0c, 2, 0
#define JM_EMPTY_FUNCTION "ret"
#define JM_THREAD_POINTER "mv %0, tp"
#define JM_TLS_BIAS 0x800

/* Up to version 18 clang calls libgcc's __clear_cache, which is empty. Only the kernel reaches
 * every core. */
#ifdef __linux__
#define JM_FLUSH_CODE jm_flush_riscv
static inline void jm_flush_riscv(const char *start, const char *end)
{
    enum { FLUSH_ICACHE = 259 };
    register uintptr_t first __asm__("a0") = (uintptr_t)start;
    register uintptr_t last __asm__("a1") = (uintptr_t)end;
    register uintptr_t flags __asm__("a2") = 0;
    register uintptr_t number __asm__("a7") = FLUSH_ICACHE;
    __asm__ volatile("ecall" : "+r"(first) : "r"(last), "r"(flags), "r"(number) : "memory");
}
#endif
