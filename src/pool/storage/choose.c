/* Which storage a pool gets. */
#include "mapper/dual.h"
#include "pool/storage/storage.h"

int jm_storage_choose(jitmem_mapper *mapper, jitmem_purpose purpose, unsigned tools,
                      const jitmem_pool_options *options, const jm_storage **storage)
{
    jitmem_strategy strategy = options->strategy;
    if (options->flags & JITMEM_POOL_WRITE_VIEW) {
        *storage = &jm_storage_view;
        return strategy == JITMEM_STRATEGY_FLIP
                   ? jm_fail(-ENOTSUP,
                             "there can be no write view: JITMEM_STRATEGY asks for flip; unset it")
                   : jm_dual_check_view(mapper);
    }
    if (purpose == JITMEM_CODE && jm_needs_jit_pages()) {
        *storage = jm_jit_pages_follow_thread() ? &jm_storage_jit : &jm_storage_jit_flip;
        return strategy == JITMEM_STRATEGY_AUTO || strategy == (*storage)->strategy
                   ? 0
                   : jm_fail(-ENOTSUP,
                             "the hardened runtime allows only the other strategy on this "
                             "processor; leave the choice to the pool");
    }
    *storage = purpose == JITMEM_RWDATA ? &jm_storage_plain : &jm_storage_flip;
    if (purpose == JITMEM_RWDATA || strategy == JITMEM_STRATEGY_FLIP)
        return 0;
    int error = jm_dual_check(mapper, tools);
    if (!error) {
        *storage = &jm_storage_dual;
        return 0;
    }
    /* A tool may change the pages, but not whether the program's call succeeds. */
    if (strategy == JITMEM_STRATEGY_DUAL && (!tools || (error = jm_dual_check(mapper, 0))))
        return jm_fail(error == -ESTALE ? -ENOTSUP : error, "the dual strategy cannot be used: %s",
                       jm_why_no_dual(mapper, error));
    if (jm_block_can_replace(mapper))
        *storage = &jm_storage_replace;
    return 0;
}
