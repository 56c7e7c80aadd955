/* Random calls, checked against a table of what must be live. */
#include "fixtures/storage/peers.h"
#include "lib/pools.h"

#include <unistd.h>

enum { SLOTS = 200, STEPS = 4000 };

/* Empty, an open span (span.write is set) or a live function. */
static struct slot {
    function made;
    jitmem_span span;
} slots[SLOTS];

static jitmem_pool *pool;
static bool has_view;
static uint64_t seed;

static size_t random_size(void)
{
    static const size_t bounds[] = {60, 60, 300, 300, 1000, 1000, 5000, 5000, 40000, 200000};
    return CODE_SIZE + random_below(&seed, bounds[random_below(&seed, COUNT(bounds))]);
}

static void occupy(struct slot *slot, int value)
{
    const size_t size = random_size();
    if (random_below(&seed, 3)) {
        slot->made = add_function(pool, size, value);
    } else {
        slot->span = open_span(pool, size, value);
        slot->made = (function){slot->span.exec, size, value};
    }
    const uintptr_t start = (uintptr_t)slot->made.code;
    for (const struct slot *other = slots; other < slots + SLOTS; other++)
        CHECK(other == slot || start + size <= (uintptr_t)other->made.code ||
              (uintptr_t)other->made.code + other->made.size <= start);
}

static void commit(struct slot *slot, size_t used)
{
    const void *write = slot->span.write;
    CHECK_OK(jitmem_pool_commit(pool, &slot->span, used, NULL));
    CHECK_POINTER(slot->span.exec, slot->made.code);
    CHECK_POINTER(slot->span.write, has_view ? write : NULL);
    CHECK_SIZE(slot->span.size, used);
    slot->span.write = NULL;
    slot->made.size = used;
    check_function(slot->made);
}

static jitmem_span find(const struct slot *slot)
{
    jitmem_span found;
    CHECK_OK(
        jitmem_pool_find(pool, slot->made.code + random_below(&seed, slot->made.size), &found));
    CHECK_POINTER(found.exec, slot->made.code);
    CHECK_SIZE(found.size, slot->made.size);
    CHECK_INT(found.write != NULL, has_view || slot->span.write);
    return found;
}

/* In one patch, in two, or through the view. */
static void rewrite(struct slot *slot, int value)
{
    const jitmem_span found = find(slot);
    unsigned char code[CODE_SIZE];
    const size_t size = code_write(code, value), way = random_below(&seed, 2U + has_view);
    const jitmem_patch halves[] = {{found.exec, code, 4},
                                   {slot->made.code + 4, code + 4, size - 4}};
    CHECK_OK(way == 0   ? try_patch(pool, &slot->made, value)
             : way == 1 ? jitmem_pool_patch_many(pool, halves, COUNT(halves))
                        : jitmem_sync((jitmem_block){found.exec, code_write(found.write, value)}));
    slot->made.value = value;
    check_function(slot->made);
}

static void change(struct slot *slot, int value)
{
    const bool keeps = random_below(&seed, 3) == 0;
    if (!slot->made.code) {
        occupy(slot, value);
    } else if (slot->span.write && keeps) {
        CHECK_POINTER(find(slot).write, slot->span.write);
        commit(slot, CODE_SIZE + random_below(&seed, slot->made.size - CODE_SIZE + 1));
    } else if (slot->span.write) {
        CHECK_OK(jitmem_pool_commit(pool, &slot->span, 0, NULL));
        slot->made = (function){NULL, 0, 0};
    } else if (keeps) {
        rewrite(slot, value);
    } else {
        void *code = slot->made.code;
        release_function(pool, &slot->made);
        CHECK_RESULT(jitmem_pool_release(pool, code), -EINVAL);
    }
}

static void check_all(void)
{
    jitmem_pool_stats expected = {0};
    for (const struct slot *slot = slots; slot < slots + SLOTS; slot++) {
        if (slot->span.write) {
            expected.open_spans++;
        } else if (slot->made.code) {
            check_function(slot->made);
            expected.live_functions++;
            expected.live_bytes += slot->made.size;
        }
    }
    const jitmem_pool_stats seen = pool_stats(pool);
    CHECK_SIZE(seen.open_spans, expected.open_spans);
    CHECK_SIZE(seen.live_functions, expected.live_functions);
    CHECK_SIZE(seen.live_bytes, expected.live_bytes);
    CHECK_AT_LEAST(seen.resident_bytes, seen.live_bytes);
    CHECK_AT_MOST(seen.resident_bytes, seen.mapped_bytes);
}

static void walk(size_t steps)
{
    for (size_t step = 0; step < steps; step++) {
        test_context("step %zu, seed %llu", step, (unsigned long long)seed);
        change(&slots[random_below(&seed, SLOTS)], (int)random_below(&seed, CODE_VALUES));
        if (random_below(&seed, 200) == 0)
            CHECK_OK(jitmem_pool_trim(pool));
    }
    check_all();
}

static void run_model(jitmem_pool_options options)
{
    enum { ROUNDS = 5 };
    jitmem_mapper *mapper = new_mapper();
    pool = new_pool_with(mapper, options);
    has_view = options.flags & JITMEM_POOL_WRITE_VIEW;
    seed = options.alignment + options.flags;
    for (int round = 0; round < ROUNDS; round++) {
        walk(affordable(STEPS) / ROUNDS);
        const pid_t child = test_fork();
        if (child == 0) {
            seed = ~seed;
            walk(SLOTS);
            _exit(0);
        }
        test_wait(child);
    }
    check_all();
    jitmem_pool_free(pool);
    CHECK_SIZE(stats_of(mapper).live_blocks, 0);
    jitmem_mapper_free(mapper);
}

/* Each compiles when it is its turn, and first finds that nobody else has changed its code. */
static peer fork_worker(int turns)
{
    const peer worker = fork_peer();
    if (worker.child)
        return worker;
    seed = ~seed;
    for (int turn = 0; turn < turns; turn++) {
        await_turn(worker);
        check_all();
        walk(SLOTS / 2);
        pass_turn(worker);
    }
    leave_as_child();
}

static void with_workers_that_live_on_and_compile(void)
{
    enum { ROUNDS = 12 };
    struct {
        peer side;
        int turns;
    } workers[ROUNDS];
    pool = new_pool();
    seed = 7;
    for (int round = 0; round < ROUNDS; round++) {
        walk(affordable(STEPS) / ROUNDS);
        workers[round].turns = 1 + (int)random_below(&seed, (size_t)(ROUNDS - round));
        workers[round].side = fork_worker(workers[round].turns);
        for (int i = 0; i <= round; i++) {
            if (workers[i].turns == 0)
                continue;
            walk(10);
            pass_turn(workers[i].side);
            await_turn(workers[i].side);
            if (--workers[i].turns == 0)
                test_wait(workers[i].side.child);
        }
    }
    walk(SLOTS);
    jitmem_pool_free(pool);
}

static void with_the_defaults(void)
{
    run_model((jitmem_pool_options){0});
}

/* Flip has no use for them. */
static void with_other_options(void)
{
    run_model((jitmem_pool_options){.flags = JITMEM_POOL_HUGE_PAGES, .alignment = 16});
}

static void with_a_write_view(void)
{
#ifndef __linux__
    test_skip("write views need Linux");
#endif
    run_model((jitmem_pool_options){.flags = JITMEM_POOL_WRITE_VIEW});
}

static const test_case cases[] = {
    CASE(with_the_defaults),
    CASE(with_workers_that_live_on_and_compile),
    CASE_IF(with_other_options, on_dual),
    CASE_IF(with_a_write_view, on_dual),
};

TEST_MAIN(cases, VARIANTS(strategies))
