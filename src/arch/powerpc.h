/* PowerPC. Zeros are illegal, and the sample is li r3, value; blr. */
enum { JM_TRAP = 0, JM_FETCH_IS_COHERENT = false };
typedef uint32_t jm_instruction;
#if !defined __powerpc64__ || _CALL_ELF == 2 /* or a pointer to a function is not its address */
#define JM_SAMPLE(value) 0x38600000 | (value), 0x4e800020
#endif

/* gcc's __builtin___clear_cache is empty here. */
#define JM_FLUSH_CODE jm_flush_powerpc
static inline void jm_flush_powerpc(const char *start, const char *end)
{
    const uintptr_t smallest_line = sizeof(void *) == 8 ? 32 : 16;
    const uintptr_t first = jm_round_down((uintptr_t)start, smallest_line);
    for (uintptr_t line = first; line < (uintptr_t)end; line += smallest_line)
        __asm__ volatile("dcbst 0, %0" : : "r"(line) : "memory");
    __asm__ volatile("sync" : : : "memory");
    for (uintptr_t line = first; line < (uintptr_t)end; line += smallest_line)
        __asm__ volatile("icbi 0, %0" : : "r"(line) : "memory");
    __asm__ volatile("sync; isync" : : : "memory");
}
