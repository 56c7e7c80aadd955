/*
 * Runs a table of cases and prints TAP. Each case gets a process of its own for every backend and
 * variant, so it may change limits and policies freely. It ends at its first failed check.
 *
 *     t/0110-protect.t [WORD]    runs the cases whose names contain WORD
 *     t/0110-protect.t --list    prints the names of all cases
 */
#ifndef TEST_HARNESS_H
#define TEST_HARNESS_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#define COUNT(array) (sizeof(array) / sizeof(__typeof__(*(array))))
#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))

typedef struct test_case {
    const char *name;
    void (*run)(void);
    bool (*applies)(void); /* to the selected backend and variant; NULL is always */
} test_case;

/* A second axis beside the backends. The running case gets the value from test_variant_value. */
typedef struct test_variant {
    const char *name;
    unsigned value;
} test_variant;

typedef struct test_suite {
    const test_case *cases;
    size_t case_count;
    const test_variant *variants;
    size_t variant_count;
    bool ignores_backend; /* run each case once */
} test_suite;

// clang-format off
#define CASE(function) {#function, function, NULL}
/* Where the case has no meaning it is left out of the plan. A skip is for what is missing. */
#define CASE_IF(function, applies) {#function, function, applies}
// clang-format on
#define VARIANTS(table) .variants = (table), .variant_count = COUNT(table)

/* Defines main. The arguments are the table of cases, then any other fields of test_suite. */
#define TEST_MAIN(...) TEST_MAIN_WITH(__VA_ARGS__, )
#define TEST_MAIN_WITH(table, ...)                                                                 \
    int main(int argc, char **argv)                                                                \
    {                                                                                              \
        const test_suite suite = {.cases = (table), .case_count = COUNT(table), __VA_ARGS__};      \
        return test_run(&suite, argc > 1 ? argv[1] : "");                                          \
    }

/* Returns the exit status of the program. */
int test_run(const test_suite *suite, const char *filter);

unsigned test_variant_value(void);

/* For a predicate of CASE_IF: runs its case without a line of TAP, and says whether it passed. */
bool test_rehearse(void);

/* These work from any thread or child of a case, and need no descriptor. */
_Noreturn void test_fail(const char *file, int line, const char *format, ...) PRINTF_LIKE(3, 4);
_Noreturn void test_skip(const char *format, ...) PRINTF_LIKE(1, 2);

/* Says what the case is doing. The latest text is shown if it fails or crashes. */
void test_context(const char *format, ...) PRINTF_LIKE(1, 2);

/* Like fork, but the child cannot hang for ever. It ends with _exit(0). */
pid_t test_fork(void);

/* The perf map of a process. test_wait removes it. */
const char *map_path(pid_t process);

/* Fails unless the child ends well. If it has skipped the case, that ends here too. */
void test_wait(pid_t child);

#endif
