/* The tools beside a host that cancels threads, and that opens the tools' files itself. */
#include "fixtures/tools/files.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

static jitmem_pool *new_watched_pool(unsigned tool)
{
    jitmem_mapper *mapper = NEW_MAPPER(.flags = tool);
    jitmem_pool *pool = new_default_pool(mapper);
    jitmem_mapper_free(mapper);
    return pool;
}

static void *add_while_cancelled(void *unused)
{
    CHECK_INT(pthread_cancel(pthread_self()), 0);
    jitmem_pool *pool = new_watched_pool(JITMEM_TOOL_PERF | JITMEM_TOOL_JITDUMP);
    add_named(pool, "function");
    jitmem_pool_free(pool);
    CHECK_INT(pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &(int){0}), 0);
    return unused;
}

/* Many processes, because glibc's mkdtemp is a cancellation point only once in 25 times. */
SCRATCH_CASE(a_pending_cancellation_stays_pending)
{
    for (size_t round = 0; round < affordable(is_sanitized() ? 10 : 100); round++) {
        const pid_t child = test_fork();
        if (child == 0) {
            pthread_t thread;
            void *result = &result;
            CHECK_INT(pthread_create(&thread, NULL, add_while_cancelled, NULL), 0);
            CHECK_INT(pthread_join(thread, &result), 0);
            CHECK_POINTER(result, NULL);
            _exit(0);
        }
        test_wait(child);
    }
}

SCRATCH_CASE(the_hosts_descriptor_of_the_perf_map_is_left_alone)
{
    const descriptor_set before = descriptors_now();
    jitmem_pool *pool = new_watched_pool(JITMEM_TOOL_PERFMAP);
    add_named(pool, "first");
    int opened[DESCRIPTOR_RANGE];
    const size_t count = descriptors_since(&before, opened);
    CHECK_AT_LEAST(count, 1);
    const int own = open(map_path(getpid()), O_RDONLY);
    CHECK_SYSTEM(own);
    for (size_t i = 0; i < count; i++)
        CHECK_SYSTEM(dup2(own, opened[i]));
    add_named(pool, "second");
    CHECK_SIZE(occurrences(map_path(getpid()), "second"), 1);
    jitmem_pool_free(pool);
}

static const test_case cases[] = {
    CASE(a_pending_cancellation_stays_pending),
    CASE(the_hosts_descriptor_of_the_perf_map_is_left_alone),
};

TEST_MAIN(cases)
