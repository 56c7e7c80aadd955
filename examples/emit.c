/* What the emitters share, and the choice between them. */
#include "emit.h"

const struct emitter *native_emitter(void)
{
#if defined(__x86_64__)
    return &x86_64_emitter;
#elif defined(__aarch64__)
    return &aarch64_emitter;
#else
    return NULL;
#endif
}

void emit_integer(struct code *code, uint64_t value, unsigned count)
{
    for (unsigned index = 0; index < count; index++, code->size++)
        if (code->bytes)
            code->bytes[code->size] = (unsigned char)(value >> 8 * index);
}
