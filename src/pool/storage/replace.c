/*
 * Private pages that are replaced with an edited copy. It works where a second view does not, and
 * code keeps running throughout. But each write takes several system calls and copies a page.
 */
#include "pool/storage/storage.h"

static int write_replacing(jm_region *region, const jm_edit *edit)
{
    if (region->tools && !edit->is_patch) /* the pages get a new function, or lose theirs */
        jm_block_leave_image(region->mapper, (jm_bounds){edit->address, edit->address + edit->end});
    /* Constants can be read all through a flip, which is cheaper. */
    return (region->prot & JITMEM_EXEC && edit->is_patch ? jm_block_replace : jm_block_flip)(
        region->mapper, edit, region->prot);
}

const jm_storage jm_storage_replace = {.strategy = JITMEM_STRATEGY_FLIP,
                                       .first_prot = JM_READ_WRITE,
                                       .region_size = sizeof(jm_region),
                                       .write = write_replacing,
                                       .discard = jm_region_discard};
