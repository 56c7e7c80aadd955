/* x86 and x86-64. The trap is int3, and the sample is mov eax, value; ret. */
enum { JM_TRAP = 0xcc, JM_FETCH_IS_COHERENT = true };
typedef uint8_t jm_instruction;
#define JM_SAMPLE(value) 0xb8, (uint8_t)(value), 0, 0, 0, 0xc3
