/* Private pages that are writable for good: for an engine's data, and never for code. */
#include "pool/storage/storage.h"

static uintptr_t direct_base(const jm_region *region)
{
    return region->base;
}

static int write_plain(jm_region *region, const jm_edit *edit)
{
    (void)region;
    jm_edit_store(edit, edit->address);
    return 0;
}

const jm_storage jm_storage_plain = {.strategy = JITMEM_STRATEGY_FLIP,
                                     .packs = true,
                                     .direct = direct_base,
                                     .write = write_plain,
                                     .discard = jm_region_discard};
