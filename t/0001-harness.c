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

static void check_output(const char *filter, int status, const char *expected)
{
    static const test_case inner[] = {CASE(passes),  CASE(fails), CASE(skips),
                                      CASE(crashes), CASE(hangs), CASE(exits)};
    static const test_variant variants[] = {{"seven", 7}};
    const test_suite suite = {inner, COUNT(inner), variants, COUNT(variants), true};
    FILE *file = tmpfile();
    CHECK(file != NULL);
    const pid_t child = test_fork();
    if (child == 0) {
        CHECK_SYSTEM(dup2(fileno(file), STDOUT_FILENO));
        const int seen = test_run(&suite, filter);
        _exit(fflush(stdout) != 0 || seen != status);
    }
    test_wait(child);
    char output[1024] = "";
    CHECK_SYSTEM(pread(fileno(file), output, sizeof output - 1, 0));
    CHECK_SYSTEM(fclose(file));
    for (char *end; (end = strchr(output, '\n'));)
        *end = '|';
    CHECK_CONTAINS(output, expected);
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

static const test_case cases[] = {
    CASE(good_endings_are_ok),
    CASE(bad_endings_are_not_ok),
};

TEST_MAIN(cases, .ignores_backend = true)
