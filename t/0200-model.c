/*
 * Random calls, bad ones among them, held against a simple model and against the kernel.
 * JITMEM_TEST_SEED=N gives another sequence.
 */
#include "lib/test.h"

#include <stdlib.h>
#include <string.h>

enum {
    SLOTS = 96,
    MOST_PAGES = 6,
    LIMIT_PAGES = 220,
    STEPS = 5000,
    WX = JITMEM_WRITE | JITMEM_EXEC
};

typedef struct model_page {
    unsigned prot;
    int value; /* what the function at its start returns; 0 while the page is all zeros */
} model_page;

typedef struct model_block {
    jitmem_block block; /* empty while the slot is free */
    jitmem_purpose purpose;
    model_page pages[MOST_PAGES];
} model_block;

static model_block slots[SLOTS];
static jitmem_mapper_stats expected;
static jitmem_mapper *mapper;
static uint64_t seed;

static size_t below(size_t bound)
{
    return random_below(&seed, bound);
}

/* Any of the eight protections, or now and then an unknown one. */
static unsigned random_prot(void)
{
    return (unsigned)below(9);
}

static int verdict_on(unsigned prot)
{
    if (prot > (JITMEM_READ | WX))
        return -EINVAL;
    return (prot & WX) == WX && !(test_variant_value() & JITMEM_ALLOW_WX) ? -EPERM : 0;
}

static void check_page(void *base, model_page page)
{
    CHECK_INT(can_read(base), page.prot != JITMEM_NONE);
    CHECK_INT(can_write(base), (page.prot & JITMEM_WRITE) != 0);
    if (page.prot == JITMEM_NONE)
        return;
    unsigned char code[CODE_SIZE] = {0};
    if (page.value) {
        code_write(code, page.value);
        CHECK_INT(can_run(base), (page.prot & JITMEM_EXEC) != 0);
        if (page.prot & JITMEM_EXEC)
            CHECK_INT(code_run(base), page.value);
    }
    CHECK_INT(memcmp(base, code, sizeof code), 0);
    CHECK_FILLED((char *)base + CODE_SIZE, PAGE - CODE_SIZE, (unsigned char)page.value);
}

static void check_block(const model_block *slot)
{
    for (size_t page = 0; page < slot->block.size / PAGE; page++)
        check_page(page_of(slot->block, page).base, slot->pages[page]);
}

static void check_statistics(void)
{
    const jitmem_mapper_stats stats = stats_of(mapper);
    for (size_t purpose = 0; purpose < COUNT(stats.live_bytes); purpose++) {
        CHECK_SIZE(stats.live_bytes[purpose], expected.live_bytes[purpose]);
        CHECK_SIZE(stats.peak_bytes[purpose], expected.peak_bytes[purpose]);
    }
    CHECK_SIZE(stats.live_blocks, expected.live_blocks);
    CHECK_SIZE(stats.unnamed_blocks, expected.unnamed_blocks);
    CHECK_AT_MOST(stats.cached_bytes, test_variant_value() & JITMEM_NO_CACHE ? 0 : 4 * MIB);
}

static void check_disjoint(const model_block *slot)
{
    const uintptr_t start = (uintptr_t)slot->block.base;
    for (const model_block *other = slots; other < slots + SLOTS; other++) {
        const uintptr_t other_start = (uintptr_t)other->block.base;
        CHECK(other == slot || start + slot->block.size <= other_start ||
              other_start + other->block.size <= start);
    }
}

static void step_allocate(model_block *slot)
{
    const size_t pages = 1 + below(MOST_PAGES);
    const size_t size = pages * PAGE - below(PAGE);
    const unsigned prot = random_prot();
    const void *hint = below(4) ? NULL : slots[below(SLOTS)].block.base;
    const size_t *live = expected.live_bytes;
    int verdict = verdict_on(prot);
    if (verdict == 0 && (live[0] + live[1] + live[2]) / PAGE + pages > LIMIT_PAGES)
        verdict = -ENOMEM;
    const jitmem_purpose purpose = (jitmem_purpose)below(3);
    const jitmem_block_options options = {.struct_size = sizeof options,
                                          .flags = below(2) ? JITMEM_FORK_OMIT : 0,
                                          .alignment = PAGE << below(4),
                                          .hint = hint};
    const bool has_options = below(4) == 0;
    CHECK_RESULT(has_options
                     ? jitmem_allocate_with(mapper, purpose, size, prot, &options, &slot->block)
                     : jitmem_allocate(mapper, purpose, size, hint, prot, &slot->block),
                 verdict);
    CHECK_SIZE((uintptr_t)slot->block.base % (has_options ? options.alignment : PAGE), 0);
    CHECK_SIZE(slot->block.size, verdict ? 0 : pages * PAGE);
    if (verdict)
        return;
    check_disjoint(slot);
    slot->purpose = purpose;
    for (size_t page = 0; page < pages; page++)
        slot->pages[page] = (model_page){prot, 0};
    expected.live_blocks++;
    expected.unnamed_blocks += backend_has_names() ? 0 : 1;
    expected.live_bytes[purpose] += slot->block.size;
    if (expected.peak_bytes[purpose] < live[purpose])
        expected.peak_bytes[purpose] = live[purpose];
}

static void step_protect(model_block *slot)
{
    const size_t offset = below(slot->block.size);
    const size_t size = 1 + below(slot->block.size - offset);
    const unsigned prot = random_prot();
    CHECK_RESULT(jitmem_protect(mapper, part_of(slot->block, offset, size), prot),
                 verdict_on(prot));
    if (verdict_on(prot) == 0)
        for (size_t page = offset / PAGE; page <= (offset + size - 1) / PAGE; page++)
            slot->pages[page].prot = prot;
}

static void step_discard(model_block *slot)
{
    const size_t offset = below(2) * below(slot->block.size);
    const size_t size = 1 + below(slot->block.size - offset);
    CHECK_OK(jitmem_discard(mapper, part_of(slot->block, offset, size)));
    for (size_t page = (offset + PAGE - 1) / PAGE; page < (offset + size) / PAGE; page++)
        slot->pages[page].value = 0;
}

static void step_write(model_block *slot)
{
    for (size_t page = 0; page < slot->block.size / PAGE; page++) {
        if ((slot->pages[page].prot & WX) != JITMEM_WRITE)
            continue;
        char *base = page_of(slot->block, page).base;
        const int value = 1 + (int)below(CODE_VALUES - 1);
        memset(base, 0, CODE_SIZE);
        memset(base + CODE_SIZE, value, PAGE - CODE_SIZE);
        code_write(base, value);
        slot->pages[page].value = value;
    }
}

static void step_misuse(const model_block *slot)
{
    const size_t offset = below(slot->block.size);
    const jitmem_block overrun = part_of(slot->block, offset, slot->block.size - offset + 1);
    CHECK_RESULT(jitmem_protect(mapper, overrun, JITMEM_NONE), -EINVAL);
    CHECK_RESULT(jitmem_discard(mapper, overrun), -EINVAL);
    jitmem_block partial = part_of(slot->block, below(2) * offset, slot->block.size - offset - 1);
    if (partial.size)
        CHECK_RESULT(jitmem_release(mapper, &partial), -EINVAL);
}

static void step_release(model_block *slot)
{
    jitmem_block stale = slot->block;
    CHECK_OK(jitmem_release(mapper, &slot->block));
    CHECK_SIZE(slot->block.size, 0);
    for (size_t page = 0; page < stale.size / PAGE; page++)
        CHECK(!can_run(page_of(stale, page).base));
    CHECK_RESULT(jitmem_protect(mapper, stale, READ_EXEC), -EINVAL);
    CHECK_RESULT(jitmem_release(mapper, &stale), -EINVAL);
    expected.live_blocks--;
    expected.live_bytes[slot->purpose] -= stale.size;
}

static void step(model_block *slot)
{
    const size_t choice = below(100);
    if (!slot->block.size)
        step_allocate(slot);
    else if (choice < 38)
        step_protect(slot);
    else if (choice < 48)
        step_discard(slot);
    else if (choice < 70)
        step_write(slot);
    else if (choice < 80)
        step_misuse(slot);
    else if (choice < 99)
        step_release(slot);
    else
        CHECK_OK(jitmem_mapper_trim(mapper));
}

static void random_calls_match_the_model(void)
{
    const char *text = getenv("JITMEM_TEST_SEED");
    const unsigned long first_seed = text ? strtoul(text, NULL, 0) : 1;
    seed = first_seed;
    if (test_variant_value() & JITMEM_ALLOW_WX)
        need(for_writable_code());
    mapper = NEW_MAPPER(.flags = test_variant_value(), .limit = LIMIT_PAGES * PAGE);
    for (size_t number = 0; number < affordable(STEPS); number++) {
        test_context("seed %lu, step %zu", first_seed, number);
        model_block *slot = &slots[below(SLOTS)];
        check_block(slot); /* the steps since its last turn must have left it alone */
        step(slot);
        check_block(slot);
        check_statistics();
    }
    for (size_t i = 0; i < SLOTS; i++)
        check_block(&slots[i]);
    jitmem_mapper_free(mapper);
}

static const test_variant variants[] = {
    {"default", 0},
    {"no cache", JITMEM_NO_CACHE},
    {"allow wx", JITMEM_ALLOW_WX},
};

static const test_case cases[] = {
    CASE(random_calls_match_the_model),
};

TEST_MAIN(cases, VARIANTS(variants))
