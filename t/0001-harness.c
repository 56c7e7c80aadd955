/* The harness must notice every way in which a case can go wrong. */
#include "lib/test.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void passes(void)
{
    CHECK_SIZE(test_variant_value(), 7);
}

static void fails(void)
{
    CHECK_INT(1 + 1, 3);
}

static void skips(void)
{
    test_skip("a reason");
}

static void crashes(void)
{
    CHECK_SYSTEM(raise(SIGKILL));
}

static void hangs(void)
{
    CHECK(alarm(0) > 0);
    CHECK_SYSTEM(raise(SIGALRM));
}

static void exits(void)
{
    _exit(0);
}

/* What the suite prints, with a bar for each end of a line. */
static const char *output_of(test_suite suite, const char *filter, int status)
{
    FILE *file = tmpfile();
    CHECK(file != NULL);
    const pid_t child = test_fork();
    if (child == 0) {
        CHECK_SYSTEM(dup2(fileno(file), STDOUT_FILENO));
        const int seen = test_run(&suite, filter);
        _exit(fflush(stdout) != 0 || seen != status);
    }
    test_wait(child);
    static char output[1024];
    memset(output, 0, sizeof output);
    CHECK_SYSTEM(pread(fileno(file), output, sizeof output - 1, 0));
    CHECK_SYSTEM(fclose(file));
    for (char *end; (end = strchr(output, '\n'));)
        *end = '|';
    return output;
}

static void check_output(const char *filter, int status, const char *expected)
{
    static const test_case inner[] = {CASE(passes),  CASE(fails), CASE(skips),
                                      CASE(crashes), CASE(hangs), CASE(exits)};
    static const test_variant variants[] = {{"seven", 7}};
    const test_suite suite = {inner, COUNT(inner), variants, COUNT(variants), true};
    CHECK_CONTAINS(output_of(suite, filter, status), expected);
}

static void good_endings_are_ok(void)
{
    check_output("pass", EXIT_SUCCESS, "1..1|ok 1 - passes [seven]|");
    check_output("skip", EXIT_SUCCESS, "1..1|ok 1 - skips [seven] # SKIP a reason|");
}

static void bad_endings_are_not_ok(void)
{
    check_output("fail", EXIT_FAILURE, "1 + 1 is 2, expected 3");
    check_output("crash", EXIT_FAILURE, "not ok 1 - crashes [seven]|#   killed by signal 9");
    check_output("hang", EXIT_FAILURE, "not ok 1 - hangs [seven]|#   still running");
    check_output("exit", EXIT_FAILURE, "not ok 1 - exits");
    check_output("no such case", EXIT_FAILURE, "Bail out!");
}

static bool on_seven(void)
{
    return test_variant_value() == 7;
}

static bool never(void)
{
    return false;
}

static const test_variant two_variants[] = {{"six", 6}, {"seven", 7}};

static void what_does_not_apply_is_not_planned(void)
{
    static const test_case inner[] = {CASE_IF(fails, never), CASE_IF(passes, on_seven),
                                      CASE_IF(skips, on_seven)};
    const test_suite suite = {inner, COUNT(inner), two_variants, COUNT(two_variants), true};
    CHECK_STRING(output_of(suite, "", EXIT_SUCCESS),
                 "1..2|ok 1 - passes [seven]|ok 2 - skips [seven] # SKIP a reason|");
    CHECK_STRING(output_of(suite, "fails", EXIT_SUCCESS),
                 "1..0 # SKIP no case applies to this build|");
    CHECK_STRING(output_of(suite, "--list", EXIT_SUCCESS), "fails|passes|skips|");
}

static bool on_last_backend(void)
{
    return strcmp(jitmem_backend(), backend_name(backend_count() - 1)) == 0;
}

static void a_predicate_sees_the_backend(void)
{
    static const test_case inner[] = {CASE_IF(skips, on_last_backend)};
    const test_suite suite = {.cases = inner, .case_count = COUNT(inner)};
    char expected[64];
    (void)snprintf(expected, sizeof expected, "1..1|ok 1 - skips [%s] # SKIP a reason|",
                   backend_name(backend_count() - 1));
    CHECK_STRING(output_of(suite, "", EXIT_SUCCESS), expected);
}

static void a_rehearsal_is_silent_and_tells_whether_the_case_passed(void)
{
    static const test_case inner[] = {CASE_IF(crashes, test_rehearse),
                                      CASE_IF(passes, test_rehearse), CASE_IF(skips, test_rehearse),
                                      CASE_IF(exits, test_rehearse)};
    const test_suite suite = {inner, COUNT(inner), two_variants, COUNT(two_variants), true};
    CHECK_STRING(output_of(suite, "", EXIT_SUCCESS), "1..1|ok 1 - passes [seven]|");
}

static const test_case cases[] = {
    CASE(good_endings_are_ok),
    CASE(bad_endings_are_not_ok),
    CASE(what_does_not_apply_is_not_planned),
    CASE(a_predicate_sees_the_backend),
    CASE(a_rehearsal_is_silent_and_tells_whether_the_case_passed),
};

TEST_MAIN(cases, .ignores_backend = true)
