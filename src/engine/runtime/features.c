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

#elif defined __riscv && defined __linux__

/* The keys of riscv_hwprobe. */
enum { VENDOR, ARCHITECTURE, IMPLEMENTATION, BASE, EXTENSIONS, FACTS };

/* For each bit of EXTENSIONS, from the lowest, that of __riscv_feature_bits. */
static const uint8_t places[] = {5,  2,  21, 27, 28, 33, 37, 29, 30, 31, /* f to zbkc */
                                 32, 41, 42, 43, 44, 45, 46, 48, 49, 52, /* zbkx to zvkb */
                                 53, 54, 55, 56, 57, 58, 59, 35, 36, 39, /* zvkg to zihintntl */
                                 50, 51, 34, 47, 26, 38, 40, 60, 61, 62, /* zvfh to zve64x */
                                 63, 64, 65, 66, 67, 68, 69, 70, 71};    /* zve64f to zawrs */

bool jm_copy_cpu_data(const char *name, unsigned char *copy)
{
    enum { D = 1 << 3, IMA = 1 << 8 | 1 << 12 | 1 };
    const bool is_model = strcmp(name, "__riscv_cpu_model") == 0;
    if (!is_model && strcmp(name, "__riscv_feature_bits") != 0)
        return false;
    jm_hardware_fact facts[] = {
        {VENDOR, 0}, {ARCHITECTURE, 0}, {IMPLEMENTATION, 0}, {BASE, 0}, {EXTENSIONS, 0}};
    if (!copy || !jm_probe_hardware(facts, FACTS))
        return true;
    const uint64_t model[] = {facts[VENDOR].value, facts[ARCHITECTURE].value,
                              facts[IMPLEMENTATION].value};
    uint64_t features[] = {2, facts[BASE].value & 1 ? IMA : 0, 0}; /* a count, and so many words */
    features[1] |= facts[EXTENSIONS].value & 1 ? D : 0;
    for (size_t bit = 0; bit < sizeof places; bit++)
        features[1 + places[bit] / 64] |= (facts[EXTENSIONS].value >> bit & 1) << places[bit] % 64;
    memcpy(copy, is_model ? model : features, sizeof model);
    return true;
}

#elif defined HAVE_CPU_MODEL && defined __x86_64__

extern unsigned __cpu_model[4];
extern unsigned __cpu_features2[] __attribute__((weak, visibility("hidden")));

bool jm_copy_cpu_data(const char *name, unsigned char *copy)
{
    bool is_model = strcmp(name, "__cpu_model") == 0;
    if (!is_model && (strcmp(name, "__cpu_features2") != 0 || !__cpu_features2))
        return false;
    /* The second grows from one runtime to the next, and only the linker knows which we have. */
    unsigned features_size;
    __asm__("movl $__cpu_features2@SIZE, %0" : "=r"(features_size));
    __builtin_cpu_init();
    if (copy)
        memcpy(copy, is_model ? __cpu_model : __cpu_features2,
               is_model ? sizeof __cpu_model : jm_min(features_size, JM_CPU_DATA_SIZE));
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
