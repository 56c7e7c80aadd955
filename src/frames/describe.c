/* The calls that take details. A static program that uses none of them needs no dlopen. */
#include "frames/details.h"
#include "frames/unwind.h"
#include "pool/private.h"

int jitmem_describe_code(jitmem_mapper *mapper, jitmem_block range,
                         const jitmem_code_details *details)
{
    JM_KEEP_ERRNO;
    if (!mapper)
        return jm_fail_null("mapper");
    jm_details own;
    int error = jm_details_read(details, range, &own);
    if (error || range.size == 0)
        return error;
    if (own.function.frame)
        error = jm_unwinder_find();
    if (!error)
        error = jm_block_describe(mapper, &own.function);
    jm_heap_free(own.large);
    return error;
}

/* A pool's function does not ask the dynamic linker, unless an unwinder has had to be called. */
static int find_unwinders_if_due(const jm_details *own)
{
    return own->function.frame && jm_search_is_due ? jm_unwinder_find() : 0;
}

/* An unwinder that is found late gets the frames that there are. */
static void finish_pools_function(const jm_details *own)
{
    if (own->function.frame && jm_search_is_due) {
        bool was_muted = jm_mute_errors(true);
        jm_unwinder_find();
        jm_mute_errors(was_muted);
    }
    if (own->large)
        jm_heap_free(own->large);
}

int jitmem_pool_commit_with(jitmem_pool *pool, jitmem_span *span, size_t used,
                            const jitmem_code_details *details)
{
    JM_KEEP_ERRNO;
    if (!pool || !span)
        return jm_fail_null(pool ? "span" : "pool");
    jm_details own;
    int error = jm_details_read(details, (jitmem_block){span->exec, used}, &own);
    if (error)
        return error;
    error = find_unwinders_if_due(&own);
    if (!error)
        error = jm_span_commit(pool, span, &own.function);
    finish_pools_function(&own);
    return error;
}

static int add_with_details(jitmem_pool *pool, const void *code, size_t size,
                            const jitmem_code_details *details, uintptr_t *start)
{
    jm_details own;
    int error = jm_details_read(details, (jitmem_block){NULL, size}, &own);
    if (error)
        return error;
    error = find_unwinders_if_due(&own);
    if (!error)
        error = jm_function_add(pool, code, &own.function, jm_details_place);
    finish_pools_function(&own);
    *start = own.function.start;
    return error;
}

int jitmem_pool_add_with(jitmem_pool *pool, const void *code, size_t size,
                         const jitmem_code_details *details, void **exec)
{
    JM_KEEP_ERRNO;
    if (!exec)
        return jm_fail_null("exec");
    uintptr_t start = 0;
    int error = pool && code ? add_with_details(pool, code, size, details, &start)
                             : jm_fail_null(pool ? "code" : "pool");
    *exec = error ? NULL : jm_pointer(start);
    return error;
}
