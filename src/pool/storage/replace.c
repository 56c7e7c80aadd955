/*
 * Private pages that are replaced with an edited copy. It works where a second view does not, and
 * code keeps running throughout. But each write takes several system calls and copies a page.
 */
#include "pool/storage/storage.h"

static int write_replacing(jm_region *region, const jm_edit *edit)
{
    /* Constants can be read all through a flip, which is cheaper. */
    bool is_code = region->prot & JITMEM_EXEC;
    return (is_code ? jm_block_replace : jm_block_flip)(region->mapper, edit, region->prot);
}

const jm_storage jm_storage_replace = {.strategy = JITMEM_STRATEGY_REPLACE,
                                       .packs = true,
                                       .write = write_replacing,
                                       .discard = jm_region_discard,
                                       .renew = jm_region_renew};
