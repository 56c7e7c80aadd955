/* 32-bit Arm. Ones are undefined in Thumb too, and the sample is mov r0, #value; bx lr. */
enum { JM_TRAP = 0xff, JM_FETCH_IS_COHERENT = false };
typedef uint32_t jm_instruction;
#define JM_SAMPLE(value) 0xe3a00000 | (value), 0xe12fff1e
