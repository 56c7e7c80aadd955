/* Which storage a pool gets. It keeps it for good, so a passing shortage must not decide. */
#include "pool/storage/storage.h"

static int choose_view(jitmem_mapper *mapper, jitmem_strategy strategy, const jm_storage **storage)
{
    *storage = &jm_storage_view;
    if (strategy > JITMEM_STRATEGY_DUAL)
        return jm_fail(-ENOTSUP,
                       "there can be no write view: JITMEM_STRATEGY asks for %s; unset it",
                       strategy == JITMEM_STRATEGY_FLIP ? "flip" : "replace");
    return jm_dual_check_view(mapper);
}

static int choose_jit_pages(jitmem_strategy strategy, const jm_storage **storage)
{
    *storage = jm_jit_pages_follow_thread() ? &jm_storage_jit : &jm_storage_jit_flip;
    if (strategy == JITMEM_STRATEGY_AUTO || strategy == (*storage)->strategy)
        return 0;
    return jm_fail(-ENOTSUP, "the hardened runtime allows only one strategy on this processor; "
                             "leave the choice to the pool");
}

static bool is_shortage(int error)
{
    return error == -ENOMEM || error == -EMFILE || error == -ENFILE || error == -ENOSPC;
}

static const jm_storage *without_dual(const jitmem_mapper *mapper, jitmem_strategy strategy)
{
    bool replaces = jm_block_can_replace(mapper) && strategy != JITMEM_STRATEGY_FLIP;
    return replaces ? &jm_storage_replace : &jm_storage_flip;
}

int jm_storage_try(jitmem_mapper *mapper, const jm_needs *needs, jitmem_strategy strategy,
                   const jm_storage **storage)
{
    int error = jm_dual_check(mapper, needs);
    if (!error)
        return 0;
    *storage = without_dual(mapper, strategy);
    /* The needs may change the pages, but not whether the program's call succeeds. */
    if (needs->audience && error != -ENOMEM)
        error = jm_dual_check(mapper, &(jm_needs){0});
    if (!error || (strategy == JITMEM_STRATEGY_AUTO && !is_shortage(error)))
        return 0;
    return jm_fail(error == -ESTALE ? -ENOTSUP : error, "the dual strategy cannot be used: %s",
                   jm_why_no_dual(mapper, error));
}

int jm_storage_choose(jitmem_mapper *mapper, jitmem_purpose purpose,
                      const jitmem_pool_options *options, const jm_storage **storage)
{
    jitmem_strategy strategy = options->strategy;
    if (options->flags & JITMEM_POOL_WRITE_VIEW)
        return choose_view(mapper, strategy, storage);
    if (purpose == JITMEM_RWDATA) {
        *storage = &jm_storage_plain;
        return 0;
    }
    if (purpose == JITMEM_CODE && jm_needs_jit_pages())
        return choose_jit_pages(strategy, storage);
    if (strategy == JITMEM_STRATEGY_REPLACE && !jm_block_can_replace(mapper))
        return jm_fail(-ENOTSUP, "the replace strategy needs Linux, or a backend that has files");
    *storage = strategy > JITMEM_STRATEGY_DUAL ? without_dual(mapper, strategy) : &jm_storage_dual;
    return 0;
}
