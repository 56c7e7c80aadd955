/* s390x. Zeros are illegal, and the sample is lghi %r2, value; br %r14. */
enum { JM_TRAP = 0, JM_FETCH_IS_COHERENT = true };
typedef uint16_t jm_instruction;
#define JM_SAMPLE(value) 0xa729, (uint16_t)(value), 0x07fe
