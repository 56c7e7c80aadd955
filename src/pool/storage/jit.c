/*
 * macOS's MAP_JIT pages, the only ones that run in a hardened program that has just allow-jit. On
 * Apple silicon the writing thread alone sees them as writable, so other threads go on running
 * them. On Intel they are flipped like any others.
 */
#include "pool/storage/storage.h"

static void store_in_place(const jm_region *region, const jm_edit *edit)
{
    jm_edit_store(edit, edit->address);
    jm_flush_code(edit->address, edit->end);
    jm_region_announce(region, edit);
}

static int write_in_this_thread(jm_region *region, const jm_edit *edit)
{
    jm_jit_pages_set_writable(true);
    store_in_place(region, edit);
    jm_jit_pages_set_writable(false);
    return 0;
}

static int write_jit_flipped(jm_region *region, const jm_edit *edit)
{
    const uintptr_t start = jm_round_down(edit->address, jitmem_page_size());
    const size_t size = jm_round_up(edit->address + edit->end, jitmem_page_size()) - start;
    int error = jm_set_protection(start, size, JM_READ_WRITE);
    if (!error) {
        store_in_place(region, edit);
        error = jm_set_protection(start, size, JM_READ_EXEC | JM_JIT_PAGES);
    }
    return error ? jm_fail(error, "cannot protect %zu bytes of MAP_JIT pages: %s", size,
                           strerror(-error))
                 : 0;
}

static bool discard_jit_pages(jm_region *region, size_t offset, size_t size)
{
    return jm_jit_pages_discard(region->base + offset, size);
}

const jm_storage jm_storage_jit = {.strategy = JITMEM_STRATEGY_DUAL,
                                   .packs = true,
                                   .first_prot = JM_READ_WRITE | JITMEM_EXEC | JM_JIT_PAGES,
                                   .write = write_in_this_thread,
                                   .discard = discard_jit_pages};

const jm_storage jm_storage_jit_flip = {.strategy = JITMEM_STRATEGY_FLIP,
                                        .first_prot = JM_READ_WRITE | JM_JIT_PAGES,
                                        .write = write_jit_flipped,
                                        .discard = discard_jit_pages};
