/*
 * libffi's closure allocator, as one pool with a write view. It takes the place of libffi's
 * src/closures.c; configure with --disable-exec-static-tramp and link with jitmem.
 */
#include <ffi.h>
#include <jitmem/pool.h>
#include <pthread.h>
#include <stdint.h>

#ifndef JITMEM_LIBFFI_NAME
#define JITMEM_LIBFFI_NAME "libffi-closures"
#endif

static jitmem_pool *pool; /* NULL if it cannot be made, which every call refuses */
static pthread_once_t once = PTHREAD_ONCE_INIT;

static void make_pool(void)
{
    const jitmem_pool_options options = {.struct_size = sizeof options,
                                         .flags = JITMEM_POOL_WRITE_VIEW,
                                         .symbol = "ffi_closure_trampoline"};
    jitmem_mapper *mapper;
    if (jitmem_mapper_new(JITMEM_LIBFFI_NAME, NULL, &mapper) == 0 &&
        jitmem_pool_new(mapper, &options, &pool) != 0)
        jitmem_mapper_free(mapper);
}

static jitmem_pool *get_pool(void)
{
    pthread_once(&once, make_pool);
    return pool;
}

/*
 * The allocator is not told when the trampoline has been written, so the closure is committed
 * empty. libffi synchronises the caches itself.
 */
void *ffi_closure_alloc(size_t size, void **code)
{
    jitmem_span span;
    if (!code || jitmem_pool_reserve(get_pool(), size ? size : 1, &span) != 0)
        return NULL;
    if (jitmem_pool_commit(pool, &span, span.size, NULL) != 0) {
        jitmem_pool_release(pool, span.exec);
        return NULL;
    }
    *code = span.exec;
    return span.write;
}

/* Takes either of a closure's addresses. */
void ffi_closure_free(void *closure)
{
    jitmem_span span;
    if (closure && jitmem_pool_find(get_pool(), closure, &span) == 0)
        jitmem_pool_release(pool, span.exec);
}

/* Some callers bring memory of their own, which runs where it is written. */
__attribute__((visibility("hidden"))) void *ffi_data_to_code_pointer(void *data)
{
    jitmem_span span;
    if (jitmem_pool_find(get_pool(), data, &span) != 0)
        return data;
    size_t offset = (uintptr_t)data - (uintptr_t)span.write;
    return offset < span.size ? (char *)span.exec + offset : data;
}

/* No closure has a static trampoline. */
__attribute__((visibility("hidden"))) int ffi_tramp_is_present(void *closure)
{
    (void)closure;
    return 0;
}
