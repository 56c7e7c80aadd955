/* The loop over a scenario's calls, and what is checked after each step and each run. */
#include "sweep.h"

#include "../fixtures/tools/files.h"
#include "os/output.h"
#include "tools/tools.h"

#include <glob.h>
#include <stdio.h>
#ifdef __linux__
#include <sys/mount.h>
#endif

#define UNTOUCHED "no call has failed"

const test_variant fault_modes[5] = {{"once", ONCE},
                                     {"same call again", SAME_CALL_AGAIN},
                                     {"from then on", FROM_THEN_ON},
                                     {"EINTR", INTERRUPTED},
                                     {"short count", SHORT_COUNT}};

static void (*current_scenario)(void);
static void (*check_survivors)(void);
static size_t nth, struck_before_step, blocks_allowed;
static bool *was_struck; /* shared, for a run in a child */
static bool is_rehearsal;

bool faults_are_harmless(void)
{
    return test_variant_value() == INTERRUPTED || test_variant_value() == SHORT_COUNT;
}

const char *sweep_name(void)
{
    static char name[32];
    if (!*name)
        (void)snprintf(name, sizeof name, "failing-%ld-", (long)getpid());
    return name;
}

void step_begin(void)
{
    jitmem_set_error(UNTOUCHED);
    struck_before_step = faults_struck();
    errno = EDOM;
}

bool step_end(CHECK_SITE, int result)
{
    const int errno_after = errno;
    const char *message = jitmem_last_error();
    if (result == 0) {
        if (errno_after != EDOM)
            test_fail(file, line, "%s succeeded, and changed errno to %d", text, errno_after);
        check_string(file, line, text, message, UNTOUCHED);
    } else {
        /* The stand-ins' own errors, and that of a file size limit that cannot be read. */
        const bool is_due = result == -ENOMEM || result == -EMFILE || result == -ENOSPC ||
                            result == -EFBIG || result == -EPERM || result == -EACCES;
        if (!is_due || faults_are_harmless() || faults_struck() == struck_before_step ||
            strcmp(message, UNTOUCHED) == 0 || !*message)
            test_fail(file, line, "%s gave %d, \"%s\", after %zu faults", text, result, message,
                      faults_struck() - struck_before_step);
        check_survivors();
    }
    return result == 0;
}

bool step_may_repeat(void)
{
    if (test_variant_value() == FROM_THEN_ON)
        return false;
    faults_stop();
    step_begin();
    return true;
}

jitmem_mapper *step_mapper(jitmem_mapper_options options)
{
    jitmem_mapper *mapper = NULL;
    options.struct_size = sizeof options;
    const bool is_made = STEP(jitmem_mapper_new(sweep_name(), &options, &mapper));
    CHECK_INT(mapper != NULL, is_made);
    return mapper;
}

void end_mapper(jitmem_mapper *mapper)
{
    check_survivors();
    if (faults_are_harmless() || faults_struck() == 0) {
        CHECK_SIZE(stats_of(mapper).tool_failures, 0);
        if (backend_has_names() && !tool_file(JITMEM_TOOL_PERFMAP, NULL))
            CHECK_SIZE(stats_of(mapper).unnamed_blocks, 0);
    }
    CHECK_KEEPS_ERRNO(jitmem_mapper_free(mapper));
}

/* What the kernel refused to take back goes with the next mapper. */
static void recover(void)
{
    jitmem_mapper *mapper = NEW_MAPPER(.flags = backend_has_names() ? JITMEM_REQUIRE_NAME : 0);
    new_function(mapper, 1);
    jm_tools_end();
    jitmem_mapper_free(mapper);
}

static void check_shm_is_empty(void)
{
    char pattern[64];
    glob_t found;
    (void)snprintf(pattern, sizeof pattern, "/dev/shm/%s*", sweep_name());
    if (glob(pattern, 0, NULL, &found) == 0)
        FAIL("%s is left", found.gl_pathv[0]);
}

static void run(void)
{
    const holdings before = holdings_now();
    const descriptor_set descriptors = descriptors_now();
    faults_start((fault_mode)test_variant_value(), nth);
    current_scenario();
    *was_struck = faults_struck() > 0;
    faults_stop();
    recover();

    int opened[DESCRIPTOR_RANGE];
    size_t lost = descriptors_since(&descriptors, opened);
    CHECK_AT_MOST(lost, fstats_struck());
    while (lost > 0)
        CHECK_SYSTEM(close(opened[--lost]));
    CHECK_AT_MOST(holdings_now().heap_blocks - before.heap_blocks, blocks_allowed);
    CHECK_SIZE(holdings_now().mapped_bytes, before.mapped_bytes);
    CHECK_SIZE(mapping_count(sweep_name()), 0);
    check_shm_is_empty();
}

/* On a disk, removing the directories would take most of the time. */
static void run_in_child(void)
{
    char unused[JM_PATH_SIZE];
    const bool runs_code = system_has(FILE_CODE) && jm_directory_check("/dev/shm", unused) == 0;
    in_scratch_under(runs_code ? "/dev/shm" : "/tmp", run);
}

static void share_was_struck(void)
{
    if (!was_struck)
        was_struck =
            mmap(NULL, sizeof *was_struck, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    CHECK(was_struck != MAP_FAILED);
}

/* A rehearsal that goes wrong keeps the case in the plan, where it will say why. */
bool can_be_struck(void)
{
    if (!faults_are_harmless())
        return true;
    share_was_struck();
    is_rehearsal = true;
    const bool has_passed = test_rehearse();
    is_rehearsal = false;
    return !has_passed || *was_struck;
}

static void begin(void (*scenario)(void), void (*survivors)(void), size_t kept_blocks)
{
#ifndef __linux__
    test_skip("the stand-ins are written for Linux's calls");
#endif
    if (backend_is("anon"))
        need(ANONYMOUS_CODE);
    current_scenario = scenario;
    check_survivors = survivors;
    blocks_allowed = kept_blocks;
    share_was_struck();
    sweep_name();
}

static void for_every_call(void (*run_once)(void), size_t stride)
{
    for (nth = 1;; nth += stride) {
        test_context("failing call %zu", nth);
        run_once();
        if (is_rehearsal)
            return;
        if (!*was_struck)
            break;
    }
    if (nth == 1)
        FAIL("the scenario makes no call that can fail in this way; see can_be_struck");
}

/* Where runs are slow, a sample of them has to do. */
enum { SAMPLE_STRIDE = 7 };

void sweep(void (*scenario)(void), void (*survivors)(void))
{
    begin(scenario, survivors, SIZE_MAX);
    run(); /* without a fault, for what the process keeps */
    blocks_allowed = 0;
    for_every_call(run, is_slow() ? SAMPLE_STRIDE : 1);
}

void sweep_first_use(void (*scenario)(void), void (*survivors)(void), size_t kept_blocks)
{
    begin(scenario, survivors, kept_blocks);
    for_every_call(run_in_child, is_slow() || is_sanitized() ? SAMPLE_STRIDE : 1);
}

void run_long_scenario(void (*scenario)(void), void (*survivors)(void))
{
    begin(scenario, survivors, 0);
    run_in_child();
    CHECK(*was_struck);
}

/* An empty file system hides the directory above the file's, because its own may be missing. */
void pretend_setting(const char *path, const char *text)
{
    private_shm(256 * MIB);
    char directory[128];
    (void)snprintf(directory, sizeof directory, "%s", path);
    char *last = strrchr(directory, '/');
    *last = '\0';
    char *before = strrchr(directory, '/');
    *before = '\0';
#ifdef __linux__
    if (mount("tmpfs", directory, "tmpfs", 0, NULL) != 0)
        test_skip("cannot mount over %s: %s", directory, strerror(errno));
#endif
    *before = '/';
    CHECK_SYSTEM(mkdir(directory, 0700));
    FILE *file = fopen(path, "w");
    CHECK(file != NULL);
    CHECK_SYSTEM(fputs(text, file));
    CHECK_SYSTEM(fclose(file));
}

void pretend_strict_overcommit(void)
{
    pretend_setting("/proc/sys/vm/overcommit_memory", "2\n");
}
