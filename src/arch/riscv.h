/* RISC-V. Zeros are defined as illegal, and the sample is li a0, value; ret. */
enum { JM_TRAP = 0, JM_FETCH_IS_COHERENT = false };
typedef uint32_t jm_instruction;
#define JM_SAMPLE(value) 0x00000513 | (value) << 20, 0x00008067
