/*
 * A dual mapping: a write is a store through a second view, with no system call.
 *
 * The price is that some pages cannot be written that way: all of them while fork has left them
 * shared with another process, and those in which a debugger has set a breakpoint. A write then
 * replaces just its pages with a copy. The copies go when the other process has gone, or else once
 * they have cost as much as moving the whole region to new pages.
 */
#include "mapper/dual.h"
#include "pool/storage/sharing.h"
#include "pool/storage/storage.h"

/* Replacing one page takes about as long as moving this many. */
enum { PAGES_PER_COPY = 4 };

typedef struct dual_region {
    jm_region region;
    jm_dual dual;
    jm_sharing *group;
    unsigned generation; /* of the process that made the mapping */
    bool is_retired;     /* the second view is of no more use, whoever else has it */
    bool has_copies;
    size_t debt;   /* what the copies have cost since a move was last tried, in pages moved */
    size_t wasted; /* pages copied by moves that failed, less what has been waited for */
    bool has_no_huge_pages;
} dual_region;

static void set_shared(dual_region *self, bool is_shared)
{
    self->region.is_shared = is_shared;
    self->region.direct = is_shared || self->region.tools ? 0 : self->dual.alias;
}

static int back(dual_region *self, const jm_dual *dual, size_t offset, size_t size)
{
    /* The kernel may search long before it declines, so only a pool that asked keeps asking. */
    for (size_t at = jm_round_up(offset, JM_HUGE_PAGE);
         at + JM_HUGE_PAGE <= offset + size && !self->has_no_huge_pages; at += JM_HUGE_PAGE)
        self->has_no_huge_pages = !jm_dual_make_huge(dual, at) && self->region.unit < JM_HUGE_PAGE;
    return jm_dual_back(dual, offset, size);
}

static bool may_use(const jm_region *region, jm_source source)
{
    return jm_dual_may_use(region->mapper, &(jm_dual){.tools = region->tools, .source = source});
}

static int with_mapper(int (*step)(jitmem_mapper *, jm_dual *), const jm_region *region,
                       jm_dual *dual)
{
    jm_lock(JM_LOCK_MAPPER);
    int error = step(region->mapper, dual);
    jm_unlock(JM_LOCK_MAPPER);
    return error;
}

static void close_dual(jm_region *region)
{
    dual_region *self = (dual_region *)region;
    if (self->dual.alias)
        jm_dual_close(region->mapper, &self->dual);
    jm_sharing_leave(self->group);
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
    int error = with_mapper(jm_dual_open, region, &dual);
    size_t end = region->size / region->unit;
    for (size_t unit = 0, count; unit < end && !error; unit += count) {
        count = jm_units_alike(region, unit, end);
        size_t offset = unit * region->unit, size = count * region->unit;
        if (region->units[unit] == JM_BACKED && !(error = back(self, &dual, offset, size))) {
            memcpy(jm_pointer(dual.alias + offset), jm_pointer(region->base + offset), size);
            jm_flush_code(dual.alias + offset, size);
            self->wasted += size / jitmem_page_size();
        }
    }
    if (!error)
        error = with_mapper(jm_dual_show, region, &dual);
    if (error) {
        jm_dual_close(region->mapper, &dual);
        return error;
    }
    if (self->dual.offset && !region->is_shared) /* the image would keep its old place */
        jm_shared_discard(self->dual.alias, self->dual.size);
    close_dual(region);
    *self = (dual_region){.region = *region, .dual = dual, .generation = jm_process_generation()};
    region->is_settled = region->is_advised = false;
    set_shared(self, false);
    return 0;
}

/* Losing the name is better than losing what dual promises to running code. */
static int move(dual_region *self, jm_source source, int cause)
{
    jm_region *region = &self->region;
    for (; source < JM_SOURCES; source++) {
        if (!may_use(region, source))
            continue;
        int error = move_to(self, source);
        if (!error)
            return 0;
        /* With room, this source would have got round what stopped the earlier ones. */
        if (source != JM_FROM_IMAGE && (!cause || error == -ENOMEM))
            cause = error;
    }
    return jm_fail(cause, "cannot get shared pages for the pool of \"%s\": %s",
                   jitmem_mapper_name(region->mapper), jm_why_no_dual(region->mapper, cause));
}

static int open_dual(jm_region *region)
{
    return move((dual_region *)region, JM_FROM_IMAGE, 0);
}

static bool try_move(dual_region *self)
{
    bool was_muted = jm_mute_errors(true);
    self->debt = 0;
    int error = open_dual(&self->region);
    jm_mute_errors(was_muted);
    return !error;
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

static bool unshare(jm_region *region, bool may_move)
{
    dual_region *self = (dual_region *)region;
    if (region->is_shared && !self->is_retired && jm_sharing_is_over(self->group)) {
        /* Only the process that made an image can put names in it. */
        self->is_retired = (self->dual.offset && self->generation != jm_process_generation()) ||
                           (self->has_copies && jm_dual_restore(region->mapper, &self->dual) != 0);
        self->has_copies &= self->is_retired;
        self->debt = self->is_retired ? self->debt : 0;
        set_shared(self, self->is_retired);
    }
    return !region->is_shared || (may_move && try_move(self));
}

/* False if the view that runs does not show the edit. */
static bool store(dual_region *self, const jm_edit *edit)
{
    const jm_region *region = &self->region;
    jm_region_store(region, &self->dual, edit);
    if (jm_dual_is_private(&self->dual) &&
        memcmp(jm_pointer(edit->address),
               jm_pointer(self->dual.alias + (edit->address - region->base)), edit->end) != 0)
        return false;
    jm_region_announce(region, self->dual.offset, edit);
    return true;
}

static int copy(dual_region *self, const jm_edit *edit)
{
    jm_dual_prepare_restore(&self->dual);
    self->debt += PAGES_PER_COPY + edit->end / jitmem_page_size();
    int error = jm_block_replace(self->region.mapper, edit, self->region.prot);
    self->has_copies |= !error;
    return error;
}

/* After a full disk or a limit on files. A try that fails late is followed by a pause. */
static void return_to_image(dual_region *self)
{
    jm_region *region = &self->region;
    int error = self->wasted >= PAGES_PER_COPY ? -ENOSPC : move_to(self, JM_FROM_IMAGE);
    self->wasted -= jm_min(self->wasted, PAGES_PER_COPY);
    jm_code_count(jm_mapper_code(region->mapper), error);
}

static int write_dual(jm_region *region, const jm_edit *edit)
{
    dual_region *self = (dual_region *)region;
    if (edit->size && region->tools && !self->dual.offset && may_use(region, JM_FROM_IMAGE))
        return_to_image(self);
    if (unshare(region, false) && store(self, edit))
        return 0;
    bool is_due =
        self->debt && (self->debt >= region->size / jitmem_page_size() || jm_copies_are_many());
    if (is_due && try_move(self) && store(self, edit))
        return 0;
    bool was_muted = jm_mute_errors(true);
    int error = copy(self, edit);
    jm_mute_errors(was_muted);
    /* A copy needs a file, or pages that may become executable, and a move can do without both. */
    if (error && !(error = open_dual(region)))
        store(self, edit);
    return error;
}

static bool discard(jm_region *region, size_t offset, size_t size)
{
    return jm_dual_discard(&((dual_region *)region)->dual, offset, size);
}

/* Short of a move, pages get new places in the image by being copied there. */
static void renew(jm_region *region, size_t offset, size_t size)
{
    dual_region *self = (dual_region *)region;
    if (!self->dual.offset || (size == region->size && try_move(self)))
        return;
    jm_region_renew(region, offset, size);
    self->is_retired = true;
    set_shared(self, true);
}

static void before_fork(jm_region *region)
{
    dual_region *self = (dual_region *)region;
    if (!region->is_shared && !self->group)
        self->group = jm_sharing_join();
    set_shared(self, true);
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
                                    .renew = renew,
                                    .before_fork = before_fork,
                                    .unshare = unshare};
