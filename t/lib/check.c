/* The comparisons and messages behind the assertions. */
#include "check.h"

#include "backends.h"
#include "system.h"

#include <errno.h>
#include <jitmem.h>
#include <string.h>

void check_int(CHECK_SITE, intmax_t seen, intmax_t expected)
{
    if (seen != expected)
        test_fail(file, line, "%s is %jd, expected %jd", text, seen, expected);
}

void check_size(CHECK_SITE, size_t seen, size_t expected)
{
    if (seen != expected)
        test_fail(file, line, "%s is %zu, expected %zu", text, seen, expected);
}

void check_range(CHECK_SITE, size_t seen, size_t least, size_t most)
{
    if (seen < least)
        test_fail(file, line, "%s is %zu, expected at least %zu", text, seen, least);
    if (seen > most)
        test_fail(file, line, "%s is %zu, expected at most %zu", text, seen, most);
}

void check_pointer(CHECK_SITE, const void *seen, const void *expected)
{
    if (seen != expected)
        test_fail(file, line, "%s is %p, expected %p", text, seen, expected);
}

void check_string(CHECK_SITE, const char *seen, const char *expected)
{
    if (!seen || strcmp(seen, expected) != 0)
        test_fail(file, line, "%s is '%s', expected '%s'", text, seen ? seen : "NULL", expected);
}

void check_contains(CHECK_SITE, const char *seen, const char *part)
{
    if (!seen || !strstr(seen, part))
        test_fail(file, line, "%s is '%s', expected '%s' in it", text, seen ? seen : "NULL", part);
}

void check_filled(CHECK_SITE, const void *seen, size_t size, unsigned char byte)
{
    const unsigned char *bytes = seen;
    /* Comparing the range with itself, shifted by one, is as fast as memcmp is. */
    if (size == 0 || (bytes[0] == byte && memcmp(bytes, bytes + 1, size - 1) == 0))
        return;
    size_t at = 0;
    while (at < size - 1 && bytes[at] == byte)
        at++;
    test_fail(file, line, "byte %zu of %s is %#x, expected %#x", at, text, bytes[at], byte);
}

void check_result(CHECK_SITE, int seen, int expected)
{
    if (seen != expected)
        test_fail(file, line, "%s gave %d (%s), expected %d; last error: %s", text, seen,
                  strerror(-seen), expected, jitmem_last_error());
    if (seen != 0 && !*jitmem_last_error())
        test_fail(file, line, "%s failed without a message", text);
}

void check_system(CHECK_SITE, intmax_t result)
{
    if (result < 0)
        test_fail(file, line, "%s failed: %s", text, strerror(errno));
}
