/* Every system call and allocation of the pool, and of the tools that watch it, fails in turn. */
#include "failing/sweep.h"
#include "fixtures/tools/files.h"
#include "lib/symbols.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

static jitmem_pool_options options = {.struct_size = sizeof options};
static unsigned tools;
static jitmem_pool *pool;
static function live[6];
static function *const described = &live[COUNT(live) - 1]; /* no other has details */
static const function *patched;                            /* while a patch is being tried */

static bool patch_is_pending(void)
{
    return strstr(jitmem_last_error(), "until this patch is repeated") != NULL;
}

static void survivors(void)
{
    size_t count = 0, bytes = 0;
    for (const function *each = live; each < live + COUNT(live); each++) {
        count += each->code != NULL;
        bytes += each->code ? each->size : 0;
        if (each->code && each != patched)
            check_function(*each);
    }
    if (described->code)
        CHECK_DESCRIBED(described->code, "described");
    if (pool) {
        CHECK_SIZE(pool_stats(pool).live_functions, count);
        CHECK_SIZE(pool_stats(pool).live_bytes, bytes);
    }
}

static void add(size_t i, size_t size)
{
    if (!live[i].code && STEP(try_add(pool, size, (int)i, &live[i])))
        check_function(live[i]);
}

static void reserve_and_commit(size_t i, size_t size)
{
    const size_t before = pool_stats(pool).open_spans;
    jitmem_span span;
    if (!STEP(jitmem_pool_reserve(pool, 2 * size, &span)))
        return;
    memset(span.write, FILLER, size);
    code_write(span.write, (int)i);
    if (STEP(&live[i] == described
                 ? jitmem_pool_commit_with(pool, &span, size, full_details("described"))
                 : jitmem_pool_commit(pool, &span, size, "function"))) {
        live[i] = (function){span.exec, size, (int)i};
        return;
    }
    CHECK_SIZE(pool_stats(pool).open_spans, before + 1);
    CHECK_NOT_FOUND(span.exec);
    if (&live[i] == described)
        CHECK_POINTER(unwound_at(span.exec), NULL);
}

static void add_with_details(void)
{
    if (HAS_FRAMES)
        reserve_and_commit((size_t)(described - live), 100);
}

/* The old code stays, but for the one failure that no real shortage brings about. */
static int patch_or_keep(function *target)
{
    const int result = try_patch(pool, target, target->value + 100);
    const bool is_lost = result != 0 && patch_is_pending();
    CHECK(!is_lost ||
          (jitmem_pool_strategy(pool) == JITMEM_STRATEGY_FLIP && test_variant_value() != ONCE));
    patched = is_lost ? target : NULL;
    return result;
}

static void patch(size_t i)
{
    if (live[i].code && !patched && STEP(patch_or_keep(&live[i])))
        check_function(live[i]);
}

static void release(size_t i)
{
    if (live[i].code && STEP(jitmem_pool_release(pool, live[i].code)))
        live[i].code = NULL;
}

/* Afterwards the pool has to find out whether its pages are shared. */
static void fork_once(void)
{
    const pid_t child = test_fork();
    if (child == 0)
        _exit(0);
    test_wait(child);
}

static void with_pool(void (*use)(void))
{
    jitmem_mapper *mapper = STEP_MAPPER(.flags = tools);
    if (!mapper)
        return;
    if (STEP(jitmem_pool_new(mapper, &options, &pool)))
        use();
    end_mapper(mapper);
    jitmem_pool_free(pool);
    pool = NULL;
    patched = NULL;
    memset(live, 0, sizeof live);
}

static void use_every_call(void)
{
    add(0, 100);
    reserve_and_commit(1, 200);
    patch(0);
    add(2, 300 * KIB); /* a second chunk */
    add(3, 64);
    release(1);
    release(2);
    (void)STEP(jitmem_pool_trim(pool));
    add(4, 64);
    add_with_details();
}

static void use_across_fork(void)
{
    add(0, 100);
    add(1, 100);
    fork_once();
    patch(0);
    fork_once();
    release(1);
}

/* Pages are copied while the child lives, and put back when it has gone. */
static void use_beside_a_child(void)
{
    add(0, 100);
    add(1, 100);
    add(2, 3 * PAGE);
    const pid_t child = test_fork();
    if (child == 0)
        _exit(raise(SIGSTOP));
    /* A child that is killed in its fork handlers may leave an object in /dev/shm. */
    int status;
    CHECK_INT(waitpid(child, &status, WUNTRACED), child);
    CHECK(WIFSTOPPED(status));
    patch(0);
    release(2);
    add(3, 64);
    (void)STEP(jitmem_pool_trim(pool));
    CHECK_SYSTEM(kill(child, SIGKILL));
    CHECK_INT(waitpid(child, NULL, 0), child);
    patch(1);
    release(0);
}

static void use_briefly(void)
{
    add(0, 100);
    patch(0);
    add(1, 64);
    release(0);
}

static void use_a_view(void)
{
    add(0, 100);
    reserve_and_commit(1, 2 * PAGE);
    fork_once();
    jitmem_span span;
    if (live[0].code && STEP(jitmem_pool_find(pool, live[0].code, &span))) {
        const jitmem_patch patches[] = {{span.exec, span.write, 1}, {span.exec, span.write, 2}};
        (void)STEP(jitmem_pool_patch_many(pool, patches, COUNT(patches)));
    }
    release(1);
    (void)STEP(jitmem_pool_trim(pool));
}

/* Each function is in the files once and whole, or not at all. */
static void use_and_read_files(void)
{
    use_briefly();
    const char *map = tool_file(JITMEM_TOOL_PERFMAP, ".");
    if (map)
        CHECK_SIZE(occurrences(map, "\n"), occurrences(map, " function\n"));
    if (faults_are_harmless() || faults_struck() == 0) {
        CHECK_SIZE(occurrences(map, " function\n"), 2);
        CHECK_SIZE(occurrences(tool_file(JITMEM_TOOL_JITDUMP, "."), "function"), 2);
    }
    add_with_details();
}

/* Names of this length make perf's file move its table. */
static void use_long_names(void)
{
    static char name[4000];
    memset(name, 'n', sizeof name - 1);
    static unsigned char code[9 * KIB]; /* several pages, where they are small */
    memset(code, FILLER, sizeof code);
    code_write(code, 0);
    for (size_t i = 0; i < 2; i++) {
        void *exec = NULL;
        if (STEP(jitmem_pool_add(pool, code, sizeof code, name, &exec)))
            live[i] = (function){exec, sizeof code, 0};
    }
    patch(0);
    add_with_details();
}

static void (*current_use)(void);

static void scenario(void)
{
    with_pool(current_use);
}

static void choose(jitmem_strategy strategy, void (*use)(void))
{
    if (strategy == JITMEM_STRATEGY_DUAL && !dual_can_work())
        test_skip("dual is refused under an emulator");
    options.strategy = strategy;
    current_use = use;
}

static void dual(void)
{
    choose(JITMEM_STRATEGY_DUAL, use_every_call);
    sweep(scenario, survivors);
}

static void dual_after_fork(void)
{
    choose(JITMEM_STRATEGY_DUAL, use_across_fork);
    sweep(scenario, survivors);
}

static void dual_beside_a_child(void)
{
    choose(JITMEM_STRATEGY_DUAL, use_beside_a_child);
    sweep(scenario, survivors);
}

static void perf_beside_a_child(void)
{
    choose(JITMEM_STRATEGY_AUTO, use_beside_a_child);
    tools = JITMEM_TOOL_PERF;
    sweep_first_use(scenario, survivors, 0);
}

/* These two tools leave no memory that can have a second view. */
static void replacing_pages(void)
{
    choose(JITMEM_STRATEGY_AUTO, use_briefly);
    tools = JITMEM_TOOL_PERFMAP | JITMEM_TOOL_GDB;
    sweep_first_use(scenario, survivors, 0);
}

static void dual_with_huge_pages(void)
{
    choose(JITMEM_STRATEGY_DUAL, use_briefly);
    options.flags = JITMEM_POOL_HUGE_PAGES;
    sweep(scenario, survivors);
}

static void with_a_write_view(void)
{
    choose(JITMEM_STRATEGY_DUAL, use_a_view);
    options.flags = JITMEM_POOL_WRITE_VIEW;
    sweep(scenario, survivors);
}

/* A chunk that cannot be unmapped stays with the mapper, and fork must not look for its pool. */
static void fork_after_the_pool(void)
{
    jitmem_mapper *mapper = STEP_MAPPER(.flags = 0);
    jitmem_pool *brief = NULL;
    function added;
    if (mapper && STEP(jitmem_pool_new(mapper, &options, &brief)))
        (void)STEP(try_add(brief, 64, 1, &added));
    jitmem_pool_free(brief);
    fork_once();
    jitmem_mapper_free(mapper);
}

static void a_freed_write_view(void)
{
    choose(JITMEM_STRATEGY_DUAL, NULL);
    options.flags = JITMEM_POOL_WRITE_VIEW;
    sweep(fork_after_the_pool, survivors);
}

static void flip(void)
{
    choose(JITMEM_STRATEGY_FLIP, use_every_call);
    sweep(scenario, survivors);
}

static void flip_under_mdwe(void)
{
    deny_exec_by_mdwe();
    choose(JITMEM_STRATEGY_FLIP, use_briefly);
    sweep(scenario, survivors);
}

static void with_perf_map_and_jitdump(void)
{
    choose(JITMEM_STRATEGY_AUTO, use_and_read_files);
    tools = JITMEM_TOOL_PERFMAP | JITMEM_TOOL_JITDUMP;
    sweep_first_use(scenario, survivors, 0);
}

static void with_perf_and_gdb(void)
{
    choose(JITMEM_STRATEGY_AUTO, use_long_names);
    tools = JITMEM_TOOL_PERF | JITMEM_TOOL_GDB;
    sweep_first_use(scenario, survivors, 0);
}

static const test_case cases[] = {
    CASE_IF(dual, can_be_struck),
    CASE_IF(dual_after_fork, can_be_struck),
    CASE_IF(dual_with_huge_pages, can_be_struck),
    CASE_IF(with_a_write_view, can_be_struck),
    CASE_IF(a_freed_write_view, can_be_struck),
    CASE_IF(flip, can_be_struck),
    CASE_IF(flip_under_mdwe, backend_survives_hardening),
    CASE(with_perf_map_and_jitdump),
    CASE(with_perf_and_gdb),
    CASE_IF(dual_beside_a_child, can_be_struck),
    CASE(perf_beside_a_child),
    CASE(replacing_pages),
};

TEST_MAIN(cases, VARIANTS(fault_modes))
