/*
 * Makes dual mappings from each source of pages.
 *
 * For a debugger the view that runs is private. Linux still shows it what is written to the file,
 * until a breakpoint gives a page a copy of its own.
 */
#include "mapper/dual.h"

#include "mapper/internal.h"

static bool is_private(unsigned tools)
{
    return jm_tools_needs(tools) & JM_NEEDS_PRIVATE;
}

bool jm_dual_may_use(const jitmem_mapper *mapper, const jm_dual *dual)
{
    enum { LARGEST_LAZY_IMAGE = 256 * JM_MIB }; /* all of it takes room on the disk */
    bool needs_name = mapper->flags & JITMEM_REQUIRE_NAME;
    if (dual->source == JM_FROM_IMAGE)
        return (jm_tools_needs(dual->tools) & JM_NEEDS_IMAGE) &&
               (!dual->is_lazy || dual->size <= LARGEST_LAZY_IMAGE);
    if (dual->source == JM_FROM_ANONYMOUS)
        return !needs_name;
    /* Only a file can be viewed privately or asked for its holes, so we do what anon cannot. */
    return (dual->needs_holes ||
            !jm_tools_need_anonymous(mapper, dual->tools ? dual->tools : mapper->tools)) &&
           (mapper->backend->open || ((is_private(dual->tools) || dual->is_lazy) && !needs_name));
}

bool jm_dual_is_named(const jitmem_mapper *mapper, const jm_dual *dual)
{
    return dual->source == JM_FROM_IMAGE || (dual->source == JM_FROM_FILE && mapper->backend->open);
}

/* Finds addresses for the writable view. A huge page needs them aligned. */
static int reserve_alias(jm_dual *dual)
{
    size_t slack = dual->size % JM_HUGE_PAGE == 0 ? JM_HUGE_PAGE : 0;
    uintptr_t start;
    int error = jm_map(&start, dual->size + slack, JITMEM_NONE, JM_ANYWHERE, JM_NO_FILE, 0);
    if (error)
        return error;
    dual->alias = slack ? jm_round_up(start, slack) : start;
    size_t before = dual->alias - start;
    jm_drop(start, before);
    jm_drop(dual->alias + dual->size, slack - before);
    return 0;
}

static int map_view(const jm_dual *dual, int file, uintptr_t address, size_t offset, size_t size)
{
    bool is_alias = address == dual->alias;
    return (!is_alias && is_private(dual->tools) ? jm_map : jm_map_shared)(
        &address, size, is_alias ? JM_READ_WRITE : dual->prot, JM_REPLACE, file,
        dual->offset + offset);
}

/* The first view of a part of the image is the one that reserves it. */
static int map_from_image(jitmem_mapper *mapper, jm_dual *dual, uintptr_t address, size_t offset,
                          size_t size)
{
    jm_perf_image *image = &mapper->code.image;
    jm_lock(JM_LOCK_CODE);
    int error = jm_perf_prepare(image, mapper->name);
    if (!error && !dual->offset) {
        error = jm_perf_reserve(image, dual->size, &dual->offset);
        dual->is_reserved = dual->is_lazy;
        if (!error && dual->is_reserved)
            error = jm_file_grow(image->output.file, dual->offset, dual->offset + dual->size, true);
    }
    if (!error)
        error = map_view(dual, image->output.file, address, offset, size);
    jm_unlock(JM_LOCK_CODE);
    return error;
}

/* A file system that can fill up would have to give a lazy mapping all its pages at once. */
static int open_file(jitmem_mapper *mapper, jm_dual *dual)
{
    const jm_backend *backend = mapper->backend;
    int file;
    int error = backend->open && !(dual->is_lazy && backend->must_reserve)
                    ? jm_named_file_open(mapper, &file)
                    : jm_file_open_memory(backend->open ? mapper->name : "jitmem", &file);
    if (error)
        return error;
    dual->file = file;
    dual->is_reserved = dual->is_lazy && jm_commit_is_strict();
    error = jm_storage_error(jm_file_grow(file, 0, dual->size, dual->is_reserved), dual->size);
    return error ? error : map_view(dual, file, dual->alias, 0, dual->size);
}

/*
 * It starts out executable, since that cannot always be gained. perf hears of mmap and not of
 * mremap, so the first is made in its place.
 */
static int open_anonymous(jm_dual *dual)
{
    uintptr_t view = dual->base;
    int error = jm_map_shared(&view, dual->size, dual->prot,
                              dual->is_first ? JM_REPLACE : JM_ANYWHERE, JM_NO_FILE, 0);
    if (error)
        return error;
    dual->hidden = dual->is_first ? 0 : view;
    error = jm_map_again(&dual->alias, dual->size, JM_REPLACE, view);
    return error ? error : jm_set_protection(dual->alias, dual->size, JM_READ_WRITE);
}

int jm_dual_open(jitmem_mapper *mapper, jm_dual *dual)
{
    dual->file = JM_NO_FILE;
    int error = reserve_alias(dual);
    if (error)
        return error;
    error = dual->source == JM_FROM_IMAGE ? map_from_image(mapper, dual, dual->alias, 0, dual->size)
            : dual->source == JM_FROM_FILE ? open_file(mapper, dual)
                                           : open_anonymous(dual);
    if (!error)
        jm_set_dumped(dual->alias, dual->size, false);
    return error;
}

int jm_dual_back(const jm_dual *dual, size_t offset, size_t size)
{
    /* Shared anonymous pages are charged when they are mapped, so there it only saves faults. */
    int error = jm_shared_back(dual->alias + offset, size);
    return dual->source == JM_FROM_ANONYMOUS ? 0 : jm_storage_error(error, size);
}

int jm_dual_reserve(jitmem_mapper *mapper, const jm_dual *dual, size_t offset, size_t size)
{
    if (!dual->offset)
        return jm_dual_back(dual, offset, size);
    /* Room on a disk takes no memory. */
    jm_output *image = &mapper->code.image.output;
    size_t start = dual->offset + offset;
    jm_lock(JM_LOCK_CODE);
    bool has_room =
        jm_output_prepare(image) == 0 && jm_file_grow(image->file, start, start + size, true) == 0;
    jm_unlock(JM_LOCK_CODE);
    return has_room ? 0 : jm_dual_back(dual, offset, size);
}

bool jm_dual_make_huge(const jm_dual *dual, size_t offset)
{
    /* One small page is enough to ask. */
    bool is_huge = jm_dual_back(dual, offset, jitmem_page_size()) == 0 &&
                   jm_shared_make_huge(dual->alias + offset, JM_HUGE_PAGE);
    if (is_huge && dual->is_shown)
        jm_shared_make_huge(dual->base + offset, JM_HUGE_PAGE);
    return is_huge;
}

bool jm_dual_discard(const jm_dual *dual, size_t offset, size_t size)
{
    /* Under mlockall, the view that runs is enough to keep the pages in memory. */
    return jm_shared_discard(dual->alias + offset, size) ||
           (jm_unlock_pages(dual->alias, dual->size) &&
            jm_shared_discard(dual->alias + offset, size));
}

/* A private view is in a core file only if it has been written to, even if that was undone. */
static bool show_as_written(const jm_dual *dual)
{
    uintptr_t view = dual->base;
    if (jm_exec_refusals.from_file || jm_dual_back(dual, 0, jitmem_page_size()) != 0 ||
        jm_map(&view, dual->size, JM_READ_WRITE, dual->is_first ? JM_REPLACE : JM_ANYWHERE,
               dual->file, 0) != 0)
        return false;
    bool is_shown = jm_populate(view, jitmem_page_size()) == 0 && jm_discard_is_sure() &&
                    jm_discard(view, jitmem_page_size(), JM_READ_WRITE) &&
                    jm_set_protection(view, dual->size, dual->prot) == 0 &&
                    (dual->is_first || jm_move(view, dual->base, dual->size) == 0);
    if (!is_shown && !dual->is_first)
        jm_drop(view, dual->size);
    return is_shown;
}

static int show(jitmem_mapper *mapper, jm_dual *dual)
{
    if (dual->source == JM_FROM_IMAGE)
        return map_from_image(mapper, dual, dual->base, 0, dual->size);
    if (dual->source == JM_FROM_FILE)
        return is_private(dual->tools) && show_as_written(dual)
                   ? 0
                   : map_view(dual, dual->file, dual->base, 0, dual->size);
    int error = dual->hidden ? jm_move(dual->hidden, dual->base, dual->size) : 0;
    if (!error)
        dual->hidden = 0;
    return error;
}

/* Records that pages are the mapping's own, and tells the tools where they are now mapped from. */
static void note_shown(jitmem_mapper *mapper, const jm_dual *dual, size_t offset, size_t size)
{
    jm_bounds range = {dual->base + offset, dual->base + offset + size};
    if (jm_origin_find(mapper, range.low)) {
        jm_origins_leave_image(mapper, range);
        jm_origins_note(mapper, range, JM_FRESH, false);
    }
    unsigned what = dual->source == JM_FROM_IMAGE ? JM_CODE_MOVED
                    : dual->source == JM_FROM_FILE && !mapper->backend->suits_jitdump
                        ? JM_CODE_COVERED
                        : 0;
    if (dual->tools && what)
        jm_code_announce(
            (jm_code_event){what, range.low, size, dual->offset ? dual->offset + offset : 0});
}

int jm_dual_map(jitmem_mapper *mapper, jm_dual *dual)
{
    int error = show(mapper, dual);
    if (dual->file != JM_NO_FILE && !dual->keeps_file) {
        jm_file_close(dual->file);
        dual->file = JM_NO_FILE;
    }
    dual->is_shown = !error;
    return error;
}

int jm_dual_show(jitmem_mapper *mapper, jm_dual *dual)
{
    int error = jm_dual_map(mapper, dual);
    if (!error) {
        mapper->stats.unnamed_blocks += !jm_dual_is_named(mapper, dual);
        note_shown(mapper, dual, 0, dual->size);
    }
    return error;
}

bool jm_dual_is_private(const jm_dual *dual)
{
    return is_private(dual->tools) && dual->source != JM_FROM_ANONYMOUS;
}

/* Without a descriptor, the way to the pages is through a view that is still whole. */
void jm_dual_prepare_restore(jm_dual *dual)
{
    if (!dual->is_spare_sought && !dual->offset && !jm_dual_is_private(dual) &&
        jm_map_again(&dual->spare, dual->size, JM_ANYWHERE, dual->base) == 0)
        jm_set_dumped(dual->spare, dual->size, false);
    dual->is_spare_sought = true;
}

/* perf does not hear of mremap, so its image is mapped again. */
static int show_again(jitmem_mapper *mapper, jm_dual *dual, size_t offset, size_t size)
{
    if (dual->offset)
        return map_from_image(mapper, dual, dual->base + offset, offset, size);
    /* In two steps, because mremap unmaps its target before it finds that a limit forbids more. */
    uintptr_t view = 0;
    int error = jm_map_again(&view, size, JM_ANYWHERE, dual->spare + offset);
    if (error)
        return error;
    jm_set_dumped(view, size, true);
    if ((error = jm_move(view, dual->base + offset, size)))
        jm_drop(view, size);
    return error;
}

int jm_dual_restore(jitmem_mapper *mapper, jm_dual *dual)
{
    size_t page = jitmem_page_size();
    int error = dual->offset || dual->spare ? 0 : -ENOTSUP;
    jm_lock(JM_LOCK_MAPPER);
    const jm_origin *origins = jm_origin_find(mapper, dual->base);
    for (size_t offset = 0, size; offset < dual->size && !error; offset += size + page) {
        for (size = 0;
             offset + size < dual->size && origins[(offset + size) / page].backing != JM_FRESH;)
            size += page;
        if (size == 0)
            continue;
        memcpy(jm_pointer(dual->alias + offset), jm_pointer(dual->base + offset), size);
        jm_flush_code(dual->alias + offset, size);
        error = show_again(mapper, dual, offset, size);
        if (!error) {
            jm_flush_code(dual->base + offset, size);
            note_shown(mapper, dual, offset, size);
        }
    }
    jm_unlock(JM_LOCK_MAPPER);
    return error;
}

void jm_dual_close(jitmem_mapper *mapper, jm_dual *dual)
{
    if (dual->offset && !dual->is_shown) {
        jm_lock(JM_LOCK_CODE);
        jm_perf_unreserve(&mapper->code.image, dual->offset, dual->size);
        jm_unlock(JM_LOCK_CODE);
    }
    if (dual->spare)
        jm_drop(dual->spare, dual->size);
    if (dual->file != JM_NO_FILE)
        jm_file_close(dual->file);
    if (dual->hidden)
        jm_drop(dual->hidden, dual->size);
    if (dual->alias)
        jm_drop(dual->alias, dual->size);
}

/* An emulator that watches only the running view goes on running the code that it translated. */
static bool goes_stale(const jm_dual *dual)
{
    for (unsigned answer = 1; answer <= 2; answer++) {
        if (!jm_sample_write(jm_pointer(dual->alias), answer))
            return false;
        jm_sync_code(dual->base, JM_SAMPLE_SIZE);
        if (memcmp(jm_pointer(dual->base), jm_pointer(dual->alias), JM_SAMPLE_SIZE) != 0 ||
            jm_sample_call(dual->base) != answer)
            return true;
    }
    return false;
}

static int try_source(jitmem_mapper *mapper, unsigned tools, jm_source source)
{
    if (!jm_dual_may_use(mapper, &(jm_dual){.tools = tools, .source = source}))
        return -ENOTSUP;
    if (source == JM_FROM_FILE && jm_file_size_limit() < JM_SMALLEST_FILE)
        return -EFBIG;
    jm_dual dual = {.size = jitmem_page_size(),
                    .prot = JM_READ_EXEC,
                    .tools = tools,
                    .source = source,
                    .is_first = true};
    int error = jm_map(&dual.base, dual.size, JITMEM_NONE, JM_ANYWHERE, JM_NO_FILE, 0);
    if (error)
        return error;
    jm_lock(JM_LOCK_MAPPER);
    error = jm_dual_open(mapper, &dual);
    error = error ? error : jm_dual_back(&dual, 0, dual.size);
    error = error ? error : jm_dual_map(mapper, &dual);
    jm_unlock(JM_LOCK_MAPPER);
    if ((!error && goes_stale(&dual)) || (error == -ENOTSUP && source == JM_FROM_ANONYMOUS))
        error = -ESTALE;
    jm_drop(dual.base, dual.size);
    jm_dual_close(mapper, &dual);
    return error;
}

int jm_dual_check(jitmem_mapper *mapper, unsigned tools)
{
    int error = try_source(mapper, tools, JM_FROM_FILE);
    if (!error || error == -ESTALE || is_private(tools))
        return error;
    int second_error = try_source(mapper, tools, JM_FROM_ANONYMOUS);
    return !second_error || error == -ENOTSUP ? second_error : error;
}

int jm_dual_check_view(jitmem_mapper *mapper)
{
    static atomic_uint has_worked;
    if (!JM_CAN_MOVE)
        return jm_fail(-ENOTSUP,
                       "a write view needs Linux, where a child of fork can be given its own");
    int error = has_worked ? 0 : jm_dual_check(mapper, 0);
    if (error)
        return jm_fail(error == -ESTALE ? -ENOTSUP : error, "there can be no write view: %s",
                       jm_why_no_dual(mapper, error));
    has_worked = true;
    return 0;
}

const char *jm_why_no_dual(const jitmem_mapper *mapper, int error)
{
    if (error == -ESTALE)
        return "there is no second view, or old code goes on running after a write through it, as "
               "in valgrind and qemu-user; change code through a pool's own calls, or "
               "jitmem_protect";
    if (jm_is_refusal(error) && !mapper->backend->open)
        return jm_why_no_exec();
    return jm_why_no_name(mapper, error);
}
