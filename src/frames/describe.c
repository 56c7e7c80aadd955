/* The calls that take details. A static program that uses neither needs no dlopen. */
#include "frames/details.h"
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
    error = jm_block_describe(mapper, &own.function, &own.frames);
    jm_attachment_drop(own.copy);
    return error;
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
    error = jm_span_commit(pool, span, &own.function, &own.frames);
    jm_attachment_drop(own.copy);
    return error;
}
