/* aarch64. The trap is udf #0, and the sample is bti c; mov w0, #value; ret. */
enum { JM_TRAP = 0, JM_FETCH_IS_COHERENT = false };
typedef uint32_t jm_instruction;
#define JM_VALGRIND_REQUEST(words)                                                                 \
    __asm__ volatile("mov x4, %0; ror x12, x12, #3; ror x12, x12, #13; ror x12, x12, #51; ror "    \
                     "x12, x12, #61; orr x10, x10, x10"                                            \
                     :                                                                             \
                     : "r"(words)                                                                  \
                     : "x3", "x4", "memory")
#define JM_SAMPLE(value) 0xd503245f, 0x52800000 | (value) << 5, 0xd65f03c0
#define JM_FRAME_ABI                                                                               \
    {                                                                                              \
        .registers = 96, .stack_pointer = 31, .frame_pointer = 29, .return_address = 30,           \
        .push_size = 4, .prologue_size = 8, .signs_returns = true                                  \
    }
#define JM_ENTRY_RULES 0x0c, 31, 0
#define JM_EMPTY_FUNCTION "hint 34; ret" /* bti c */
#define JM_THREAD_POINTER "mrs %0, tpidr_el0"
