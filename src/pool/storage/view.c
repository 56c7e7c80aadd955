/*
 * A dual block of the mapper's, whose second view is the user's too, for as long as a function
 * lives. So the pages can never be replaced: fork copies them, and perf's image cannot be renewed.
 */
#include "mapper/dual.h"
#include "pool/storage/storage.h"

typedef struct view_region {
    jm_region region;
    jm_dual dual; /* a copy of the mapper's */
} view_region;

static bool look_up(jm_region *region)
{
    view_region *self = (view_region *)region;
    self->dual = jm_block_view(region->mapper, region->base, region->units, region->unit);
    region->view = self->dual.alias;
    region->direct = region->tools ? 0 : region->view;
    region->is_settled = false;
    return region->view != 0;
}

static int open_view(jm_region *region)
{
    look_up(region);
    return 0;
}

static void close_view(jm_region *region)
{
    jm_block_disown_view(region->mapper, region->base, region->units);
}

static int back(jm_region *region, size_t offset, size_t size)
{
    const jm_dual *dual = &((view_region *)region)->dual;
    for (size_t at = jm_round_up(offset, JM_HUGE_PAGE);
         at + JM_HUGE_PAGE <= offset + size && jm_dual_make_huge(dual, at);)
        at += JM_HUGE_PAGE;
    return jm_dual_back(dual, offset, size);
}

static int refuse(jm_region *region, int cause)
{
    return jm_fail(cause, "cannot get memory for the pool of \"%s\": %s",
                   jitmem_mapper_name(region->mapper), jm_why_no_dual(region->mapper, cause));
}

static int write_view(jm_region *region, const jm_edit *edit)
{
    jm_region_store(region, &((view_region *)region)->dual, edit);
    jm_region_announce(region, ((view_region *)region)->dual.offset, edit);
    return 0;
}

static bool discard(jm_region *region, size_t offset, size_t size)
{
    return jm_dual_discard(&((view_region *)region)->dual, offset, size);
}

const jm_storage jm_storage_view = {.strategy = JITMEM_STRATEGY_DUAL,
                                    .packs = true,
                                    .has_view = true,
                                    .region_size = sizeof(view_region),
                                    .open = open_view,
                                    .close = close_view,
                                    .back = back,
                                    .relocate = refuse,
                                    .write = write_view,
                                    .discard = discard,
                                    .in_child = look_up};
