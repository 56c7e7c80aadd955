/* The conversions for floats of 16 bits that the engine supplies, at every value and every tie. */
#include "lib/engines.h"

#include <math.h>
#include <string.h>

/* As in floats.c. */
typedef struct conversions {
    uint16_t (*float_to_half)(float);
    float (*half_to_float)(uint16_t);
    float (*double_to_half)(double), (*float_to_brain)(float), (*double_to_brain)(double);
    float (*to_half_register)(float), (*from_half_register)(float), (*from_brain_register)(float);
} conversions;

static const conversions *own;

static unsigned low_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits & 0xffff;
}

static float with_low_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &(uint32_t){0xffff0000 | bits}, sizeof value);
    return value;
}

/* By the format's definition. The pattern of infinity gives the next power of two. */
static double value_of(unsigned bits, int fraction)
{
    const int exponent = (int)bits >> fraction, bias = (1 << (14 - fraction)) - 1;
    const unsigned digits = bits % (1U << fraction) + (exponent ? 1U << fraction : 0);
    return ldexp(digits, (exponent ? exponent : 1) - bias - fraction);
}

static unsigned from_float(double value, int fraction)
{
    return fraction == 10 ? own->float_to_half((float)value)
                          : low_bits(own->float_to_brain((float)value));
}

static unsigned from_float_to_register(double value, int fraction)
{
    (void)fraction;
    return low_bits(own->to_half_register((float)value));
}

static unsigned from_double(double value, int fraction)
{
    return low_bits(fraction == 10 ? own->double_to_half(value) : own->double_to_brain(value));
}

static void check_format(unsigned (*narrow)(double, int), int fraction)
{
    const unsigned infinity = 0x7fffU >> fraction << fraction;
    const double nudge = narrow == from_double ? 0x1p-30 : 0x1p-10;
    for (unsigned bits = 0; bits < infinity; bits++) {
        const double value = value_of(bits, fraction), gap = value_of(bits + 1, fraction) - value;
        CHECK_INT(narrow(value, fraction), bits);
        CHECK_INT(narrow(-value, fraction), bits | 0x8000);
        CHECK_INT(narrow(value + gap * (0.5 - nudge), fraction), bits);
        CHECK_INT(narrow(value + gap * 0.5, fraction), bits + bits % 2);
        CHECK_INT(narrow(value + gap * (0.5 + nudge), fraction), bits + 1);
    }
    CHECK_INT(narrow(INFINITY, fraction), infinity);
    CHECK_INT(narrow(3.4e38, fraction), infinity);
    CHECK_INT(narrow(1e-45, fraction), 0);
    CHECK((narrow(NAN, fraction) & 0x7fff) > infinity);
}

static void each_rounds_to_the_nearest_and_ties_to_even(void)
{
    jitmem_engine *engine = LOAD("floats.o", .flags = JITMEM_ENGINE_NO_PROCESS);
    own = address_of(engine, "conversions");
    for (int fraction = 7; fraction <= 10; fraction += 3) {
        check_format(from_float, fraction);
        check_format(from_double, fraction);
    }
    check_format(from_float_to_register, 10);
    for (uint16_t bits = 0; bits < 0x7f80; bits++)
        CHECK(own->from_brain_register(with_low_bits(bits)) == value_of(bits, 7));
    for (uint16_t bits = 0; bits < 0x7c00; bits++) {
        CHECK(own->from_half_register(with_low_bits(bits)) == value_of(bits, 10));
        CHECK(own->half_to_float(bits) == value_of(bits, 10));
        CHECK(own->half_to_float(bits | 0x8000) == -value_of(bits, 10));
    }
    CHECK(own->half_to_float(0xfc00) == -INFINITY && isnan(own->half_to_float(0x7e00)));
    finish(engine);
}

static const test_case cases[] = {CASE(each_rounds_to_the_nearest_and_ties_to_even)};

TEST_MAIN(cases, VARIANTS(placements))
