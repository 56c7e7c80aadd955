/* The choice between the emitters. */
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
