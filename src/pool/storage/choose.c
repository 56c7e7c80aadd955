/* Which storage a pool gets. */
#include "mapper/dual.h"
#include "pool/storage/storage.h"

int jm_storage_choose(jitmem_mapper *mapper, jitmem_purpose purpose, unsigned tools,
                      jitmem_strategy strategy, const jm_storage **storage)
{
    *storage = purpose == JITMEM_RWDATA ? &jm_storage_plain : &jm_storage_flip;
    if (purpose == JITMEM_RWDATA || strategy == JITMEM_STRATEGY_FLIP)
        return 0;
    int error = jm_dual_check(mapper, 0);
    if (!error)
        *storage = (jm_tools_needs(tools) & (JM_NEEDS_IMAGE | JM_NEEDS_PRIVATE)) ||
                           jm_tools_need_anonymous(mapper, tools)
                       ? &jm_storage_replace
                       : &jm_storage_dual;
    else if (strategy == JITMEM_STRATEGY_DUAL)
        return jm_fail(error == -ESTALE ? -ENOTSUP : error, "the dual strategy cannot be used: %s",
                       jm_why_no_dual(mapper, error));
    return 0;
}
