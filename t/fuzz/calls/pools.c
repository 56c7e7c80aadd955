/* The steps of main.c on pools and their functions. */
#include "calls.h"

#include <stdlib.h>
#include <string.h>

enum { DEFAULT_ALIGNMENT = 64, UNKNOWN_FLAG = 8 };

typedef struct model_pool {
    jitmem_pool *handle;
    tenancy home;
    size_t alignment;
} model_pool;

typedef struct model_function {
    model_pool *pool;     /* NULL once released; span then stays, as a stale one */
    jitmem_span span;     /* open while it has a place to write */
    unsigned char *bytes; /* what it should hold */
    int value;            /* what it returns, or 0 if it cannot be run */
} model_function;

static model_pool pools[2];
static model_function functions[48];
USED_WHILE(pools, handle)
USED_WHILE(functions, pool)

static void forget(model_function *self)
{
    free(self->bytes);
    *self = (model_function){.span = self->span};
}

static void free_pool(model_pool *pool)
{
    jitmem_pool_free(pool->handle);
    move_out(&pool->home);
    *pool = (model_pool){0};
    for (size_t i = 0; i < COUNT(functions); i++)
        if (functions[i].pool == pool)
            forget(&functions[i]);
}

void step_new_pool(void)
{
    const size_t alignments[] = {0, 1, 4, 16, 256, PAGE, 2 * PAGE, 24};
    model_pool *pool = PICK_FREE(pools);
    model_mapper *mapper = pick_mapper();
    if (pool->handle && !rarely())
        return;
    free_pool(pool);
    jitmem_pool_options options = {.struct_size = sizeof options};
    options.strategy = (jitmem_strategy)choose(5);
    options.alignment = *PICK(alignments);
    options.flags = rarely() ? choose_flags(JITMEM_POOL_HUGE_PAGES | UNKNOWN_FLAG) : 0;
    const bool is_valid = mapper->handle && options.strategy <= JITMEM_STRATEGY_REPLACE &&
                          options.alignment <= PAGE && options.alignment != 24 &&
                          !(options.flags & UNKNOWN_FLAG) &&
                          !(options.flags && options.strategy > JITMEM_STRATEGY_DUAL);
    if (!EXPECT(jitmem_pool_new(mapper->handle, &options, &pool->handle), is_valid ? 0 : -EINVAL)) {
        CHECK_POINTER(pool->handle, NULL);
        return;
    }
    pool->home = move_in(mapper);
    pool->alignment = options.alignment ? options.alignment : DEFAULT_ALIGNMENT;
}

void step_trim_pool(void)
{
    const model_pool *pool = PICK_USED(pools);
    EXPECT(jitmem_pool_trim(pool->handle), pool->handle ? 0 : -EINVAL);
}

static int reservation_result(const model_pool *pool, size_t size)
{
    return !pool->handle || size == 0 ? -EINVAL : size >= HOPELESS_SIZE ? -ENOMEM : 0;
}

static void make_contents(model_function *self, size_t size)
{
    const int value = fresh_value();
    size = size && size < HOPELESS_SIZE ? size : 1;
    self->bytes = malloc(size);
    CHECK(self->bytes != NULL);
    memset(self->bytes, value, size);
    self->value = size >= CODE_SIZE ? value : 0;
    if (self->value)
        code_write(self->bytes, value);
}

/* The function of any pool that has this byte. */
static model_function *find_holder(const void *address)
{
    for (model_function *self = functions; self < functions + COUNT(functions); self++)
        if (self->pool && (uintptr_t)address - (uintptr_t)self->span.exec < self->span.size)
            return self;
    return NULL;
}

static void check_function(const model_function *self)
{
    const jitmem_span *span = &self->span;
    CHECK(memcmp(span->write ? span->write : span->exec, self->bytes, span->size) == 0);
    if (!span->write && self->value && (uintptr_t)span->exec % 4 == 0)
        CHECK_INT(code_run(span->exec), self->value);
}

static void adopt(model_function *self, model_pool *pool, jitmem_span span)
{
    CHECK_SIZE((uintptr_t)span.exec % pool->alignment, 0);
    CHECK(!find_holder(span.exec) && !find_holder((char *)span.exec + span.size - 1));
    check_reach(&pool->home.options, span.exec, span.size);
    self->pool = pool;
    self->span = span;
    check_function(self);
}

void step_reserve(void)
{
    model_pool *pool = PICK_USED(pools);
    model_function *self = PICK_FREE(functions);
    const size_t size = choose_size();
    jitmem_span span = {pools, pools, 1};
    if (self->pool)
        return;
    if (!EXPECT_WITHIN(pool->home.options, jitmem_pool_reserve(pool->handle, size, &span),
                       reservation_result(pool, size))) {
        CHECK(!span.exec && !span.write && !span.size);
        return;
    }
    CHECK_SIZE(span.size, size);
    make_contents(self, size);
    memcpy(span.write, self->bytes, size);
    adopt(self, pool, span);
}

void step_commit(void)
{
    const model_pool *pool = PICK_USED(pools);
    model_function *self = PICK_USED(functions);
    jitmem_span span = self->span;
    const size_t used = choose(2) ? choose_size() : span.size;
    if (!self->pool && find_holder(span.exec))
        return; /* the stale span may equal a new one */
    const bool is_valid = self->pool == pool && span.write && used <= span.size;
    if (!EXPECT(jitmem_pool_commit(pool->handle, &span, used, "committed"), is_valid ? 0 : -EINVAL))
        return;
    CHECK_POINTER(span.exec, used ? self->span.exec : NULL);
    CHECK_POINTER(span.write, NULL);
    CHECK_SIZE(span.size, used);
    if (used == 0) {
        forget(self);
        return;
    }
    self->span = span;
    self->value = used >= CODE_SIZE ? self->value : 0;
    check_function(self);
}

void step_add(void)
{
    model_pool *pool = PICK_USED(pools);
    model_function *self = PICK_FREE(functions);
    const size_t size = choose_size();
    void *exec = pools;
    if (self->pool)
        return;
    make_contents(self, size);
    if (EXPECT_WITHIN(pool->home.options,
                      jitmem_pool_add(pool->handle, self->bytes, size, NULL, &exec),
                      reservation_result(pool, size))) {
        adopt(self, pool, (jitmem_span){exec, NULL, size});
    } else {
        CHECK_POINTER(exec, NULL);
        forget(self);
    }
}

/* The start of a function that may be stale, a place in or after it, or foreign memory. */
static void *choose_address(void)
{
    const uintptr_t start = (uintptr_t)PICK_USED(functions)->span.exec;
    return rarely() ? (void *)pools : (void *)(start + (choose(4) == 3 ? choose_size() : 0));
}

void step_find(void)
{
    const model_pool *pool = PICK_USED(pools);
    void *at = choose_address();
    const model_function *self = find_holder(at);
    jitmem_span span;
    if (!EXPECT(jitmem_pool_find(pool->handle, at, &span),
                self && self->pool == pool ? 0 : -EINVAL) ||
        !self)
        return;
    CHECK_POINTER(span.exec, self->span.exec);
    CHECK_POINTER(span.write, self->span.write);
    CHECK_SIZE(span.size, self->span.size);
}

void step_patch(void)
{
    const model_pool *pool = PICK_USED(pools);
    void *at = choose_address();
    model_function *self = find_holder(at);
    unsigned char bytes[32];
    const size_t size = 1 + choose(sizeof bytes);
    const size_t offset = self ? (uintptr_t)at - (uintptr_t)self->span.exec : 0;
    const bool is_valid =
        self && self->pool == pool && !self->span.write && size <= self->span.size - offset;
    const int value = fresh_value();
    memset(bytes, value, sizeof bytes);
    code_write(bytes, value);
    if (!EXPECT(jitmem_pool_patch(pool->handle, at, bytes, size), is_valid ? 0 : -EINVAL) || !self)
        return;
    memcpy(self->bytes + offset, bytes, size);
    if (offset < CODE_SIZE)
        self->value = offset == 0 && size >= CODE_SIZE ? value : 0;
    check_function(self);
}

void step_release_function(void)
{
    const model_pool *pool = PICK_USED(pools);
    void *exec = choose_address();
    model_function *self = find_holder(exec);
    const bool is_start = self && self->pool == pool && self->span.exec == exec;
    EXPECT(jitmem_pool_release(pool->handle, exec),
           pool->handle && (is_start || !exec) ? 0 : -EINVAL);
    if (is_start)
        forget(self);
}

static void check_pool(const model_pool *pool)
{
    jitmem_pool_stats seen = {.struct_size = sizeof seen}, own = {0};
    CHECK_OK(jitmem_pool_get_stats(pool->handle, &seen));
    for (const model_function *self = functions; self < functions + COUNT(functions); self++) {
        if (self->pool != pool)
            continue;
        check_function(self);
        own.open_spans += self->span.write != NULL;
        own.live_functions += !self->span.write;
        own.live_bytes += self->span.write ? 0 : self->span.size;
    }
    CHECK_SIZE(seen.open_spans, own.open_spans);
    CHECK_SIZE(seen.live_functions, own.live_functions);
    CHECK_SIZE(seen.live_bytes, own.live_bytes);
    CHECK_AT_LEAST(seen.resident_bytes, seen.live_bytes);
    CHECK_AT_LEAST(seen.mapped_bytes, seen.resident_bytes);
}

void check_pools(void)
{
    for (size_t i = 0; i < COUNT(pools); i++)
        if (pools[i].handle)
            check_pool(&pools[i]);
}

void free_pools(void)
{
    for (size_t i = 0; i < COUNT(pools); i++)
        free_pool(&pools[i]);
    memset(functions, 0, sizeof functions);
}
