/*
 * A dual mapping: a write is a store through a second view, with no system call. The price is that
 * fork leaves the pages shared, so each side moves to pages of its own before its first change.
 */
#include "mapper/dual.h"
#include "pool/storage/storage.h"

typedef struct dual_region {
    jm_region region;
    jm_dual dual;
    bool has_no_huge_pages;
} dual_region;

static void set_shared(dual_region *self, bool is_shared)
{
    self->region.is_shared = is_shared;
    self->region.direct = is_shared || self->region.tools ? 0 : self->dual.alias;
}

/* A huge page takes a sixth of the time of its small ones, and one of those is enough to ask. */
static int back(dual_region *self, const jm_dual *dual, size_t offset, size_t size)
{
    for (size_t at = jm_round_up(offset, JM_HUGE_PAGE);
         at + JM_HUGE_PAGE <= offset + size && !self->has_no_huge_pages; at += JM_HUGE_PAGE) {
        bool is_huge = jm_dual_back(dual, at, jitmem_page_size()) == 0 &&
                       jm_shared_make_huge(dual->alias + at, JM_HUGE_PAGE);
        if (is_huge && dual == &self->dual)
            jm_shared_make_huge(dual->base + at, JM_HUGE_PAGE);
        /* The kernel may search long before it declines, so only a pool that asked keeps asking. */
        self->has_no_huge_pages = !is_huge && self->region.unit < JM_HUGE_PAGE;
    }
    return jm_dual_back(dual, offset, size);
}

static int move_to(dual_region *self, jm_source source)
{
    jm_region *region = &self->region;
    jm_dual dual = {.base = region->base,
                    .size = region->size,
                    .prot = region->prot,
                    .tools = region->tools,
                    .source = source,
                    .is_first = !self->dual.alias};
    int error = jm_dual_open(region->mapper, &dual);
    size_t end = region->size / region->unit;
    for (size_t unit = 0, count; unit < end && !error; unit += count) {
        count = jm_units_alike(region, unit, end);
        size_t offset = unit * region->unit, size = count * region->unit;
        if (region->units[unit] == JM_BACKED && !(error = back(self, &dual, offset, size)))
            memcpy(jm_pointer(dual.alias + offset), jm_pointer(region->base + offset), size);
    }
    if (!error)
        error = jm_dual_show(region->mapper, &dual);
    if (error || self->dual.alias)
        jm_dual_close(error ? &dual : &self->dual);
    if (!error) {
        self->dual = dual;
        set_shared(self, false);
    }
    return error;
}

/* Losing the name is better than losing what dual promises to running code. */
static int move(dual_region *self, jm_source source, int cause)
{
    jm_region *region = &self->region;
    for (; source < JM_SOURCES; source++) {
        if (!jm_dual_may_use(region->mapper, region->tools, source))
            continue;
        int error = move_to(self, source);
        if (!error)
            return 0;
        cause = cause || source == JM_FROM_IMAGE ? cause : error;
    }
    return jm_fail(cause, "cannot get shared pages for the pool of \"%s\": %s",
                   jitmem_mapper_name(region->mapper), jm_why_no_dual(region->mapper, cause));
}

static int open_dual(jm_region *region)
{
    return move((dual_region *)region, JM_FROM_IMAGE, 0);
}

static void close_dual(jm_region *region)
{
    jm_dual_close(&((dual_region *)region)->dual);
}

static int back_dual(jm_region *region, size_t offset, size_t size)
{
    dual_region *self = (dual_region *)region;
    return back(self, &self->dual, offset, size);
}

static int relocate(jm_region *region, int cause)
{
    dual_region *self = (dual_region *)region;
    return move(self, self->dual.source + 1, cause);
}

static int write_dual(jm_region *region, const jm_edit *edit)
{
    dual_region *self = (dual_region *)region;
    int error = region->is_shared ? open_dual(region) : 0;
    if (error)
        return error;
    size_t offset = edit->address - region->base;
    jm_edit_store(edit, self->dual.alias + offset);
    (edit->size ? jm_sync_code : jm_flush_code)(edit->address, edit->end);
    if (region->tools && edit->size)
        jm_code_announce(jm_mapper_code(region->mapper),
                         (jm_code_event){JM_CODE_NEW | JM_CODE_CHANGED, edit->address, edit->size,
                                         self->dual.offset ? self->dual.offset + offset : 0});
    return 0;
}

static bool discard(jm_region *region, size_t offset, size_t size)
{
    return jm_shared_discard(((dual_region *)region)->dual.alias + offset, size);
}

static void before_fork(jm_region *region)
{
    set_shared((dual_region *)region, true);
}

const jm_storage jm_storage_dual = {.strategy = JITMEM_STRATEGY_DUAL,
                                    .packs = true,
                                    .maps_itself = true,
                                    .region_size = sizeof(dual_region),
                                    .open = open_dual,
                                    .close = close_dual,
                                    .back = back_dual,
                                    .relocate = relocate,
                                    .write = write_dual,
                                    .discard = discard,
                                    .before_fork = before_fork};
