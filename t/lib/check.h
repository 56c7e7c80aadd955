/* Assertions. Each evaluates its arguments once, and ends the case showing seen and expected. */
#ifndef TEST_CHECK_H
#define TEST_CHECK_H

#include "harness.h"

#include <errno.h>
#include <stdint.h>

#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))

#define CHECK_WITH(function, seen, ...) function(__FILE__, __LINE__, #seen, seen, __VA_ARGS__)
#define CHECK_INT(seen, expected) CHECK_WITH(check_int, seen, expected)
#define CHECK_SIZE(seen, expected) CHECK_WITH(check_size, seen, expected)
#define CHECK_AT_MOST(seen, most) CHECK_WITH(check_range, seen, 0, most)
#define CHECK_AT_LEAST(seen, least) CHECK_WITH(check_range, seen, least, SIZE_MAX)
#define CHECK_POINTER(seen, expected) CHECK_WITH(check_pointer, seen, expected)
#define CHECK_STRING(seen, expected) CHECK_WITH(check_string, seen, expected)
#define CHECK_CONTAINS(seen, part) CHECK_WITH(check_contains, seen, part)
#define CHECK_FILLED(seen, size, byte) CHECK_WITH(check_filled, seen, size, byte)

/* For calls of the library. A failure must come with a message. */
#define CHECK_OK(call) CHECK_WITH(check_result, call, 0)
#define CHECK_RESULT(call, expected) CHECK_WITH(check_result, call, expected)

/* The expression must leave errno alone. */
#define CHECK_KEEPS_ERRNO(...)                                                                     \
    (errno = EDOM, (void)(__VA_ARGS__),                                                            \
     check_int(__FILE__, __LINE__, "errno after " #__VA_ARGS__, errno, EDOM))

/* For calls that return -1 and set errno. */
#define CHECK_SYSTEM(call) check_system(__FILE__, __LINE__, #call, call)

#define CHECK_SITE const char *file, int line, const char *text
void check_int(CHECK_SITE, intmax_t seen, intmax_t expected);
void check_size(CHECK_SITE, size_t seen, size_t expected);
void check_range(CHECK_SITE, size_t seen, size_t least, size_t most);
void check_pointer(CHECK_SITE, const void *seen, const void *expected);
void check_string(CHECK_SITE, const char *seen, const char *expected);
void check_contains(CHECK_SITE, const char *seen, const char *part);
void check_filled(CHECK_SITE, const void *seen, size_t size, unsigned char byte);
void check_result(CHECK_SITE, int seen, int expected);
void check_system(CHECK_SITE, intmax_t result);

#endif
