/* What code asks about the processor. Only static runtimes have it, so dlsym cannot find it. */
#include "engine/runtime/runtime.h"

#ifdef __aarch64__

/*
 * For each bit of __aarch64_cpu_features, from the lowest, the bit of AT_HWCAP or, from 100 on, of
 * AT_HWCAP2. Bit 11 has meant SHA1 and then CSSC, and every processor with the second has the
 * first.
 */
enum { NONE = 200, IS_INITIALISED = 63 };
static const uint8_t sources[] = {
    116, 27,   107,  23,   20,  19,  12,  8,    0,   1,    /* rng to simd */
    7,   134,  6,    17,   3,   4,   9,   24,   16,  100,  /* crc to dpb2 */
    13,  14,   15,   26,   108, 115, 113, 114,  132, 121,  /* jscvt to rpres */
    22,  112,  133,  109,  110, 111, 101, 102,  103, 104,  /* sve to sve2-bitperm */
    105, 106,  123,  118,  118, 122, 29,  NONE, 28,  28,   /* sve2-sha3 to ssbs2 */
    117, NONE, NONE, NONE, 131, 125, 124, 137,  146, 143}; /* bti to mops */

bool jm_copy_cpu_data(const char *name, unsigned char *copy)
{
    if (strcmp(name, "__aarch64_cpu_features") != 0)
        return false;
    const uint64_t known[] = {jm_hardware_features(0), jm_hardware_features(1), 0};
    uint64_t features = (uint64_t)1 << IS_INITIALISED;
    for (size_t bit = 0; bit < sizeof sources; bit++)
        features |= (known[sources[bit] / 100] >> sources[bit] % 100 & 1) << bit;
    if (copy)
        memcpy(copy, &features, sizeof features);
    return true;
}

#elif defined HAVE_CPU_MODEL

extern unsigned __cpu_model[4];
extern unsigned __cpu_features2[] __attribute__((weak, visibility("hidden")));

bool jm_copy_cpu_data(const char *name, unsigned char *copy)
{
    /* The second has grown from one word to three, and nothing tells which this runtime has. */
    const size_t features_size = (__GNUC__ >= 11 ? 3 : 1) * sizeof(unsigned);
    bool is_model = strcmp(name, "__cpu_model") == 0;
    if (!is_model && (strcmp(name, "__cpu_features2") != 0 || !__cpu_features2))
        return false;
    __builtin_cpu_init();
    if (copy)
        memcpy(copy, is_model ? __cpu_model : __cpu_features2,
               is_model ? sizeof __cpu_model : features_size);
    return true;
}

#else

bool jm_copy_cpu_data(const char *name, unsigned char *copy)
{
    (void)name;
    (void)copy;
    return false;
}

#endif
