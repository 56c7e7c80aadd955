/*
 * A dual mapping: a write is a store through the alias, with no system call.
 *
 * The price is that a frozen region cannot be written that way. The pool keeps new functions out of
 * it, and a patch replaces just its pages with a copy. The alias then misses those, so later writes
 * are copies too, until they have cost as much as a clone of the whole region.
 *
 * With a write view the user has the alias, so the pages are never frozen, replaced or cloned.
 */
#include "pool/storage/storage.h"

/* Replacing one page takes about as long as cloning this many. */
enum { PAGES_PER_COPY = 4 };

static bool alias_is_usable(const jm_region *region)
{
    return !jm_is_frozen(region) && region->copied_pages == 0;
}

static uintptr_t direct_alias(const jm_region *region)
{
    return alias_is_usable(region) && !region->needs->audience ? region->dual->alias : 0;
}

static int clone_region(jm_region *region, jm_choice choice)
{
    int error = jm_dual_clone(region->dual, choice);
    if (!error)
        region->copied_pages = 0;
    return error;
}

/* False if the view that runs misses the edit, as a private page does after a breakpoint. */
static bool store_through_alias(const jm_region *region, const jm_edit *edit)
{
    uintptr_t place = region->dual->alias + (edit->address - region->base);
    jm_edit_store(edit, place);
    jm_flush_code(edit->address, edit->end);
    if (region->dual->is_private &&
        memcmp(jm_pointer(edit->address), jm_pointer(place), edit->end) != 0)
        return false;
    jm_region_announce(region, edit);
    return true;
}

static bool copy_pages(jm_region *region, const jm_edit *edit)
{
    bool was_muted = jm_mute_errors(true);
    int error = jm_block_replace(region->mapper, edit, region->prot);
    jm_mute_errors(was_muted);
    if (!error)
        region->copied_pages += 1 + edit->end / jitmem_page_size() / PAGES_PER_COPY;
    return !error;
}

static bool clone_is_due(const jm_region *region)
{
    if (region->copied_pages == 0)
        return false;
    return jm_copies_are_many() ||
           region->copied_pages * PAGES_PER_COPY >= region->backed_bytes / jitmem_page_size();
}

/* The source that the needs name may have room again, as after a full disk. */
static void return_to_wanted_source(jm_region *region)
{
    if (!region->needs->source || region->dual->pages.source == region->needs->source)
        return;
    if (region->clone_delay > 0) {
        region->clone_delay--;
        return;
    }
    /* Other failures come before anything is copied, and so cost little. */
    if (clone_region(region, JM_FIRST_SOURCE) == -ENOSPC)
        region->clone_delay = region->backed_bytes / jitmem_page_size() / PAGES_PER_COPY;
}

static int write_dual(jm_region *region, const jm_edit *edit)
{
    if (edit->size)
        return_to_wanted_source(region);
    if (clone_is_due(region))
        clone_region(region, JM_ANY_SOURCE);
    if (alias_is_usable(region) && store_through_alias(region, edit))
        return 0;
    if (copy_pages(region, edit))
        return 0;
    /* A copy needs a file, or pages that may become executable, and a clone can do without both. */
    int error = clone_region(region, JM_ANY_SOURCE);
    if (error)
        return jm_fail_shared_pages(region->mapper, error);
    store_through_alias(region, edit);
    return 0;
}

static bool discard_dual(jm_region *region, size_t offset, size_t size)
{
    return region->copied_pages == 0 && jm_dual_discard(region->dual, offset, size);
}

/* Short of a clone, pages are renewed by being copied when they are next written. */
static void renew_dual(jm_region *region, size_t offset, size_t size)
{
    if (region->dual->pages.source != region->needs->source)
        return;
    if (size == region->size && clone_region(region, JM_ANY_SOURCE) == 0)
        return;
    jm_region_renew(region, offset, size);
    region->copied_pages = jm_max(region->copied_pages, 1);
}

const jm_storage jm_storage_dual = {.strategy = JITMEM_STRATEGY_DUAL,
                                    .packs = true,
                                    .is_dual = true,
                                    .needs_trial = true,
                                    .direct = direct_alias,
                                    .write = write_dual,
                                    .discard = discard_dual,
                                    .clone = clone_region,
                                    .renew = renew_dual};

static int write_view(jm_region *region, const jm_edit *edit)
{
    store_through_alias(region, edit);
    return 0;
}

const jm_storage jm_storage_view = {.strategy = JITMEM_STRATEGY_DUAL,
                                    .packs = true,
                                    .is_dual = true,
                                    .has_view = true,
                                    .direct = direct_alias,
                                    .write = write_view,
                                    .discard = discard_dual};
