/*
 * Private pages that are made writable for a moment. It needs nothing but mprotect and leaves no
 * writable view of code. But nothing on a page can run meanwhile, so a function has whole pages.
 */
#include "pool/storage/storage.h"

static int write_flipped(jm_region *region, const jm_edit *edit)
{
    if (!edit->is_patch) /* the pages get a new function, or lose theirs */
        jm_region_renew(region, edit->address - region->base, edit->end);
    return jm_block_flip(region->mapper, edit, region->prot);
}

const jm_storage jm_storage_flip = {.strategy = JITMEM_STRATEGY_FLIP,
                                    .first_prot = JM_READ_WRITE,
                                    .write = write_flipped,
                                    .discard = jm_region_discard};
