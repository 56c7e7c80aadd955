/* Finds out whether dual mappings work, by running code from one. */
#include "mapper/internal.h"

static bool runs_what_is_stored(const jm_dual *dual)
{
    for (unsigned answer = 1; answer <= 2; answer++) {
        if (!jm_sample_write(jm_pointer(dual->alias), answer))
            return true;
        jm_sync_code(dual->base, JM_SAMPLE_SIZE);
        if (memcmp(jm_pointer(dual->base), jm_pointer(dual->alias), JM_SAMPLE_SIZE) != 0 ||
            jm_sample_call(dual->base) != answer)
            return false;
    }
    return true;
}

/* An emulator that watches only the running view goes on running the code that it translated. */
bool jm_dual_goes_stale(const jm_dual *dual)
{
    static const jm_source *_Atomic proven;
    if (!(dual->prot & JITMEM_EXEC) || (dual->pages.source == proven && !dual->is_private))
        return false;
    const bool works = runs_what_is_stored(dual);
    memset(jm_pointer(dual->alias), 0, JM_SAMPLE_SIZE);
    if (works)
        proven = dual->pages.source;
    return !works;
}

/* A pool would go on to the next source too, if this one had no room. */
static int back_first_page(jm_dual *dual)
{
    int error = jm_dual_back(dual, 0, jitmem_page_size());
    while (error && jm_dual_rebuild(dual, JM_LATER_SOURCE) == 0)
        error = jm_dual_back(dual, 0, jitmem_page_size());
    return error;
}

static int try_dual_block(jm_block *block)
{
    int error = jm_dual_open(block, false);
    if (error)
        return error;
    jm_dual *dual = block->dual;
    if (block->needs.wants_private && !dual->is_private)
        error = -ENOTSUP;
    if (!error)
        error = back_first_page(dual);
    if (!error && jm_dual_goes_stale(dual))
        error = -ESTALE;
    jm_dual_close(dual);
    return error;
}

int jm_dual_check(jitmem_mapper *mapper, const jm_needs *needs)
{
    jm_block block = {
        .mapper = mapper,
        .size = jm_round_up(JM_SMALLEST_FILE, jitmem_page_size()),
        .needs = {.wants_anonymous = needs->wants_anonymous, .wants_private = needs->wants_private},
        .is_owned = true};
    int error = jm_map(&block.zeros.base, block.size, JITMEM_NONE, JM_ANYWHERE, JM_NO_FILE, 0);
    if (error)
        return error;
    jm_lock(JM_LOCK_MAPPER);
    size_t unnamed_blocks = mapper->stats.unnamed_blocks;
    error = try_dual_block(&block);
    mapper->stats.unnamed_blocks = unnamed_blocks;
    jm_unlock(JM_LOCK_MAPPER);
    jm_drop(block.zeros.base, block.size);
    return error;
}

int jm_dual_check_view(jitmem_mapper *mapper)
{
    static atomic_uint has_worked;
    if (!JM_CAN_MOVE)
        return jm_fail(-ENOTSUP,
                       "a write view needs Linux, where a child of fork can be given its own");
    const jm_needs needs = {.wants_anonymous = mapper->needs.wants_anonymous};
    int error = has_worked ? 0 : jm_dual_check(mapper, &needs);
    if (error)
        return jm_fail(error == -ESTALE ? -ENOTSUP : error, "there can be no write view: %s",
                       jm_why_no_dual(mapper, error));
    has_worked = true;
    return 0;
}
