/* Private pages that are writable for good: for an engine's data, and never for code. */
#include "pool/storage/storage.h"

static int open_plain(jm_region *region)
{
    region->direct = region->base;
    return 0;
}

static int write_plain(jm_region *region, const jm_edit *edit)
{
    (void)region;
    jm_edit_store(edit, edit->address);
    return 0;
}

const jm_storage jm_storage_plain = {.strategy = JITMEM_STRATEGY_FLIP,
                                     .packs = true,
                                     .region_size = sizeof(jm_region),
                                     .open = open_plain,
                                     .write = write_plain,
                                     .discard = jm_region_discard};
