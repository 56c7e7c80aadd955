// Throws an exception and catches it one frame up.
#include "throw.h"

[[gnu::noinline]] static void throw_value(int value)
{
    throw value;
}

int throw_and_catch(int value)
{
    try {
        throw_value(value);
    } catch (int caught) {
        return caught;
    }
    return -1;
}
