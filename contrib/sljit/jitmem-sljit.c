/* sljit's allocator, as one pool with a write view. */
#include "jitmem-sljit.h"

#include <jitmem/pool.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

#ifndef JITMEM_SLJIT_NAME
#define JITMEM_SLJIT_NAME "sljit"
#endif

static jitmem_pool *pool; /* NULL if it cannot be made, which every call refuses */
static pthread_once_t once = PTHREAD_ONCE_INIT;

/* sljit_generate_code allocates, writes and reports the end without returning in between. */
static _Thread_local jitmem_span unfinished;

static void make_pool(void)
{
    const jitmem_pool_options options = {.struct_size = sizeof options,
                                         .flags = JITMEM_POOL_WRITE_VIEW};
    jitmem_mapper *mapper;
    if (jitmem_mapper_new(JITMEM_SLJIT_NAME, NULL, &mapper) == 0 &&
        jitmem_pool_new(mapper, &options, &pool) != 0)
        jitmem_mapper_free(mapper);
}

static jitmem_pool *get_pool(void)
{
    pthread_once(&once, make_pool);
    return pool;
}

void *jitmem_sljit_allocate(size_t size)
{
    return jitmem_pool_reserve(get_pool(), size, &unfinished) == 0 ? unfinished.write : NULL;
}

/* 0 for an address in the executable view, or outside the pool. */
ptrdiff_t jitmem_sljit_offset(const void *write)
{
    jitmem_span span = unfinished;
    if (write != span.write && (jitmem_pool_find(pool, write, &span) != 0 ||
                                (uintptr_t)write - (uintptr_t)span.write >= span.size))
        return 0;
    return (ptrdiff_t)((uintptr_t)span.exec - (uintptr_t)span.write);
}

/*
 * sljit has no names for its functions, so tools get their numbers. The name is written backwards
 * by hand, because snprintf is a measurable part of the time that a small function takes.
 */
static int commit(size_t size)
{
    static const char prefix[] = "sljit_";
    static atomic_ulong count;
    char text[32] = "";
    char *symbol = text + sizeof text - 1;
    for (unsigned long number = ++count; number; number /= 10)
        *--symbol = (char)('0' + number % 10);
    symbol -= sizeof prefix - 1;
    memcpy(symbol, prefix, sizeof prefix - 1);
    int error = jitmem_pool_commit(pool, &unfinished, size, symbol);
    unfinished = (jitmem_span){NULL, NULL, 0};
    return error;
}

/*
 * A new function is reported by where it runs, and a rewritten jump or constant by where it was
 * written. sljit cannot hear of a failed commit, but an open span can be run and released too.
 */
void jitmem_sljit_written(const void *from, const void *to)
{
    size_t size = (uintptr_t)to - (uintptr_t)from;
    if (from == unfinished.exec && commit(size) == 0)
        return;
    uintptr_t exec = (uintptr_t)from + (uintptr_t)jitmem_sljit_offset(from);
    jitmem_sync((jitmem_block){(void *)exec, size});
}

void jitmem_sljit_free(void *exec)
{
    jitmem_pool_release(pool, exec);
}

void jitmem_sljit_trim(void)
{
    jitmem_pool_trim(get_pool());
}
