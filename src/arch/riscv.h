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
