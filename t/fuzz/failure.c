/* Stands in for the tests' harness. A failed check aborts, so that libFuzzer saves the input. */
#include "lib/check.h"
#include "lib/system.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void test_fail(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s:%d: ", file, line);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

void test_skip(const char *format, ...)
{
    FAIL("the fuzzer cannot run here: %s", format);
}

unsigned test_variant_value(void)
{
    return 0;
}

void test_context(const char *format, ...)
{
    (void)format;
}

/* The fuzzers take the system to lack nothing, and fail where it does. */
bool system_has(unsigned abilities)
{
    (void)abilities;
    return true;
}

void need(unsigned abilities)
{
    (void)abilities;
}
