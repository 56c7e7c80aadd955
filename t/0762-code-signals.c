/* jitmem_find_code and the calls that change what it reads, each interrupted by a fast timer. */
#include "lib/engines.h"
#include "lib/symbols.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

enum { THREADS = 3, HELD = 16, RENAMED = 4, LONGEST = 60 };

static jitmem_mapper *mapper;
static jitmem_pool *pool;
static jitmem_block steady[RENAMED + 4];       /* live throughout; the first few are renamed */
static void *_Atomic fleeting[THREADS * HELD]; /* these may be gone, or have become others */
static atomic_size_t ticks;
static size_t most_ticks;
static void (*on_tick)(size_t tick);

#ifdef __linux__
static timer_t timer;

/* Each tick sets the next, and they end, so that a slow machine still gets on. */
static void arm(size_t tick)
{
    const long nanoseconds = (long)(10 + tick * 37 % 100) * 1000;
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = nanoseconds}, NULL);
}

static void handle(int number)
{
    (void)number;
    const int saved = errno;
    const size_t tick = ticks++;
    on_tick(tick);
    if (tick < most_ticks)
        arm(tick);
    errno = saved;
}
#endif

static void allow_ticks(bool allows)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    CHECK_INT(pthread_sigmask(allows ? SIG_UNBLOCK : SIG_BLOCK, &set, NULL), 0);
}

/* Only threads that allow it get the signal. */
static void start_timer(void (*function)(size_t tick))
{
    on_tick = function;
    most_ticks = affordable(3000);
    allow_ticks(false);
#ifdef __linux__
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
    CHECK_SYSTEM(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle}, NULL));
    CHECK_SYSTEM(timer_create(CLOCK_MONOTONIC, &event, &timer));
    arm(0);
#else
    test_skip("the test needs timer_create");
#endif
}

/* A name is one letter many times. The letter follows from the size, and so a mix-up shows. */
static char letter_of(size_t size)
{
    return (char)('a' + size % 26);
}

static const char *make_name(char name[LONGEST + 1], size_t size, uint64_t *seed)
{
    const size_t length = 1 + random_below(seed, LONGEST);
    name[length] = '\0';
    return memset(name, letter_of(size), length);
}

/* Returns the start, or NULL. */
static void *look_up(const void *address)
{
    jitmem_code_info info = {.struct_size = sizeof info};
    if (jitmem_find_code(address, &info) != 0)
        return NULL;
    CHECK_AT_MOST(info.size, 16 * KIB);
    CHECK_AT_MOST((uintptr_t)address - (uintptr_t)info.start, info.size - 1);
    CHECK(info.symbol[0] != '\0');
    CHECK_FILLED(info.symbol, strlen(info.symbol), (unsigned char)letter_of(info.size));
    CHECK_STRING(info.mapper, TEST_NAME);
    return info.start;
}

static void look_at_steady(size_t index)
{
    CHECK_POINTER(look_up((char *)steady[index].base + steady[index].size - 1), steady[index].base);
}

static void look_around(size_t tick)
{
    for (size_t i = 0; i < COUNT(steady); i++)
        look_at_steady(i);
    for (size_t i = tick % 4; i < COUNT(fleeting); i += 4)
        look_up(atomic_load_explicit(&fleeting[i], memory_order_relaxed));
}

static void name_range(jitmem_block range, uint64_t *seed)
{
    char name[LONGEST + 1];
    CHECK_OK(jitmem_name_code(mapper, range, make_name(name, range.size, seed)));
}

static jitmem_block add(jitmem_pool *into, size_t kind, uint64_t *seed)
{
    static const size_t least[] = {1, 130, 1, 9000};
    const size_t size = least[kind % COUNT(least)] + random_below(seed, 100);
    char name[LONGEST + 1];
    return add_zeros(into, size, make_name(name, size, seed));
}

static void begin(void)
{
    uint64_t seed = 1;
    mapper = new_mapper();
    CHECK_OK(jitmem_pool_new(mapper, NULL, &pool));
    const jitmem_block block = new_block(mapper, PAGE);
    for (size_t i = 0; i < RENAMED; i++)
        name_range(steady[i] = part_of(block, 100 * i, 90 + i), &seed);
    for (size_t i = RENAMED; i < COUNT(steady); i++)
        steady[i] = add(pool, i, &seed);
}

static void end(void)
{
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
}

static void use_brief_owners(void *_Atomic *shown, uint64_t *seed)
{
    jitmem_pool *brief = NULL;
    CHECK_OK(jitmem_pool_new(mapper, NULL, &brief));
    jitmem_block block = new_block(mapper, PAGE);
    name_range(part_of(block, 0, 50), seed);
    shown[0] = block.base;
    shown[1] = add(brief, 0, seed).base;
    CHECK_OK(jitmem_pool_trim(pool));
    CHECK_OK(jitmem_release(mapper, &block));
    CHECK_OK(jitmem_mapper_trim(mapper));
    jitmem_pool_free(brief);
}

static void *churn(void *index)
{
    uint64_t seed = *(size_t *)index + 2;
    void *_Atomic *shown = &fleeting[*(size_t *)index * HELD];
    void *held[HELD] = {0};
    allow_ticks(true);
    const size_t rounds = is_sanitized() ? 200 : affordable(2000);
    for (size_t round = 0; round < rounds || ticks < rounds / 2; round++) {
        const size_t place = random_below(&seed, HELD);
        CHECK_OK(jitmem_pool_release(pool, held[place]));
        held[place] = add(pool, round, &seed).base;
        atomic_store_explicit(&shown[place], held[place], memory_order_relaxed);
        name_range(steady[round % RENAMED], &seed);
        look_around(round);
        if (round % 64 == 0)
            use_brief_owners(shown, &seed);
    }
    allow_ticks(false);
    return NULL;
}

static void a_handler_finds_code_while_threads_change_it(void)
{
    begin();
    start_timer(look_around);
    run_threads(THREADS, churn);
    end();
}

/* It interrupts only lookups, which hold no lock. So it acts as a thread that overtakes them. */
static void overtake(size_t tick)
{
    static uint64_t seed = 1;
    static void *held[2];
    for (size_t count = tick % 16; count > 0; count--) {
        name_range(steady[count % RENAMED], &seed);
        CHECK_OK(jitmem_pool_release(pool, held[count % 2]));
        fleeting[count % 2] = held[count % 2] = add(pool, count % 2, &seed).base;
    }
}

static void a_lookup_that_is_overtaken_is_still_right(void)
{
    skip_under_sanitizer("it objects to malloc in a handler");
    begin();
    start_timer(overtake);
    allow_ticks(true);
    for (size_t round = 0; ticks < most_ticks; round++) {
        look_at_steady(round % RENAMED);
        look_up(fleeting[round % 2]);
    }
    allow_ticks(false);
    end();
}

static const test_case cases[] = {
    CASE(a_handler_finds_code_while_threads_change_it),
    CASE(a_lookup_that_is_overtaken_is_still_right),
};

TEST_MAIN(cases)
