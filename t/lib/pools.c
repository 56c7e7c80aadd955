/* Pools, and functions that can tell whether they are intact. */
#include "pools.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

const test_variant strategies[2] = {{"dual", JITMEM_STRATEGY_DUAL}, {"flip", JITMEM_STRATEGY_FLIP}};

bool on_dual(void)
{
    return test_variant_value() == JITMEM_STRATEGY_DUAL;
}

/* Found out without the library, so that a wrong verdict of its own cannot skip the tests. */
static bool second_view_goes_stale(void)
{
    FILE *file = tmpfile();
    CHECK(file != NULL);
    CHECK_SYSTEM(ftruncate(fileno(file), (off_t)PAGE));
    char *writable = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fileno(file), 0);
    char *code = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED, fileno(file), 0);
    CHECK(writable != MAP_FAILED);
    bool is_stale = false;
    for (int value = 1; value <= 2 && code != MAP_FAILED; value++) {
        __builtin___clear_cache(code, code + code_write(writable, value));
        is_stale |= code_run(code) != value;
    }
    if (code != MAP_FAILED)
        CHECK_SYSTEM(munmap(code, PAGE));
    CHECK_SYSTEM(munmap(writable, PAGE));
    CHECK_SYSTEM(fclose(file));
    return is_stale;
}

bool pools_can_pack(void)
{
#ifdef __linux__
    return true;
#else
    return backend_has_names();
#endif
}

bool dual_can_work(void)
{
    return pools_can_pack() && !second_view_goes_stale();
}

jitmem_pool *new_pool_with(jitmem_mapper *mapper, jitmem_pool_options options)
{
    options.struct_size = sizeof options;
    options.strategy = (jitmem_strategy)test_variant_value();
    jitmem_pool *pool = NULL;
    const int result = jitmem_pool_new(mapper, &options, &pool);
    if (result == -ENOTSUP && on_dual() && !dual_can_work())
        test_skip("dual is refused under an emulator, and on anon outside Linux");
    CHECK_OK(result);
    CHECK_INT(jitmem_pool_strategy(pool), options.strategy);
    return pool;
}

jitmem_pool *new_pool_on(jitmem_mapper *mapper)
{
    return NEW_POOL(mapper, .flags = 0);
}

jitmem_pool *new_pool(void)
{
    jitmem_mapper *mapper = new_mapper();
    jitmem_pool *pool = new_pool_on(mapper);
    jitmem_mapper_free(mapper);
    return pool;
}

jitmem_pool *new_automatic_pool(void)
{
    CHECK_SYSTEM(unsetenv("JITMEM_STRATEGY"));
    jitmem_mapper *mapper = new_mapper();
    jitmem_pool *pool = NULL;
    CHECK_OK(jitmem_pool_new(mapper, NULL, &pool));
    jitmem_mapper_free(mapper);
    return pool;
}

jitmem_pool_stats pool_stats(jitmem_pool *pool)
{
    jitmem_pool_stats stats = {.struct_size = sizeof stats};
    CHECK_OK(jitmem_pool_get_stats(pool, &stats));
    return stats;
}

static void write_function(void *at, size_t size, int value)
{
    CHECK_AT_LEAST(size, CODE_SIZE);
    memset(at, FILLER, size);
    code_write(at, value);
}

int try_add(jitmem_pool *pool, size_t size, int value, function *added)
{
    /* The stack where it will do, since a sanitizer's heap would count as the pool's memory. */
    unsigned char small[4 * KIB];
    unsigned char *code = size <= sizeof small ? small : map_foreign(size).base;
    write_function(code, size, value);
    void *exec = code;
    const int result = jitmem_pool_add(pool, code, size, "function", &exec);
    if (code != small)
        CHECK_SYSTEM(munmap(code, size));
    *added = (function){exec, size, value};
    return result;
}

function add_function(jitmem_pool *pool, size_t size, int value)
{
    function added;
    CHECK_OK(try_add(pool, size, value, &added));
    return added;
}

int try_patch(jitmem_pool *pool, function *target, int value)
{
    unsigned char code[CODE_SIZE];
    const int result = jitmem_pool_patch(pool, target->code, code, code_write(code, value));
    if (result == 0)
        target->value = value;
    return result;
}

void patch_function(jitmem_pool *pool, function *target, int value)
{
    CHECK_OK(try_patch(pool, target, value));
    check_function(*target);
}

void check_function(function target)
{
    CHECK_INT(code_run(target.code), target.value);
    const size_t filler = target.size - CODE_SIZE;
    CHECK_SIZE(code_count_leading(target.code + CODE_SIZE, filler, FILLER), filler);
}

void release_function(jitmem_pool *pool, function *target)
{
    check_function(*target);
    CHECK_OK(jitmem_pool_release(pool, target->code));
    *target = (function){NULL, 0, 0};
}

jitmem_span open_span(jitmem_pool *pool, size_t size, int value)
{
    jitmem_span span;
    CHECK_OK(jitmem_pool_reserve(pool, size, &span));
    CHECK_SIZE(span.size, size);
    write_function(span.write, size, value);
    return span;
}

function commit_span(jitmem_pool *pool, jitmem_span *span, size_t size, int value)
{
    const function made = {span->exec, size, value};
    CHECK_OK(jitmem_pool_commit(pool, span, size, NULL));
    CHECK_POINTER(span->exec, made.code);
    CHECK_POINTER(span->write, NULL);
    CHECK_SIZE(span->size, size);
    check_function(made);
    return made;
}

void exercise_pool(jitmem_pool *pool)
{
    function held[40];
    for (size_t i = 0; i < COUNT(held); i++) {
        held[i] = add_function(pool, i % 20 == 19 ? 300 * KIB : CODE_SIZE + 100 * i, (int)i);
        check_function(held[i]);
        patch_function(pool, &held[i], (int)i + 1000);
    }
    for (size_t i = 0; i < COUNT(held); i++) {
        release_function(pool, &held[i]);
        if (i % 20 == 19)
            CHECK_OK(jitmem_pool_trim(pool));
    }
}
