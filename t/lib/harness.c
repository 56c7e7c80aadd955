/* Forks each case and turns the way it ended into a line of TAP. */
#include "harness.h"

#include "backends.h"
#include "check.h"
#include "sandbox.h"
#include "system.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MOST_RUNS = 1024 };

typedef enum outcome { UNFINISHED, PASSED, SKIPPED, FAILED } outcome;

/* In shared memory, because cases close descriptors and forbid writing to files. */
static struct {
    _Atomic outcome outcome;
    char message[2048];
    char context[256];
} * report;

static struct {
    const test_case *test;
    const char *backend; /* NULL if the suite ignores it */
    test_variant variant;
    unsigned needs; /* what would make its predicate hold */
} selected;

/* Only a hang should reach this, even on a busy machine. */
static unsigned hang_seconds(void)
{
    return is_slow() ? 600 : 120;
}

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
    return selected.variant.value;
}

const char *map_path(pid_t process)
{
    static _Thread_local char path[64];
    (void)snprintf(path, sizeof path, "/tmp/perf-%ld.map", (long)process);
    return path;
}

/* It also removes the perf map that the child has left. */
static int status_of(pid_t child)
{
    int status = 0;
    while (waitpid(child, &status, 0) < 0)
        CHECK_INT(errno, EINTR);
    (void)unlink(map_path(child));
    return status;
}

/* Process ids come round again, and another user's process may have left a perf map. */
static bool is_taken(pid_t process, time_t before)
{
    struct stat status;
    return lstat(map_path(process), &status) == 0 && status.st_uid != geteuid() &&
           status.st_mtime < before;
}

pid_t test_fork(void)
{
    for (const time_t before = time(NULL);;) {
        const pid_t child = fork();
        CHECK_SYSTEM(child);
        if (child == 0)
            alarm(hang_seconds());
        if (!is_taken(child ? child : getpid(), before))
            return child;
        if (child == 0)
            _exit(EXIT_SUCCESS);
        (void)waitpid(child, NULL, 0);
    }
}

void test_wait(pid_t child)
{
    const int status = status_of(child);
    if (WIFSIGNALED(status))
        FAIL("a child was killed by signal %d (%s)", WTERMSIG(status), strsignal(WTERMSIG(status)));
    CHECK_INT(WEXITSTATUS(status), 0);
    if (report && report->outcome == SKIPPED)
        _exit(EXIT_SUCCESS);
}

static void explain_failure(int status)
{
    if (report->outcome == FAILED)
        printf("#   %s\n", report->message);
    else if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        printf("#   still running after %u seconds\n", hang_seconds());
    else if (WIFSIGNALED(status))
        printf("#   killed by signal %d (%s)\n", WTERMSIG(status), strsignal(WTERMSIG(status)));
    else
        printf("#   exited with status %d %s the end of the case\n", WEXITSTATUS(status),
               report->outcome == PASSED ? "after" : "before");
    if (*report->context)
        printf("#   context: %s\n", report->context);
}

/* Returns the status of the case's process. */
static int run_selected(void)
{
    memset(report, 0, sizeof *report);
    (void)fflush(stdout);
    const pid_t child = test_fork();
    if (child == 0) {
        need(selected.needs);
        selected.test->run();
        conclude(PASSED);
        exit(EXIT_SUCCESS); /* not _exit: leak checks and coverage happen here */
    }
    return status_of(child);
}

bool test_rehearse(void)
{
    return run_selected() == 0 && report->outcome == PASSED;
}

static bool run_and_report(size_t number)
{
    const int status = run_selected();
    const bool skipped = report->outcome == SKIPPED;
    const bool good = status == 0 && (skipped || report->outcome == PASSED);
    printf("%s %zu - %s", good ? "ok" : "not ok", number, selected.test->name);
    if (selected.backend)
        printf(" [%s]", selected.backend);
    if (selected.variant.name)
        printf(" [%s]", selected.variant.name);
    if (good && skipped)
        printf(" # SKIP %s", report->message);
    printf("\n");
    if (!good)
        explain_failure(status);
    return good;
}

/* A run is a case on one backend in one variant. Returns false past the last. */
static bool select_run(const test_suite *suite, size_t run)
{
    const size_t variants = suite->variant_count ? suite->variant_count : 1;
    const size_t backends = suite->ignores_backend ? 1 : backend_count();
    const size_t test = run / variants / backends, backend = run / variants % backends;
    if (test >= suite->case_count)
        return false;
    backend_select(backend);
    selected.test = &suite->cases[test];
    selected.needs = 0;
    selected.backend = suite->ignores_backend ? NULL : backend_name(backend);
    selected.variant = suite->variant_count ? suite->variants[run % variants] : (test_variant){0};
    return true;
}

/* Each predicate is asked once, since a rehearsal takes time. */
static bool plan_and_run(const test_suite *suite, const char *filter)
{
    struct {
        size_t run;
        unsigned needs;
    } plan[MOST_RUNS];
    size_t count = 0;
    for (size_t run = 0; select_run(suite, run); run++) {
        const test_case *test = selected.test;
        if (!strstr(test->name, filter))
            continue;
        const bool applies = !test->applies || test->applies();
        /* Where a policy takes a backend's names, the cases about them are skipped, not dropped. */
        if (applies || (!system_has(FILE_CODE) && holds_on_full_system(test->applies))) {
            CHECK(count < MOST_RUNS);
            plan[count].run = run;
            plan[count++].needs = applies ? 0 : FILE_CODE;
        }
    }
    printf("1..%zu%s\n", count, count ? "" : " # SKIP no case applies to this build");
    bool all_good = true;
    for (size_t i = 0; i < count; i++) {
        all_good &= select_run(suite, plan[i].run);
        selected.needs = plan[i].needs;
        all_good &= run_and_report(i + 1);
    }
    return all_good;
}

int test_run(const test_suite *suite, const char *filter)
{
    if (strcmp(filter, "--list") == 0) {
        for (size_t i = 0; i < suite->case_count; i++)
            printf("%s\n", suite->cases[i].name);
        return EXIT_SUCCESS;
    }
    bool is_known = false;
    for (size_t i = 0; i < suite->case_count; i++)
        is_known |= strstr(suite->cases[i].name, filter) != NULL;
    if (!is_known) {
        printf("Bail out! no case has '%s' in its name\n", filter);
        return EXIT_FAILURE;
    }
    void *shared = mmap(NULL, sizeof *report, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    CHECK(shared != MAP_FAILED);
    system_survey();
    report = shared;
    return plan_and_run(suite, filter) ? EXIT_SUCCESS : EXIT_FAILURE;
}
