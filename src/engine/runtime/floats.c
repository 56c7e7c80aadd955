/*
 * Conversions to and from floats of 16 bits, which compilers call and which the process's runtime
 * may be too old to have. Each rounds to the nearest, and ties to even.
 */
#include "engine/runtime/runtime.h"

/* The bits of each format's fraction. */
enum { DOUBLE = 52, HALF = 10, BRAIN = 7 };

typedef union single {
    float value;
    uint32_t bits;
} single;

static uint16_t narrow(double value, int kept)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    const uint64_t one = (uint64_t)1 << DOUBLE, sign = bits >> 63 << 15;
    const uint64_t infinity = (uint64_t)0x7fff >> kept << kept;
    if (value != value)
        return (uint16_t)(sign | infinity | 1U << (kept - 1) | bits % one >> (DOUBLE - kept));
    const int exponent = (int)(bits >> DOUBLE & 0x7ff) - 1023 + (int)(infinity >> (kept + 1));
    const int dropped = DOUBLE - kept + (exponent < 1 ? 1 - exponent : 0);
    if (dropped > DOUBLE + 1)
        return (uint16_t)sign;
    uint64_t digits = one + bits % one;
    digits += ((uint64_t)1 << (dropped - 1)) - 1 + (digits >> dropped & 1);
    /* The leading 1, and a carry from rounding, go into the exponent. */
    const uint64_t size =
        (digits >> dropped) + ((uint64_t)(exponent < 1 ? 0 : exponent - 1) << kept);
    return (uint16_t)(sign | (size < infinity ? size : infinity));
}

/* LLVM up to version 14 passes halves as integers, to and from these two. */

static uint16_t float_to_half_bits(float value)
{
    return narrow(value, HALF);
}

static float half_bits_to_float(uint16_t half)
{
    const uint32_t size = half & 0x7fffU;
    single wide = {.bits = (size << 13) + (size >= 0x7c00 ? 224U << 23 : 112U << 23)};
    if (size < 1U << HALF)
        wide.value = (float)size * 0x1p-24F;
    wide.bits |= (half & 0x8000U) << 16;
    return wide.value;
}

/* The others have them in the low bits of a floating-point register. RISC-V wants ones above. */
static float in_register(uint16_t bits)
{
    return (single){.bits = 0xffff0000 | bits}.value;
}

static float float_to_half(float value)
{
    return in_register(narrow(value, HALF));
}

static float double_to_half(double value)
{
    return in_register(narrow(value, HALF));
}

static float half_to_float(float half)
{
    return half_bits_to_float((uint16_t)(single){half}.bits);
}

static float float_to_brain(float value)
{
    /* Code that flushes denormals to zero would lose them on the way to a double. */
    const uint32_t bits = (single){value}.bits;
    return in_register(
        (uint16_t)(value != value ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16));
}

static float double_to_brain(double value)
{
    return in_register(narrow(value, BRAIN));
}

static float brain_to_float(float brain)
{
    return (single){.bits = (single){brain}.bits << 16}.value;
}

#ifdef __x86_64__

/* LLVM 14 and libgcc 12 have one name for this, and expect the result in different registers. */
typedef struct in_both {
    uint64_t bits;
    float value;
} in_both;

static float (*_Atomic chosen_double_to_half)(double);

static in_both double_to_half_in_both(double value)
{
    const single half = {chosen_double_to_half(value)};
    return (in_both){half.bits & 0xffff, half.value};
}

#endif

static jm_function find_conversion(const char *name)
{
    static const jm_substitute own[] = {{"__gnu_f2h_ieee", (jm_function)float_to_half_bits},
                                        {"__gnu_h2f_ieee", (jm_function)half_bits_to_float},
                                        {"__truncsfhf2", (jm_function)float_to_half},
                                        {"__truncdfhf2", (jm_function)double_to_half},
                                        {"__extendhfsf2", (jm_function)half_to_float},
                                        {"__truncsfbf2", (jm_function)float_to_brain},
                                        {"__truncdfbf2", (jm_function)double_to_brain},
                                        {"__extendbfsf2", (jm_function)brain_to_float},
                                        {NULL, NULL}};
    return jm_substitute_find(own, name);
}

uintptr_t jm_floats_supply(const char *name, uintptr_t found)
{
    const uintptr_t chosen = found ? found : (uintptr_t)find_conversion(name);
#ifdef __x86_64__
    if (strcmp(name, "__truncdfhf2") == 0 && (!found || found == jm_runtime_symbol(name))) {
        if (found || !chosen_double_to_half) /* libgcc's also follows the rounding mode */
            chosen_double_to_half = (float (*)(double))chosen;
        return (uintptr_t)double_to_half_in_both;
    }
#endif
    return chosen;
}
