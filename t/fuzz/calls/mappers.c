/* The steps of main.c on mappers and blocks. */
#include "calls.h"

#include <string.h>

enum { MOST_PAGES = 128, UNKNOWN_BIT = 64 };

/* A page starts with a function that returns its value, or is all zeros if that is 0. */
typedef struct model_block {
    model_mapper *mapper; /* NULL once released; block then stays, as a stale range */
    jitmem_block block;
    jitmem_purpose purpose;
    unsigned prots[MOST_PAGES];
    int values[MOST_PAGES];
} model_block;

static model_mapper mappers[2];
static model_block blocks[48];
USED_WHILE(mappers, handle)
USED_WHILE(blocks, mapper)

model_mapper *pick_mapper(void)
{
    return PICK_USED(mappers);
}

void check_reach(const jitmem_mapper_options *options, void *base, size_t size)
{
    if (options->reach)
        CHECK_AT_MOST(distance_to((jitmem_block){base, size}, options->anchor), options->reach);
}

static void free_mapper(model_mapper *mapper)
{
    jitmem_mapper_free(mapper->handle);
    *mapper = (model_mapper){.generation = mapper->generation + 1};
    for (size_t i = 0; i < COUNT(blocks); i++)
        if (blocks[i].mapper == mapper)
            blocks[i].mapper = NULL;
}

tenancy move_in(model_mapper *mapper)
{
    mapper->tenants++;
    return (tenancy){mapper, mapper->generation, mapper->options};
}

void move_out(const tenancy *home)
{
    if (home->mapper && home->mapper->generation == home->generation)
        home->mapper->tenants--;
}

void step_new_mapper(void)
{
    static const char *const names[] = {MAPPER_NAME, MAPPER_NAME "/\xff\n"};
    static const size_t reaches[] = {0, 0, 0, 0, 0, 0, 1, 64 * KIB, 8 * MIB, 2047 * MIB, SIZE_MAX};
    const void *const anchors[] = {mappers, (void *)strlen, &names, NULL, (void *)UINTPTR_MAX};
    model_mapper *mapper = PICK_FREE(mappers);
    if (mapper->handle && !rarely())
        return;
    free_mapper(mapper);
    if (rarely())
        return;
    jitmem_mapper_options options = {.struct_size = rarely() ? 3 : sizeof options};
    options.flags = choose_flags(JITMEM_ALLOW_WX | JITMEM_REQUIRE_NAME | JITMEM_NO_CACHE);
    options.flags |= rarely() ? JITMEM_TOOL_GDB : 0;
    options.flags |= rarely() ? UNKNOWN_BIT : 0;
    options.reach = *PICK(reaches);
    options.anchor = options.reach || rarely() ? *PICK(anchors) : NULL;
    options.limit = choose(4) == 3 ? choose_size() : 0;
    if (!backend_has_names())
        options.flags &= ~(unsigned)JITMEM_REQUIRE_NAME;
    const bool is_valid = options.struct_size == sizeof options && !(options.flags & UNKNOWN_BIT);
    if (EXPECT(jitmem_mapper_new(*PICK(names), &options, &mapper->handle), is_valid ? 0 : -EINVAL))
        mapper->options = options;
    if (mapper->options.anchor && !mapper->options.reach)
        mapper->options.reach = 2047 * MIB;
    CHECK_INT(mapper->handle != NULL, is_valid);
}

void step_trim_mapper(void)
{
    const model_mapper *mapper = pick_mapper();
    if (EXPECT(jitmem_mapper_trim(mapper->handle), mapper->handle ? 0 : -EINVAL))
        CHECK_SIZE(stats_of(mapper->handle).cached_bytes, 0);
}

/* The mapper's statistics as the model has them. */
static jitmem_mapper_stats sum_blocks(const model_mapper *mapper, size_t *total)
{
    jitmem_mapper_stats stats = {0};
    *total = 0;
    for (size_t i = 0; i < COUNT(blocks); i++)
        if (blocks[i].mapper == mapper) {
            stats.live_blocks++;
            stats.live_bytes[blocks[i].purpose] += blocks[i].block.size;
            *total += blocks[i].block.size;
        }
    return stats;
}

static void check_page(const model_block *self, size_t index)
{
    const jitmem_block page = page_of(self->block, index);
    unsigned char expected[CODE_SIZE] = {0};
    if (self->prots[index] == JITMEM_NONE)
        return;
    if (self->values[index])
        code_write(expected, self->values[index]);
    CHECK(memcmp(page.base, expected, sizeof expected) == 0);
    CHECK_INT(((unsigned char *)page.base)[PAGE - 1], self->values[index] != 0);
    if (self->values[index] && (self->prots[index] & JITMEM_EXEC))
        CHECK_INT(code_run(page.base), self->values[index]);
}

/* Faults are slow, so this tries one page. */
static void check_access(const model_block *self)
{
    const size_t index = choose(self->block.size / PAGE);
    void *page = page_of(self->block, index).base;
    CHECK_INT(can_read(page), self->prots[index] != JITMEM_NONE);
    CHECK_INT(can_write(page), (self->prots[index] & JITMEM_WRITE) != 0);
}

/* Each of the choices is wrong in one way at most, so that only one error fits. */
static unsigned choose_prot(const model_mapper *mapper, int *expected)
{
    const unsigned prot = (unsigned)choose(8), both = JITMEM_WRITE | JITMEM_EXEC;
    if (*expected)
        return JITMEM_READ;
    if (rarely()) {
        *expected = -EINVAL;
        return UNKNOWN_BIT;
    }
    if ((prot & both) == both && !(mapper->options.flags & JITMEM_ALLOW_WX))
        *expected = -EPERM;
    return prot;
}

static int allocation_result(const model_mapper *mapper, size_t size)
{
    size_t live;
    sum_blocks(mapper, &live);
    const size_t limit = mapper->options.limit;
    if (!mapper->handle)
        return -EINVAL;
    return size >= HOPELESS_SIZE || (limit && live + (size + PAGE - 1) / PAGE * PAGE > limit)
               ? -ENOMEM
               : 0;
}

void step_allocate(void)
{
    model_mapper *mapper = pick_mapper();
    model_block *self = PICK_FREE(blocks);
    if (self->mapper)
        return;
    const size_t size = choose_size();
    const void *const hints[] = {NULL, PICK(blocks)->block.base, blocks, (void *)1, (void *)-1};
    const void *hint = *PICK(hints);
    int expected = allocation_result(mapper, size);
    const unsigned prot = choose_prot(mapper, &expected);
    jitmem_purpose purpose = (jitmem_purpose)choose(3);
    if (!expected && rarely()) {
        purpose = (jitmem_purpose)3;
        expected = -EINVAL;
    }
    jitmem_mapper_options excuses = mapper->options;
    excuses.limit = mapper->tenants ? excuses.limit : 0;
    jitmem_block block = {blocks, 1};
    if (!EXPECT_WITHIN(excuses, jitmem_allocate(mapper->handle, purpose, size, hint, prot, &block),
                       expected) ||
        size == 0) {
        CHECK(!block.base && !block.size);
        return;
    }
    CHECK_SIZE((uintptr_t)block.base % PAGE, 0);
    CHECK_SIZE(block.size, (size + PAGE - 1) / PAGE * PAGE);
    check_reach(&mapper->options, block.base, block.size);
    *self = (model_block){.mapper = mapper, .block = block, .purpose = purpose};
    for (size_t page = 0; page < block.size / PAGE; page++) {
        self->prots[page] = prot;
        check_page(self, page);
    }
    check_access(self);
}

/* A whole block, or part of one, that may be stale, stick out, or be none of the library's. */
static jitmem_block choose_range(const model_mapper **mapper)
{
    const model_block *self = PICK_USED(blocks);
    const jitmem_block whole = self->block;
    *mapper = self->mapper && !rarely() ? self->mapper : pick_mapper();
    if (rarely())
        return (jitmem_block){blocks, PAGE};
    if (choose(2) == 0)
        return whole;
    const size_t offset = choose_size();
    return (jitmem_block){(void *)((uintptr_t)whole.base + offset), choose_size()};
}

static model_block *find_holder(const model_mapper *mapper, jitmem_block range)
{
    for (model_block *self = blocks; self < blocks + COUNT(blocks); self++) {
        const size_t offset = (uintptr_t)range.base - (uintptr_t)self->block.base;
        if (self->mapper == mapper && offset < self->block.size &&
            range.size <= self->block.size - offset)
            return self;
    }
    return NULL;
}

void step_protect(void)
{
    const model_mapper *mapper;
    const jitmem_block range = choose_range(&mapper);
    model_block *self = find_holder(mapper, range);
    int expected = mapper->handle && (self || !range.size) ? 0 : -EINVAL;
    const unsigned prot = choose_prot(mapper, &expected);
    if (!EXPECT(jitmem_protect(mapper->handle, range, prot), expected) || !self || !range.size)
        return;
    const size_t offset = (uintptr_t)range.base - (uintptr_t)self->block.base;
    for (size_t page = offset / PAGE; page <= (offset + range.size - 1) / PAGE; page++) {
        self->prots[page] = prot;
        check_page(self, page);
    }
    check_access(self);
}

void step_discard(void)
{
    const model_mapper *mapper;
    const jitmem_block range = choose_range(&mapper);
    model_block *self = find_holder(mapper, range);
    const int expected = mapper->handle && (self || !range.size) ? 0 : -EINVAL;
    if (!EXPECT(jitmem_discard(mapper->handle, range), expected) || !self)
        return;
    const size_t offset = (uintptr_t)range.base - (uintptr_t)self->block.base;
    for (size_t page = (offset + PAGE - 1) / PAGE; page < (offset + range.size) / PAGE; page++) {
        self->values[page] = 0;
        check_page(self, page);
    }
    check_access(self);
}

void step_name(void)
{
    static const char *const names[] = {"function", NULL, "", "\xc3\n"};
    const model_mapper *mapper;
    const jitmem_block range = choose_range(&mapper);
    EXPECT(jitmem_name_code(mapper->handle, range, *PICK(names)),
           mapper->handle && (find_holder(mapper, range) || !range.size) ? 0 : -EINVAL);
}

void step_write(void)
{
    model_block *self = PICK_USED(blocks);
    const size_t index = self->mapper ? choose(self->block.size / PAGE) : 0;
    if (!self->mapper || !(self->prots[index] & JITMEM_WRITE))
        return;
    char *page = page_of(self->block, index).base;
    self->values[index] = fresh_value();
    code_write(page, self->values[index]);
    page[PAGE - 1] = 1;
    __builtin___clear_cache(page, page + CODE_SIZE); /* it may be executable as well */
}

void step_release(void)
{
    const model_mapper *mapper;
    const jitmem_block range = choose_range(&mapper);
    model_block *self = find_holder(mapper, range);
    const bool is_whole = self && range.size == self->block.size;
    jitmem_block given = range;
    if (!range.size && range.base)
        return; /* neither empty nor a block */
    if (EXPECT(jitmem_release(mapper->handle, &given),
               mapper->handle && (is_whole || !range.size) ? 0 : -EINVAL))
        CHECK(!given.base && !given.size);
    else
        CHECK(given.base == range.base && given.size == range.size);
    if (is_whole)
        self->mapper = NULL;
}

static void check_statistics(const model_mapper *mapper)
{
    size_t total, live = 0;
    const jitmem_mapper_stats seen = stats_of(mapper->handle), own = sum_blocks(mapper, &total);
    for (size_t purpose = 0; purpose < COUNT(seen.live_bytes); purpose++) {
        CHECK_AT_LEAST(seen.live_bytes[purpose], own.live_bytes[purpose]);
        CHECK_AT_LEAST(seen.peak_bytes[purpose], seen.live_bytes[purpose]);
        live += seen.live_bytes[purpose];
    }
    if (!mapper->tenants) {
        CHECK_SIZE(live, total);
        CHECK_SIZE(seen.live_blocks, own.live_blocks);
    }
    if (mapper->options.limit)
        CHECK_AT_MOST(live, mapper->options.limit);
    CHECK_AT_MOST(seen.cached_bytes, mapper->options.flags & JITMEM_NO_CACHE ? 0 : 4 * MIB);
    CHECK_SIZE(seen.tool_failures, 0);
}

void check_mappers(void)
{
    for (size_t i = 0; i < COUNT(mappers); i++)
        if (mappers[i].handle)
            check_statistics(&mappers[i]);
    for (size_t i = 0; i < COUNT(blocks); i++)
        for (size_t page = 0; blocks[i].mapper && page < blocks[i].block.size / PAGE; page++)
            check_page(&blocks[i], page);
}

void free_mappers(void)
{
    check_mappers();
    for (size_t i = 0; i < COUNT(mappers); i++)
        free_mapper(&mappers[i]);
    memset(blocks, 0, sizeof blocks);
}
