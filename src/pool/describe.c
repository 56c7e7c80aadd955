/* jitmem_pool_commit_with. It stands alone so that a static program without it needs no dlopen. */
#include "code/details.h"
#include "pool/internal.h"

int jitmem_pool_commit_with(jitmem_pool *pool, jitmem_span *span, size_t used,
                            const jitmem_code_details *details)
{
    JM_KEEP_ERRNO;
    if (!pool || !span)
        return jm_fail_null(pool ? "span" : "pool");
    jitmem_code_details own;
    int error = jm_details_check(details, used, &own);
    if (error)
        return error;
    if (jm_details_have_frame(&own) && jm_unwinder_find() != 0)
        return jm_fail_heap("the unwinder's tables");
    return jm_span_commit(pool, span, used, own.symbol, jm_details_need_copy(&own) ? &own : NULL);
}
