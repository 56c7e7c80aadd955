/* jitmem_describe_code. It stands alone so that a static program without it needs no dlopen. */
#include "code/details.h"
#include "mapper/internal.h"

int jitmem_describe_code(jitmem_mapper *mapper, jitmem_block range,
                         const jitmem_code_details *details)
{
    JM_KEEP_ERRNO;
    jitmem_code_details own;
    int error = mapper ? jm_details_check(details, range.size, &own) : jm_fail_null("mapper");
    if (error)
        return error;
    if (jm_details_have_frame(&own) && jm_unwinder_find() != 0)
        return jm_fail_heap("the unwinder's tables");
    return jm_block_describe(mapper, range, &own);
}
