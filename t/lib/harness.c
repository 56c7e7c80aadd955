/* Forks each case and turns the way it ended into a line of TAP. */
#include "harness.h"

#include "backends.h"
#include "check.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* Only a hang should reach this, even under an emulator on a busy machine. */
enum { HANG_SECONDS = 120 };

typedef enum outcome { UNFINISHED, PASSED, SKIPPED, FAILED } outcome;

/* In shared memory, because cases close descriptors and forbid writing to files. */
static struct {
    _Atomic outcome outcome;
    char message[2048];
    char context[256];
} * report;

static unsigned variant_value;

/* The first verdict stands: later ones are usually its consequences. */
static bool conclude(outcome verdict)
{
    outcome expected = UNFINISHED;
    return atomic_compare_exchange_strong(&report->outcome, &expected, verdict);
}

void test_fail(const char *file, int line, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (!report)
        (void)fprintf(stderr, "%s:%d: %s\n", file, line, text);
    else if (conclude(FAILED))
        (void)snprintf(report->message, sizeof report->message, "%s:%d: %s", file, line, text);
    _exit(EXIT_FAILURE);
}

void test_skip(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!report)
        (void)vfprintf(stderr, format, arguments);
    else if (conclude(SKIPPED))
        (void)vsnprintf(report->message, sizeof report->message, format, arguments);
    va_end(arguments);
    _exit(EXIT_SUCCESS);
}

void test_context(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (report)
        (void)vsnprintf(report->context, sizeof report->context, format, arguments);
    va_end(arguments);
}

unsigned test_variant_value(void)
{
    return variant_value;
}

pid_t test_fork(void)
{
    const pid_t child = fork();
    CHECK_SYSTEM(child);
    if (child == 0)
        alarm(HANG_SECONDS);
    return child;
}

static int status_of(pid_t child)
{
    int status = 0;
    while (waitpid(child, &status, 0) < 0)
        CHECK_INT(errno, EINTR);
    return status;
}

void test_wait(pid_t child)
{
    const int status = status_of(child);
    if (WIFSIGNALED(status))
        FAIL("a child was killed by signal %d (%s)", WTERMSIG(status), strsignal(WTERMSIG(status)));
    CHECK_INT(WEXITSTATUS(status), 0);
}

static void explain_failure(int status)
{
    if (report->outcome == FAILED)
        printf("#   %s\n", report->message);
    else if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        printf("#   still running after %d seconds\n", HANG_SECONDS);
    else if (WIFSIGNALED(status))
        printf("#   killed by signal %d (%s)\n", WTERMSIG(status), strsignal(WTERMSIG(status)));
    else
        printf("#   exited with status %d %s the end of the case\n", WEXITSTATUS(status),
               report->outcome == PASSED ? "after" : "before");
    if (*report->context)
        printf("#   context: %s\n", report->context);
}

static bool run_case(const test_case *test, size_t number, const char *backend, const char *variant)
{
    memset(report, 0, sizeof *report);
    (void)fflush(stdout);
    const pid_t child = test_fork();
    if (child == 0) {
        test->run();
        conclude(PASSED);
        exit(EXIT_SUCCESS); /* not _exit: leak checks and coverage happen here */
    }
    const int status = status_of(child);
    const bool skipped = report->outcome == SKIPPED;
    const bool good = status == 0 && (skipped || report->outcome == PASSED);
    printf("%s %zu - %s", good ? "ok" : "not ok", number, test->name);
    if (backend)
        printf(" [%s]", backend);
    if (variant)
        printf(" [%s]", variant);
    if (good && skipped)
        printf(" # SKIP %s", report->message);
    printf("\n");
    if (!good)
        explain_failure(status);
    return good;
}

/* Counts the runs that apply; with all_good, makes them too. */
static size_t visit_runs(const test_suite *suite, const char *filter, bool *all_good)
{
    static const test_variant plain = {NULL, 0};
    const test_variant *variants = suite->variant_count ? suite->variants : &plain;
    const size_t variant_count = suite->variant_count ? suite->variant_count : 1;
    const size_t runs = variant_count * (suite->ignores_backend ? 1 : backend_count());
    size_t number = 0;
    for (const test_case *test = suite->cases; test < suite->cases + suite->case_count; test++) {
        for (size_t run = 0; run < runs && strstr(test->name, filter); run++) {
            const size_t backend = run / variant_count;
            const test_variant *variant = &variants[run % variant_count];
            backend_select(backend);
            variant_value = variant->value;
            if (test->applies && !test->applies())
                continue;
            number++;
            if (all_good)
                *all_good &=
                    run_case(test, number, suite->ignores_backend ? NULL : backend_name(backend),
                             variant->name);
        }
    }
    return number;
}

int test_run(const test_suite *suite, const char *filter)
{
    bool is_known = false;
    for (size_t i = 0; i < suite->case_count; i++)
        is_known |= strstr(suite->cases[i].name, filter) != NULL;
    if (!is_known) {
        printf("Bail out! no case has '%s' in its name\n", filter);
        return EXIT_FAILURE;
    }
    void *shared = mmap(NULL, sizeof *report, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    CHECK(shared != MAP_FAILED);
    report = shared;

    const size_t planned = visit_runs(suite, filter, NULL);
    printf("1..%zu%s\n", planned, planned ? "" : " # SKIP no case applies to this build");
    bool all_good = true;
    visit_runs(suite, filter, &all_good);
    return all_good ? EXIT_SUCCESS : EXIT_FAILURE;
}
