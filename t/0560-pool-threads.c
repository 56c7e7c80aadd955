/* One pool under many threads, and forks in the midst of them. */
#include "lib/pools.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

enum { THREADS = 4, HELD = 32, MAILBOXES = 16 };

static jitmem_pool *pool;
static pthread_t threads[THREADS];
static atomic_bool stop;
static atomic_int next_value;
static atomic_uint progress;

static void start_threads(size_t count, void *(*body)(void *), void *argument)
{
    for (size_t i = 0; i < count; i++)
        CHECK_INT(pthread_create(&threads[i], NULL, body, argument), 0);
}

static void stop_threads(size_t count)
{
    stop = true;
    for (size_t i = 0; i < count; i++)
        CHECK_INT(pthread_join(threads[i], NULL), 0);
}

static void await_progress(size_t steps)
{
    for (const unsigned from = progress; progress - from < steps;)
        sched_yield();
}

static void fork_and_exit(void)
{
    const pid_t child = test_fork();
    if (child == 0)
        _exit(0);
    test_wait(child);
}

static void *keep_running(void *target)
{
    for (; !stop; progress++)
        check_function(*(const function *)target);
    return NULL;
}

/* The forks make the pool move the running function to new pages. */
static void a_function_runs_while_its_neighbours_change(void)
{
    pool = new_pool();
    function before = add_function(pool, 64, 1);
    function running = add_function(pool, 64, 2);
    start_threads(1, keep_running, &running);
    for (int round = 0; round < 10; round++) {
        await_progress(1);
        for (int value = 0; value < 50; value++) {
            function after = add_function(pool, 64, value);
            patch_function(pool, &before, value);
            release_function(pool, &after);
        }
        CHECK_OK(jitmem_pool_trim(pool));
        fork_and_exit();
    }
    stop_threads(1);
    jitmem_pool_free(pool);
}

/* They differ in every byte, so that a torn patch shows. */
enum { ONE = 0x01010101, OTHER = 0x3e7e7e7e };

static void *watch_patches(void *code)
{
    for (; !stop; progress++) {
        const int seen = code_run(code);
        if (seen != ONE && seen != OTHER)
            FAIL("saw %#x, a mix of %#x and %#x", (unsigned)seen, ONE, OTHER);
    }
    return NULL;
}

/* Flip needs the function idle, and other processors load the value with two instructions. */
static bool on_dual_and_x86(void)
{
#if defined(__x86_64__) || defined(__i386__)
    return on_dual();
#else
    return false;
#endif
}

static void an_aligned_patch_is_atomic(void)
{
    pool = new_pool();
    function target = add_function(pool, 64, ONE);
    start_threads(1, watch_patches, target.code);
    for (int round = 0; round < 20; round++) {
        await_progress(1);
        for (size_t i = 0; i < affordable(2000); i++)
            CHECK_OK(try_patch(pool, &target, i % 2 ? ONE : OTHER));
    }
    stop_threads(1);
    jitmem_pool_free(pool);
}

static void *count_in_own_byte(void *own)
{
    for (unsigned char count = 0; !stop; count++, progress++) {
        CHECK_OK(jitmem_pool_patch(pool, own, &count, 1));
        CHECK_INT(*(volatile unsigned char *)own, count);
    }
    return NULL;
}

static void patches_of_one_word_keep_each_others_bytes(void)
{
    pool = new_pool();
    const function target = add_function(pool, 64, 1);
    for (size_t i = 0; i < 2; i++)
        CHECK_INT(pthread_create(&threads[i], NULL, count_in_own_byte, target.code + 48 + i), 0);
    await_progress(affordable(200000));
    stop_threads(2);
    jitmem_pool_free(pool);
}

static struct {
    pthread_mutex_t lock;
    function boxes[MAILBOXES];
} mail = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Swaps a function for one that some other thread may have added. */
static void trade(function *own, size_t box)
{
    CHECK_INT(pthread_mutex_lock(&mail.lock), 0);
    const function theirs = mail.boxes[box];
    mail.boxes[box] = *own;
    *own = theirs;
    CHECK_INT(pthread_mutex_unlock(&mail.lock), 0);
}

/* Every function returns a value of its own, so room that is handed out twice shows. */
static void step(function *slot, uint64_t *seed)
{
    const int value = atomic_fetch_add_explicit(&next_value, 1, memory_order_relaxed) % CODE_VALUES;
    const size_t choice = random_below(seed, 100);
    const size_t size = CODE_SIZE + random_below(seed, choice % 25 ? 300 : 20000);
    if (!slot->code && choice < 20) {
        jitmem_span span = open_span(pool, 2 * size, value);
        *slot = commit_span(pool, &span, size, value);
    } else if (!slot->code) {
        *slot = add_function(pool, size, value);
    } else if (choice < 20) {
        patch_function(pool, slot, value);
    } else if (choice < 40) {
        trade(slot, choice % MAILBOXES);
    } else if (choice == 40) {
        CHECK_OK(jitmem_pool_trim(pool));
    } else if (choice == 41) {
        CHECK_AT_LEAST(pool_stats(pool).live_functions, 1);
    } else {
        release_function(pool, slot);
    }
}

static void release_all(function *functions, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (functions[i].code)
            release_function(pool, &functions[i]);
}

static void *churn(void *unused)
{
    function held[HELD] = {{0}};
    uint64_t seed = (uint64_t)next_value++;
    while (!stop) {
        step(&held[random_below(&seed, HELD)], &seed);
        /* Relaxed, or it would order the threads and hide races from ThreadSanitizer. */
        atomic_fetch_add_explicit(&progress, 1, memory_order_relaxed);
    }
    release_all(held, HELD);
    return unused;
}

static void finish_churning(void)
{
    stop_threads(THREADS);
    release_all(mail.boxes, MAILBOXES);
    CHECK_OK(jitmem_pool_trim(pool));
    const jitmem_pool_stats stats = pool_stats(pool);
    CHECK_SIZE(stats.live_functions | stats.live_bytes | stats.open_spans, 0);
    CHECK_SIZE(stats.mapped_bytes, 0);
    jitmem_pool_free(pool);
}

static void threads_add_patch_and_release_each_others_functions(void)
{
    pool = new_pool();
    start_threads(THREADS, churn, NULL);
    await_progress(affordable(on_dual() ? 40000 : 4000));
    finish_churning();
}

static void forks_among_busy_threads(void)
{
    pool = new_pool();
    function kept = add_function(pool, 64, 0);
    start_threads(THREADS, churn, NULL);
    for (int round = 1; round <= 15; round++) {
        await_progress(100);
        const pid_t child = test_fork();
        check_function(kept);
        patch_function(pool, &kept, child ? round : round + 1000);
        if (child == 0) {
            for (int value = 0; value < 20; value++)
                check_function(add_function(pool, 100, value));
            release_function(pool, &kept);
            CHECK_OK(jitmem_pool_trim(pool));
            _exit(0);
        }
        test_wait(child);
    }
    release_function(pool, &kept);
    finish_churning();
}

static void *contested[2000];
static atomic_size_t wins;

static void *release_contested(void *unused)
{
    for (size_t i = 0; i < COUNT(contested); i++) {
        const int result = jitmem_pool_release(pool, contested[i]);
        CHECK_RESULT(result, result ? -EINVAL : 0);
        atomic_fetch_add_explicit(&wins, result == 0, memory_order_relaxed);
    }
    return unused;
}

static void only_one_of_several_releases_succeeds(void)
{
    pool = new_pool();
    for (size_t i = 0; i < COUNT(contested); i++)
        contested[i] = add_function(pool, 64, 1).code;
    start_threads(THREADS, release_contested, NULL);
    stop_threads(THREADS);
    CHECK_SIZE(wins, COUNT(contested));
    CHECK_SIZE(pool_stats(pool).live_functions, 0);
    jitmem_pool_free(pool);
}

static const test_case cases[] = {
    CASE(a_function_runs_while_its_neighbours_change),
    CASE_IF(an_aligned_patch_is_atomic, on_dual_and_x86),
    CASE_IF(patches_of_one_word_keep_each_others_bytes, on_dual),
    CASE(threads_add_patch_and_release_each_others_functions),
    CASE(forks_among_busy_threads),
    CASE(only_one_of_several_releases_succeeds),
};

TEST_MAIN(cases, VARIANTS(strategies))
